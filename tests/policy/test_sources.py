import json
import logging
import pickle
import subprocess
import sys
import threading

import pytest

from hookbus import ConfigError, Event
from hookbus.policy.builder import Builder
from hookbus.policy.live import RETRY_SECONDS, SETTLE_SECONDS, LivePolicy
from hookbus.policy.registered import check_registration
from hookbus.policy.sources import hook_source

PYTHON_HOOKS = """
    from hookbus import HookManager

    hooks = HookManager()

    @hooks.on("e")
    def own(event):
        event.set("order", [*event.get("order", []), "own"])
        if event.get("bad"):
            event.stop("own says no")
"""


@pytest.fixture
def opened(bus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = []

    def open_source(hooks):
        source = pickle.loads(pickle.dumps(hook_source(str(hooks))))
        source.open(bus)
        sources.append(source)
        return source

    yield open_source
    for source in sources:
        source.close()


def stored(**hook):
    return {hook["name"]: json.dumps(check_registration(hook))}


@pytest.mark.parametrize(
    ("file", "hooks", "name"),
    [
        ("own_hooks.py", "own_hooks:hooks", "own_hooks:hooks"),
        ("deep/my-hooks.py", "deep/my-hooks.py:hooks", "my-hooks.py:hooks"),
        ("pack/inner.py", "pack.inner:hooks", "pack.inner:hooks"),
    ],
)
@pytest.mark.fakeredis
def test_python_hooks_come_from_a_module_or_a_file(write, opened, file, hooks, name):
    write(PYTHON_HOOKS, file)
    source = opened(hooks)
    assert (source.name, source.problem) == (name, None)
    assert source.refresh({}).publish(Event("e", {"bad": True})).reason == "own says no"


@pytest.mark.parametrize(
    ("hooks", "words"),
    [
        ("app.py", "as in app.py:hooks"),
        ("app.py:hoks", "Did you mean 'hooks'?"),
        ("app.py:own", "must be a HookManager"),
        ("gone.py:hooks", "There is no file"),
        ("gone:hooks", "There is no module 'gone'"),
        ("gone.yaml", "There is no file"),
    ],
)
@pytest.mark.fakeredis
def test_hooks_that_cannot_be_found_say_why(write, opened, hooks, words):
    write(PYTHON_HOOKS, "app.py")
    with pytest.raises(ConfigError) as refusal:
        opened(hooks)
    assert words in str(refusal.value)


def test_python_hooks_have_a_digest_of_their_code_that_is_the_same_in_every_process(write, cli):
    def digest(code):
        write(code, "app.py")
        return cli("check", "app.py:hooks").stdout.partition("digest")[2]

    assert digest(PYTHON_HOOKS) == digest(PYTHON_HOOKS) != digest(PYTHON_HOOKS.replace("bad", "worse"))


def test_the_plain_install_runs_python_hooks_and_names_the_extra_for_a_policy(write, policy, tmp_path):
    write(PYTHON_HOOKS, "app.py")
    policy("{name: a, event: e, use: block}")
    registered = stored(name="r", event="f", use="block") | stored(name="w", event="g", when="true")
    script = f"""
        import sys
        sys.modules.update(dict.fromkeys(["pydantic", "ruamel", "cel_expr_python", "tree_sitter"]))
        from hookbus import ConfigError, Event, load_policy
        from hookbus.policy.offline import OfflineBus
        from hookbus.policy.sources import hook_source

        source = hook_source("app:hooks")
        source.open(OfflineBus())
        hooks = source.refresh({registered})
        print(*(hooks.publish(Event(name)).blocked_by for name in "efg"))
        try:
            load_policy("hooks.yaml")
        except ConfigError as error:
            print(error)
    """
    run = subprocess.run(
        [sys.executable, write(script, "run.py")], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.splitlines() == [
        "None r w",
        "A policy file needs the server extra: pip install 'hookbus[server]'",
    ], run.stderr


def test_a_registration_is_audit_unless_it_says_otherwise():
    assert check_registration({"name": "a", "event": "e"}) == {
        "name": "a",
        "event": "e",
        "use": "audit",
        "v": 1,
    }


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        ({"use": "os:getcwd"}, "runs no code"),
        ({"use": "webhook", "with": {"url": "http://127.0.0.1:1/"}}, "calls no URL"),
        ({"use": "words", "with": {"file": "words.txt"}}, "reads no file"),
        ({"use": ["block"]}, "cannot be registered"),
        ({"use": "rate_limit", "with": {"limit": 1, "per": "soon"}}, "not a duration"),
        ({"use": "words", "with": {"words": ["word"] * 20_000}}, "64 KiB"),
        ({"mach": {}}, "Did you mean 'match'?"),
        ({"when": "dta.x"}, "Did you mean 'data'?"),
        ({"name": "two\nlines"}, "printable"),
        ({"priority": float("nan")}, "plain JSON"),
    ],
)
def test_a_registration_that_is_unsafe_or_wrong_is_refused(hook, words):
    with pytest.raises(ConfigError) as refusal:
        check_registration({"name": "a", "event": "e"} | hook)
    assert words in str(refusal.value)


