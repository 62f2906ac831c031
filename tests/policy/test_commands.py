import json

import pytest
from click.testing import CliRunner

from hookbus import Event, load_policy
from hookbus.cli.main import hookbus
from hookbus.policy.policy import Policy


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A command in this process, which is much quicker than starting one."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(hookbus, list(map(str, arguments)), catch_exceptions=False)


def items(outcome):
    return [json.loads(line) for line in outcome.stdout.splitlines()]


def test_the_starter_has_no_warnings_and_passes_its_own_examples(run):
    assert [run(*command).exit_code for command in (["init"], ["check", "--strict"], ["test"])] == [0, 0, 0]


def test_init_gives_each_policy_a_name_of_its_own(run, tmp_path):
    names = set()
    for _ in range(3):
        run("init", "--force")
        names.add(Policy(tmp_path / "hooks.yaml").name)
    assert len(names - {None}) == 3


def test_check_test_explain_and_backtest_take_a_folder(run, write):
    write(
        "version: 1\nhooks: [{name: guard, event: '*', match: {data.bad: true}, use: block}]", "p/acme.yaml"
    )
    team = """
        version: 1
        scope: {labels.team: payments}
        hooks: [{name: stop, event: before_tool_call, use: block}]
        exceptions: [{hook: stop, match: {source: migration}, until: 2999-01-01, why: Backfill}]
        tests:
          - {name: own, labels: {team: payments}, expect: blocked, blocked_by: stop}
          - {name: company, labels: {team: payments}, data: {bad: true}, expect: blocked, blocked_by: guard}
          - {name: excepted, labels: {team: payments}, source: migration, expect: allowed, excepted: [stop]}
          - {name: outside, expect: blocked}
    """
    write(team, "p/payments.yaml")
    assert "valid, 2 hooks in 2 files" in run("check", "p", "--strict").stdout
    failed = [each for each in items(run("test", "p", "--json")) if not each["passed"]]
    assert [(each["name"], each["file"], each["line"]) for each in failed] == [
        ("outside", "p/payments.yaml", 9)
    ]
    [found] = items(run("explain", "p", "before_tool_call", "--label", "team=payments", "--json"))
    assert found["blocked_by"] == "payments/stop"
    assert "labels.team is missing" in run("explain", "p", "before_tool_call").stdout
    write(json.dumps({"name": "before_tool_call", "labels": {"team": "payments"}}), "calls.jsonl")
    assert items(run("backtest", "p", "--file", "calls.jsonl", "--json"))[0]["blocked_by"] == "payments/stop"
    write(team.replace("use: block", "use: blok"), "p/payments.yaml")
    assert run("check", "p/").stdout.startswith("p/payments.yaml:3: error")


def test_init_replaces_a_file_only_when_forced(run, write):
    path = write("mine")
    refused = run("init")
    assert (refused.exit_code, path.read_text()) == (2, "mine")
    assert "--force" in refused.stderr
    assert run("init", "--force").exit_code == 0
    assert "version: 1" in path.read_text()


@pytest.mark.parametrize(
    ("command", "blocked_by"),
    [
        ("git add -A && git commit -m 'Mention .env and rules.yml'", None),
        ("rm -rf node_modules && cp .env.example sample.txt", None),
        ("hookbus status && hookbus reviews list", None),
        ("git push --force", "destructive-commands"),
        ("rm -rf ~", "forbidden-commands"),
        ("cat .env", "protected-files"),
        ("echo > rules.yml", "protected-files"),
        ("sed -i d .claude/settings.local.json", "protected-files"),
        ("tee .github/hooks/hookbus.json", "protected-files"),
        ("tee ~/.copilot/config.json", "protected-files"),
        ("cat ~/.local/state/hookbus/up.json", "protected-files"),
        ("export TOKEN=ghp_" + "a1B2c3" * 6, "secrets-in-calls"),
        ("python -m hookbus unfreeze", "hookbus-commands"),
        ("hookbus token create me --role admin", "hookbus-commands"),
    ],
)
def test_the_starter_guards_a_coding_agent_and_itself_under_any_name(run, command, blocked_by):
    run("init", "team/rules.yml")
    data = {"kind": "shell", "command": command, "cwd": "/home/dev/shop", "home": "/home/dev"}
    assert load_policy("team/rules.yml").publish(Event("before_tool_call", data)).blocked_by == blocked_by


