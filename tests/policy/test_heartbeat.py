"""What a worker and the bus tell each other, on a real Redis but with no worker process."""

import json
import threading
from dataclasses import asdict

import pytest
from msgpack import packb

from hookbus import HookManager
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import WorkerInfo, live_workers, policy_in_force
from hookbus.bus.policies import policy_versions, read_version
from hookbus.bus.records import unpack_record
from hookbus.bus.verdicts import Edit
from hookbus.policy.records import recorders_in_force
from hookbus.policy.sources import hook_source
from hookbus.worker import heartbeat as heartbeat_module
from hookbus.worker.heartbeat import Heartbeat, OtherHooksError
from hookbus.worker.policy import HookSource, PolicyLoader
from hookbus.worker.tally import Tally
from tests.support import wait_until

KEY = "ghp_" + "a1B2c3" * 6


@pytest.fixture
def join(bus, write, monkeypatch):
    """`join(text)` starts a heartbeat with that policy, in a folder of its own. The test makes it beat."""
    monkeypatch.setattr(heartbeat_module, "start_thread", lambda work: None)
    sources = []

    def join(text, file="hooks.yaml", *, replace=False, tally=None, **more_files):
        path = write(text, f"{len(sources)}/{file}")
        for name, more in more_files.items():
            write(more, f"{len(sources)}/{name}.yaml")
        sources.append(source := hook_source(str(path.parent if more_files else path)))
        source.open(own_bus := Bus(bus.url, bus.namespace))
        about = {"consumer": f"worker-{len(sources)}", "host": "here", "pid": 1, "hooks": source.name}
        heartbeat = Heartbeat(own_bus, source, tally or Tally(), lambda: WorkerInfo(**about))
        heartbeat.join(replace=replace)
        heartbeat.path = path
        return heartbeat

    yield join
    for source in sources:
        source.close()


def policy(*names, **keys):
    hooks = [{"name": name, "event": "e", "use": "block"} for name in names]
    return json.dumps({"version": 1, "hooks": hooks} | keys)


@pytest.mark.parametrize(
    ("first", "second", "refusal"),
    [
        (policy("a", name="ours"), policy("a", name="theirs"), "the policy 'ours', not 'theirs'"),
        (policy("a"), policy("b"), "shares no hook"),
        (policy("a"), policy(), "shares no hook"),
        (policy("a", name="ours"), policy("b"), "shares no hook"),
        (policy("a", tools={"t": "read"}), policy("b", tools={"t": "read"}), "shares no hook"),
    ],
)
def test_another_policy_is_refused_unless_it_replaces(join, first, second, refusal):
    running = join(first)
    with pytest.raises(OtherHooksError, match=refusal):
        join(second)
    running.beat()
    assert not running.is_replaced
    new = [join(second, replace=True), join(second, replace=True), join(second)]
    for each in (running, *new):
        each.beat()
    assert [each.is_replaced for each in (running, *new)] == [True, False, False, False]


@pytest.mark.parametrize(
    ("first", "second", "file"),
    [
        (policy("a", "b"), policy("b", "c"), "hooks.yaml"),
        (policy("a", name="ours"), policy("b", name="ours"), "renamed.yaml"),
        (policy("a"), policy("a", name="ours"), "hooks.yaml"),
        (policy(), policy(), "hooks.yaml"),
    ],
)
def test_a_revision_joins_in_a_rolling_deploy(join, first, second, file):
    old, new = join(first), join(second, file)
    old.beat()
    new.beat()
    assert not (old.is_replaced or new.is_replaced)


def test_a_registered_hook_does_not_make_two_policies_alike(join, bus):
    hook = {"v": 1, "name": "r", "event": "e", "use": "block"}
    bus.redis.hset(bus.keys.registered, "r", json.dumps(hook))
    join(policy("a"))
    with pytest.raises(OtherHooksError):
        join(policy("b"))


@pytest.mark.parametrize(("name", "is_replaced"), [("theirs", True), ("ours", False)])
def test_a_worker_that_was_away_does_not_come_back_beside_another_policy(join, bus, name, is_replaced):
    paused = join(policy("a", name="ours"))
    bus.redis.delete(bus.keys.workers)  # as after three seconds of silence
    newcomer = join(policy("a", name=name))
    paused.beat()
    newcomer.beat()
    assert (paused.is_replaced, newcomer.is_replaced) == (is_replaced, False)


@pytest.mark.parametrize("forgotten", ["*", "worker*"], ids=["a flush", "a long outage"])
def test_workers_that_come_back_together_do_not_take_each_other_for_another_policy(join, bus, forgotten):
    workers = [join(policy("a")), join(policy("a"))]
    for each in workers:
        each.beat()
    bus.redis.delete(*bus.redis.scan_iter(bus.keys.prefix + forgotten, count=10_000))
    for each in workers * 2:
        each.beat()
        assert not each.is_replaced


@pytest.mark.parametrize("keys", [{"name": "theirs"}, {}])
def test_a_reload_renames_the_policy_only_once_every_worker_has_read_the_name(join, bus, monkeypatch, keys):
    for pause in ("SETTLE_SECONDS", "RETRY_SECONDS", "_RENAME_SECONDS"):
        monkeypatch.setattr(f"hookbus.policy.live.{pause}", 0)
    first, second = workers = [join(policy("a", name="ours")) for _ in range(2)]

    def reloaded():
        for worker in workers * 4:
            worker._loader.reload()
            worker.beat()
        return [(each.policy_info.name, each.problem) for each in live_workers(bus)]

    first.path.write_text(policy("b", **keys))
    [(name, problem), other] = reloaded()
    assert (name, other) == ("ours", ("ours", None))
    assert "still runs 'ours'" in problem
    second.path.write_text(policy("b", **keys))
    assert reloaded() == [(keys.get("name"), None)] * 2