def test_registered_hooks_join_python_hooks_and_leave_again(write, opened):
    write(PYTHON_HOOKS, "app.py")
    source = opened("app.py:hooks")
    own, registered = source.refresh({}), stored(name="once", event="e", use="rate_limit", **LIMIT)
    joined = source.refresh(registered)
    assert [joined.publish(Event("e")).blocked_by for _ in range(2)] == [None, "once"]
    assert source.refresh(dict(registered)) is joined
    own.register_simple("late", Event.stop, name="late")
    assert source.refresh(registered).publish(Event("late")).blocked_by == "late"
    assert source.refresh({}) is own
    assert [handler.name for handler in own.handlers] == ["own", "late"]


LIMIT = {"with": {"limit": 1, "per": "1h"}}


@pytest.mark.fakeredis
def test_a_registered_hook_cannot_replace_a_workers_own(policy, opened):
    source = opened(policy("{name: guard, event: e, use: block}"))
    digest = source.refresh({}).policy
    joined = source.refresh(stored(name="guard", event=["e", "f"], use="block"))
    assert [joined.publish(Event(name)).blocked_by for name in "ef"] == ["guard", "guard (registered)"]
    assert joined.policy.startswith(f"{digest}+")


@pytest.mark.parametrize(
    "hook", [{"use": "app:own", "v": 1}, {"use": "block", "v": 2}, {"use": "block", "with": {"x": 1}, "v": 1}]
)
@pytest.mark.fakeredis
def test_a_registered_hook_that_a_worker_cannot_run_blocks_its_own_events_only(write, opened, hook):
    write(PYTHON_HOOKS, "app.py")
    source = opened("app.py:hooks")
    joined = source.refresh({"r": json.dumps({"name": "r", "event": "f"} | hook)})
    assert "'r' cannot run on this worker" in source.problem
    assert joined.publish(Event("f")).reason == source.problem
    assert not joined.publish(Event("e")).blocked


class Watched:
    """A live policy on a clock that the test moves."""

    def __init__(self, path, last_good=None):
        self.now, self.builder = 0.0, Builder()
        self.live = LivePolicy(path, self.builder, lambda: self.now, last_good)

    def after(self, seconds):
        self.now += seconds
        self.live.reload()
        hooks = self.live.current[0]
        self.builder.close_unused()
        return hooks

    def settled(self):
        self.after(0)
        return self.after(SETTLE_SECONDS + 0.01)


def names(hooks):
    return [handler.name for handler in hooks.handlers]


A, B, C = (f"{{name: {name}, event: e, use: block}}" for name in "abc")


def test_a_half_written_file_that_is_valid_never_comes_into_force(policy):
    watched = Watched(policy(A, B))
    policy(A)
    assert [names(watched.after(0.25)) for _ in range(3)] == [["a", "b"]] * 3
    policy(A, B, C)
    assert names(watched.after(0.25)) == ["a", "b"]
    assert names(watched.settled()) == ["a", "b", "c"]


def test_a_reload_that_removes_hooks_names_them_in_the_log(policy, caplog):
    watched = Watched(policy(A, B, C))
    policy(B)
    watched.settled()
    assert [(r.levelname, r.removed) for r in caplog.records] == [("WARNING", ["a", "c"])]
    assert "removes: a, c" in caplog.text


@pytest.mark.parametrize("content", ["", "hooks: [", "version: 1\nhooks:\n" + f"  - {A}\n" * 2, None])
def test_a_bad_or_missing_file_leaves_the_last_good_policy_and_is_logged_once(policy, caplog, content):
    watched = Watched(path := policy(A))
    good = watched.after(0)
    path.unlink() if content is None else path.write_text(content)
    assert watched.settled() is watched.after(60) is good
    assert "hooks.yaml" in watched.live.problem
    assert [record.levelno for record in caplog.records] == [logging.ERROR]
    policy(A)
    assert watched.settled() is good
    assert watched.live.problem is None


def test_a_refused_policy_is_tried_again_when_its_module_may_have_arrived(write, policy):
    watched = Watched(policy(A))
    policy("{name: b, event: e, use: 'arrives_late:stop'}")
    assert names(watched.settled()) == ["a"]
    write("def stop(event): event.stop()", "arrives_late.py")
    assert names(watched.after(RETRY_SECONDS + 0.01)) == ["b"]