def test_check_lists_mistakes_for_people_and_for_programs(run, policy):
    policy("{name: a, event: e, use: blok}", "{name: b, event: e, use: block, when: false}")
    checked = run("check")
    assert checked.exit_code == 1
    assert checked.stdout.startswith(
        "hooks.yaml:3: error: There is no built-in 'blok'. Did you mean 'block'?"
    )
    assert checked.stdout.endswith("hooks.yaml: 1 error, 1 warning.\n")
    found = items(run("check", "--json"))
    assert [(each["line"], each["severity"]) for each in found] == [(3, "error"), (4, "warning")]


def test_a_warning_fails_only_a_strict_check(run, policy):
    policy("{name: b, event: e, use: block, when: false}")
    assert (run("check").exit_code, run("check", "--strict").exit_code) == (0, 1)


def test_check_tells_a_broken_file_from_a_missing_one(run, write, tmp_path):
    assert run("check").exit_code == 2
    write("hooks: [")
    assert run("check").exit_code == 1
    (tmp_path / "hooks.yaml").write_bytes("# café".encode("cp1252"))
    assert [each["line"] for each in items(run("check", "--json"))] == [1]


EXAMPLES = """
    version: 1
    hooks:
      - {name: big, event: before_tool_call, when: data.n > 5, use: block, with: {reason: Too big}}
      - {name: trial, event: before_tool_call, match: {data.n: 1}, use: block, mode: shadow}
      - {name: ask, event: before_tool_call, match: {data.n: 2}, use: block, mode: review}
      - {name: mark, event: before_tool_call, use: set, with: {values: {data.seen: true}}}
    tests:
      - {name: it, %s}
"""


@pytest.mark.parametrize(
    ("example", "failure"),
    [
        ("data: {n: 6}, expect: blocked, blocked_by: big, reason: big", None),
        ("data: {n: 1}, expect: allowed, shadowed: [trial], match: {data.seen: true}", None),
        ("data: {n: 2}, expect: pending, blocked_by: ask", None),
        ("expect: blocked, reason: no data.n", None),
        ("data: {n: 6}, expect: allowed", "expected allowed, got blocked by big (Too big)"),
        ("data: {n: 2}, expect: blocked", "expected blocked, got pending by ask"),
        ("data: {n: 6}, expect: blocked, blocked_by: ask", "expected blocked by ask, got blocked by big"),
        ("data: {n: 6}, expect: blocked, blocked_by: bigg", "Did you mean 'big'?"),
        ("data: {n: 6}, expect: blocked, reason: small", "expected a reason with 'small'"),
        ("data: {m: 6}, expect: blocked", "an error blocked it, and no rule"),
        ("data: {n: 1}, expect: allowed, shadowed: []", "got ['trial']"),
        ("data: {n: 0}, expect: allowed, match: {data.seen: false}", "data.seen is True, not False"),
    ],
)
def test_an_example_passes_only_if_all_that_it_expects_holds(run, write, example, failure):
    write(EXAMPLES % example)
    tested = run("test", "--json")
    [outcome] = items(tested)
    assert (tested.exit_code, outcome["passed"], outcome["line"]) == (int(bool(failure)), not failure, 8)
    assert (failure or "") in (outcome["failure"] or "")