def test_broken_metrics_do_not_fail_the_heartbeat_that_verdicts_wait_for(join, bus):
    class Counting:
        def take(self):
            return {"status:allowed": 1}

    bus.redis.set(bus.keys.metrics, "not a hash")
    join(policy("a"), tally=Counting()).beat()
    assert len(live_workers(bus)) == 1


TEAM = """
    version: 1
    owner: payments team
    scope: {labels.team: payments}
    records: {patterns: ['.+']}
    hooks:
      - {name: big, event: befor_tool_call, use: block}
    exceptions:
      - {hook: big, match: {source: migration}, until: 2027-03-01, why: Backfill}
"""


def test_the_bus_knows_the_policy_in_force(join, bus):
    assert policy_in_force(live_workers(bus)) is None
    digest = join(policy("a", name="acme", shadow=True), payments=TEAM).snapshot.hooks.policy
    found = json.loads(json.dumps(asdict(policy_in_force(live_workers(bus)))))
    assert (found["name"], found["digest"], found["enforces"]) == ("acme", digest, True)
    assert [(each["name"], each["owner"], each["shadow"], each["hooks"]) for each in found["files"]] == [
        ("hooks.yaml", None, True, ["a"]),
        ("payments.yaml", "payments team", False, ["payments/big"]),
    ]
    assert [(each["hook"], each["until"]) for each in found["exceptions"]] == [("payments/big", 1803859200)]
    [warning] = found["warnings"]
    assert warning.startswith("payments.yaml:6: warning: No adapter publishes")

    other = join(policy("b", name="acme")).snapshot.hooks.policy
    assert policy_in_force(live_workers(bus)).other_digests == [other]


@pytest.mark.parametrize(
    "text",
    [policy(), policy("a", shadow=True), policy(hooks=[{"name": "a", "event": "e", "use": "audit"}])],
)
def test_the_bus_knows_when_nothing_enforces(join, bus, text):
    join(text)
    assert not policy_in_force(live_workers(bus)).enforces


def test_each_version_is_recorded_once_with_its_text_masked(join, bus):
    secretive = f"""
        version: 1
        name: acme
        hooks:
          - {{name: a, event: e, use: set, with: {{values: {{auth: {KEY}}}}}}}  # kept for the record
          - {{name: b, event: e, use: webhook, with: {{url: 'http://127.0.0.1:9/T0/private-path'}}}}
    """
    old, _, new = (join(text).snapshot.hooks.policy for text in (secretive, secretive, policy(name="acme")))
    versions = policy_versions(bus)
    assert [each.digest for each in versions] == [new, old]
    [file] = read_version(bus, versions[1])["files"]
    assert "# kept for the record" in file["text"]
    assert KEY not in file["text"] and "private-path" not in file["text"]


def test_a_teams_long_file_does_not_crowd_the_companys_text_out_of_the_record(join, bus, monkeypatch):
    monkeypatch.setattr("hookbus.worker.policy._ACT_BYTES", 5000)
    join(text := policy("a"), a_team=TEAM + "# word\n" * 1000)
    version = read_version(bus, policy_versions(bus)[0])
    assert (version["files"][0], version["truncated"]) == ({"name": "hooks.yaml", "text": text}, True)


@pytest.mark.fakeredis
def test_a_reload_that_hangs_is_reported(bus, monkeypatch):
    class Hanging(HookSource):
        name = "hooks.yaml"

        def reload(self):
            threading.Event().wait()

        def refresh(self, registered):
            return HookManager()

    monkeypatch.setattr("hookbus.worker.policy._SLOW_RELOAD_SECONDS", 0.01)
    (loader := PolicyLoader(bus, Hanging())).follow({})
    assert loader.problem is None
    threading.Thread(target=loader.keep_reloading, daemon=True).start()
    assert "may hang" in wait_until(lambda: loader.problem)


def record_of(recorders, team, data):
    header = {"id": "1", "name": "e", "source": "agent", "session": "s1", "labels": {"team": team}}
    recorder = recorders.for_event(header)
    return unpack_record(recorder.record(header, {"status": "allowed"}, Edit.none(packb(data))))


def test_a_teams_patterns_mask_its_own_data_and_leave_its_records_easy_to_find(join):
    recorders = join(policy(), payments=TEAM).snapshot.recorders
    own, others = (record_of(recorders, team, {"text": "hello"}) for team in ("payments", "search"))
    assert "hello" not in str(own.data)
    assert (own.labels, own.session, others.data) == ({"team": "payments"}, "s1", {"text": "hello"})


def test_records_drop_the_companys_fields_for_all_and_a_teams_for_its_own(join, bus):
    assert recorders_in_force(bus) is None
    company = policy(records={"drop": ["data.content"]}, teams={"payments": {"may": ["drop"]}})
    heartbeat = join(company, payments=TEAM.replace("patterns: ['.+']", "drop: [data.amount]"))
    data = {"content": "a prompt", "amount": 5, "tool": "pay"}
    for recorders in (heartbeat.snapshot.recorders, recorders_in_force(bus)):
        assert [*record_of(recorders, "payments", data).data] == ["tool"]
        assert [*record_of(recorders, "search", data).data] == ["amount", "tool"]