def test_a_replacement_starts_from_the_last_good_policy_and_then_follows_the_files(write, policy):
    write("apple", "words.txt")
    first = Watched(path := policy("{name: a, event: e, use: words, with: {file: words.txt}}"))
    path.with_name("words.txt").unlink()
    policy("typo")
    second = Watched(path, first.live.last_good)
    assert second.settled().publish(Event("e", {"text": "apple"})).blocked_by == "a"
    assert "hooks.yaml:3" in second.live.problem
    policy(B)
    assert (names(second.settled()), second.live.problem) == (["b"], None)


def test_a_replacement_reads_the_files_if_the_last_good_policys_code_is_gone(write, policy):
    code = write("def stop(event): event.stop()", "renamed_since.py")
    first = Watched(path := policy("{name: a, event: e, use: 'renamed_since.py:stop'}"))
    code.unlink()
    policy(B)
    assert names(Watched(path, first.live.last_good).after(0)) == ["b"]


def test_a_folder_is_reloaded_as_a_whole(write, policy, tmp_path):
    policy(A)
    watched = Watched(tmp_path)
    team = write(f"{{version: 1, scope: {{source: x}}, hooks: [{B}]}}", "team.yaml")
    assert names(watched.settled()) == ["a", "team/b"]
    policy(C)
    team.write_text("hooks: [")
    assert (names(watched.settled()), "team.yaml:1" in watched.live.problem) == (["a", "team/b"], True)
    team.unlink()
    assert names(watched.settled()) == ["c"]


@pytest.mark.parametrize("slip", ["hooks.yaml is gone", "lost its `scope`"])
def test_a_slip_does_not_hand_a_live_folder_over_to_a_team(write, policy, tmp_path, slip):
    company, team = policy(A), write(f"version: 1\nscope: {{source: x}}\nhooks: [{B}]", "team.yaml")
    watched = Watched(tmp_path)
    company.unlink() if "gone" in slip else team.write_text(f"version: 1\nhooks: [{B}]")
    assert (names(watched.settled()), slip in watched.live.problem) == (["a", "team/b"], True)


def test_a_refusal_with_many_mistakes_stays_short(policy):
    watched = Watched(policy(A))
    policy(*["typo"] * 100)
    watched.settled()
    assert watched.live.problem.splitlines()[20:] == ["`hookbus check` lists 80 more."]


def test_a_changed_word_list_is_a_changed_policy(write, policy):
    write("apple", "words.txt")
    watched = Watched(policy("{name: a, event: e, use: words, with: {file: words.txt}}"))
    before = watched.after(0)
    write("pear", "words.txt")
    after = watched.settled()
    assert [hooks.publish(Event("e", {"text": "pear"})).blocked for hooks in (before, after)] == [False, True]
    assert before.policy != after.policy


RESOURCE = """
    opened = []

    class Resource:
        def __init__(self, context, *, number):
            self.number = number
            opened.append(number)

        def __call__(self, event):
            event.get("pause", int)()
            event.set("opened", opened)
            event.set("used", [*event.get("used", []), (self.number, self.number in opened)])
            if event.get("fail"):
                raise RuntimeError

        async def close(self):
            opened.remove(self.number)
"""


def resources(*numbers):
    hook = "{{name: r{}, event: e, use: 'resource_hooks:Resource', with: {{number: {}}}}}"
    return [hook.format(*each) for each in enumerate(numbers)]


def test_an_event_sees_one_whole_policy_whose_handlers_are_closed_only_after_it(write, policy):
    write(RESOURCE, "resource_hooks.py")
    watched = Watched(policy(*resources(1, 2, 3)))
    arrived, go_on = threading.Event(), threading.Event()
    slow = Event("e", {"pause": lambda: (arrived.set(), go_on.wait(30))})
    thread = threading.Thread(target=watched.after(0).publish, args=(slow,))
    thread.start()
    assert arrived.wait(30)
    policy(*resources(1, 20, 30))
    opened = watched.settled().publish(Event("e")).data["opened"]
    assert opened == [1, 2, 3, 20, 30]  # the hook that did not change is not built again
    go_on.set()
    thread.join()
    assert slow.data["used"] == [(1, True), (2, True), (3, True)]
    watched.after(0)
    assert opened == [1, 20, 30]
    watched.builder.close()
    assert opened == []


def test_old_handlers_do_not_pile_up_even_after_errors_and_refused_files(write, policy):
    write(RESOURCE, "resource_hooks.py")
    watched = Watched(policy(*resources(0)))
    for number in range(1, 41):
        policy(*resources(number), *["broken"] * (number % 4 == 0))
        [result] = watched.settled().publish_batch([Event("e", {"fail": True})])
    assert result.status == "failed"
    assert len(result.data["opened"]) <= 17