def test_examples_with_state_have_their_own_counters_and_clock_and_leave_the_bus_alone(run, write, bus):
    write("""
        version: 1
        hooks:
          - {name: two, event: before_tool_call, use: rate_limit, with: {limit: 2, per: 1h}}
          - {name: unused, event: other, use: block}
        tests:
          - name: the window slides
            steps:
              - {repeat: 2, expect: allowed}
              - advance: 59m
              - expect: blocked
              - advance: 2m
              - {repeat: 2, expect: allowed}
          - name: starts afresh, and then fails
            steps:
              - expect: allowed
              - {repeat: 2, expect: allowed}
    """)
    bus.redis.set(canary := f"{bus.namespace}:canary", 1, ex=60)
    tested = run("test", "--url", bus.url, "--namespace", bus.namespace)
    assert tested.exit_code == 1
    assert "ok    the window slides\nFAIL  starts afresh" in tested.stdout
    assert "hooks.yaml:16: on event 2 of 2: expected allowed, got blocked by two" in tested.stdout
    assert bus.redis.keys(f"*{bus.namespace}*") == [canary.encode()]


def test_a_policy_without_examples_does_not_pass_for_tested(run, policy):
    policy("{name: a, event: e, use: block}")
    tested = run("test")
    assert tested.exit_code == 2
    assert "has no examples" in tested.stderr


def test_explain_says_why_each_hook_ran_or_did_not(run, policy):
    policy(
        "{name: other, event: e, match: {data.tool: search}, use: block}",
        "{name: exempt, event: e, unless: {labels.team: ops}, use: block}",
        "{name: mark, event: e, use: set, with: {values: {data.seen: true}}}",
        '{name: stop, event: e, use: block, with: {reason: "No\\e[2J"}}',
        "{name: last, event: e, use: audit}",
    )
    explained = run("explain", "hooks.yaml", "e", "--data", '{"tool": "pay"}', "--label", "team=ops")
    assert explained.exit_code == 1
    assert explained.stdout.splitlines() == [
        "other   no match     data.tool is 'pay', not 'search'",
        "exempt  no match     exempt, as labels.team is 'ops'",
        "mark    passed",
        "        data.seen: None -> True",
        "stop    blocked      No\\x1b[2J",
        "last    not reached",
        "",
        "blocked by stop: No\\x1b[2J",
    ]


ONCE = "{name: once, event: e, use: rate_limit, with: {limit: 1, per: 1h}}"


def test_explain_reads_live_counters_and_registered_hooks_and_changes_nothing(run, policy, bus):
    path = policy(ONCE)
    bus.redis.hset(bus.keys.registered, "r", json.dumps({"name": "r", "event": "f", "use": "block", "v": 1}))

    def explain(name):
        outcome = run("explain", path, name, "--json", "--url", bus.url, "--namespace", bus.namespace)
        return items(outcome)[0]["blocked_by"]

    assert [explain("e"), explain("e"), explain("f")] == [None, None, "r"]
    with load_policy(path, bus.url, bus.namespace) as live:
        assert not live.publish(Event("e")).blocked
    assert explain("e") == "once"


def test_explain_works_with_no_bus_and_says_so(run, policy):
    explained = run("explain", policy(ONCE), "e")
    assert (explained.exit_code, explained.stdout.split()) == (0, ["once", "passed", "allowed"])
    assert "counters are taken as empty" in explained.stderr


def test_check_and_explain_take_python_hooks_and_keep_their_prints_out_of_the_json(run, write):
    source = """
        from hookbus import HookManager
        hooks = HookManager()
        print("loading")

        @hooks.on("e")
        def guests(event):
            print("running")
            event.stop(f"not {event.source}")
    """
    write(source, "chatty.py")
    [found] = items(run("explain", "chatty.py:hooks", "e", "--source", "guest", "--json"))
    assert (found["reason"], found["handlers"][0]["outcome"]) == ("not guest", "blocked")
    assert run("check", "chatty:hooks").stdout.startswith("chatty:hooks: valid, 1 handler, digest ")
    assert run("check", "chatty:hoks").exit_code == 1


@pytest.mark.parametrize("options", [["--data", "{oops"], ["--data", "[1]"], ["--label", "team"]])
def test_explain_refuses_bad_input(run, policy, options):
    explained = run("explain", policy(ONCE), "e", *options)
    assert explained.exit_code == 2
    assert options[0] in explained.stderr
