import socket

import pytest

OK, NO, ASK = "allowed", "blocked", "pending"
ONE_AN_HOUR = "{name: limit, event: call, use: rate_limit, with: {limit: 1, per: 1h}}"
TAG = "[email:3f9a1c20]"


def test_a_budget_follows_the_events_clock_and_a_later_block_costs_nothing(policy, replay):
    policy(
        "{name: budget, event: call, use: rate_limit, with: {limit: 10, per: 1d, cost: data.cost}}",
        "{name: no-nines, event: call, match: {data.cost: 9}, use: block}",
    )
    times_and_costs = [(0, 9), (1, 6), (86_000, 6), (86_402, 6)]
    done = replay({"at": at, "data": {"cost": cost}} for at, cost in times_and_costs)
    assert [result["blocked_by"] for result in done.results] == ["no-nines", None, "budget", None]
    assert done.exit_code == 0 and done.results[2]["retry_after"] == 401


def test_breakers_and_sequences_follow_it_too(policy, replay):
    policy(
        "{name: b, event: before_*, use: circuit_breaker, with: {failures: 1, per: 1m, cooldown: 1h}}",
        "{name: s, event: call, use: sequence, with: {require: {event: look}, within: 1h}}",
    )
    before = {"name": "before_tool_call", "data": {"tool": "pay"}}
    failure = {"name": "after_tool_call", "data": {"tool": "pay", "error": "down"}}
    assert replay([failure, before | {"at": 3000}, before | {"at": 3700}]).statuses == [OK, NO, OK]
    story = [{}, {"name": "look"}, {"at": 3000}, {"at": 3700}]
    assert replay(line | {"session": "one"} for line in story).statuses == [NO, OK, OK, NO]


def test_a_second_policy_has_counters_of_its_own_and_a_change_can_fail_ci(policy, replay):
    policy(ONE_AN_HOUR)
    policy(ONE_AN_HOUR.replace("limit: 1", "limit: 2"), name="old.yaml")
    assert replay([{}] * 3, "--against", "hooks.yaml", "--fail-on-change").exit_code == 0
    done = replay([{}] * 3, "--against", "old.yaml", "--fail-on-change")
    assert done.exit_code == 1 and [result["changed"] for result in done.results] == [False, True, False]
    report = replay([{}] * 3, "--against", "old.yaml", report=True)
    assert (
        report.exit_code == 0
        and "Changed from allowed to blocked (limit): 1 event\n  line 2" in report.stdout
    )


@pytest.mark.parametrize("lines", [[], [{}]])
def test_ci_does_not_pass_when_nothing_was_compared(policy, replay, lines):
    policy()
    done = replay(lines, "--fail-on-change")
    assert done.exit_code == 2 and "no verdict to compare" in done.stderr


def test_a_record_is_replayed_from_its_original(policy, replay):
    policy("{name: big, event: call, when: data.amount > 5, use: block}")
    [result] = replay([{"status": OK, "data": {"amount": 1}, "original": {"amount": 9}}]).results
    assert (result["status"], result["was"]["status"], result["changed"]) == (NO, OK, True)


def test_a_person_s_decision_holds_for_the_hooks_that_asked_and_only_an_approval_is_charged(policy, replay):
    policy(ONE_AN_HOUR, "{name: ask, event: call, use: block, mode: review}")

    def reviewed(status, review, by="ask"):
        return {"status": status, "review": review, "steps": [{"name": by, "outcome": "review"}]}

    decisions = [(ASK, "pending"), (NO, "rejected"), (OK, "approved", "another"), (OK, "approved")]
    done = replay([*(reviewed(*each) for each in decisions), {}])
    assert done.statuses == [ASK, NO, ASK, OK, NO] and done.results[-1]["blocked_by"] == "limit"


def test_what_no_policy_decided_stays_as_recorded_and_costs_nothing(policy, replay):
    policy(ONE_AN_HOUR)
    done = replay(
        [{"status": "expired"}, {"status": NO, "blocked_by": "freeze"}, {"status": OK}], "--fail-on-change"
    )
    assert (done.exit_code, done.statuses) == (0, ["expired", NO, OK]) and "2 events ended by" in done.stderr


def test_no_webhook_is_called_and_its_recorded_blocks_stand(policy, replay):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        policy(f"{{name: ask-us, event: call, use: webhook, with: {{url: '{url}', secret_env: UNSET}}}}")
        done = replay([{"status": OK}, {"status": NO, "blocked_by": "ask-us"}])
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert done.statuses == [OK, NO] and "No webhook is called" in done.stderr


def test_python_hooks_that_name_the_live_bus_do_not_reach_it(bus, replay, tmp_path):
    (tmp_path / "limited_hooks.py").write_text(f"""
from hookbus import Handler, HookManager
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.rate_limit import RateLimit

print("loading")
context = Context("limit", url={bus.url!r}, namespace={bus.namespace!r})
hooks = HookManager()
hooks.register(Handler("limit", "call", RateLimit(context, limit=1, per="1h")))
hooks.on("broken", name="broken")(lambda event: print("about to fail") or 1 / 0)
""")
    done = replay([{}, {"at": 60}, {"at": 4000}, {"name": "broken"}], "limited_hooks.py:hooks")
    assert done.statuses == [OK, NO, OK, "failed"] and done.results[-1]["blocked_by"] == "broken"
    assert bus.redis.keys(f"*{bus.namespace}*") == []


def test_losing_the_throwaway_server_is_an_error_and_not_a_row_of_blocks(policy, replay, tmp_path):
    (tmp_path / "stopping.py").write_text(
        "class Stop:\n"
        "    def __init__(self, context): self.redis = context.redis\n"
        "    def __call__(self, event): self.redis.shutdown(nosave=True)\n"
    )
    policy(ONE_AN_HOUR, "{name: stop, event: stop, use: 'stopping:Stop', on_error: continue}")
    done = replay([{"name": "stop"}, {}])
    assert done.exit_code == 3 and "own server failed" in done.stderr


@pytest.mark.parametrize(
    ("hook", "is_doubted"),
    [
        ("use: block, match: {data.params.to: '*@acme.com'}", True),
        ("use: block, unless: {data.params.to.0: a}", True),
        ("use: block, when: 'data.params.to.exists(x, x == \"a\")'", True),
        ("use: block, when: 'size(data[\"params\"]) > 9'", True),
        ("use: redact, with: {block: true}", True),
        ("use: domains, with: {deny: [evil.example], field: data.params.to}", True),
        ("use: permission, with: {by: data.params.to, allow: {a: ['*']}}", True),
        ("use: sequence, match: {data.tool: x}, with: {forbid: {match: {data.params.to: a}}}", True),
        ("use: block, when: data.params.amount > 5", False),
        ("use: redact, match: {data.tool: other}", False),
        ("use: domains, with: {deny: [evil.example]}", False),
        ("use: rate_limit, with: {limit: 1, per: 1h, by: data.params.to}", False),
    ],
)
def test_a_hook_is_doubted_only_if_it_reads_a_masked_field(policy, replay, hook, is_doubted):
    policy(f"{{name: guard, event: call, {hook}}}")
    done = replay([{"status": OK, "data": {"tool": "mail", "params": {"to": [TAG], "amount": 1}}}])
    assert done.results[0]["doubted"] == ["guard"] * is_doubted
    assert ("Masking or truncation may have changed 1 answer" in done.stderr) == is_doubted


def test_the_tags_of_a_records_own_masking_stop_nothing(policy, replay):
    policy("{name: tags, event: call, use: redact, with: {block: tags}}")
    call = {"data": {"to": TAG}}
    done = replay([call | {"status": OK}, call | {"status": NO, "blocked_by": "tags"}, call])
    assert done.statuses == [OK, NO, NO]


def test_a_change_that_a_cut_may_have_caused_fails_ci_unless_that_is_waived(policy, replay):
    policy("{name: words, event: call, use: words, with: {words: [falcon]}}")
    cut = {"status": NO, "truncated": True, "data": {"text": "long…"}}
    assert replay([cut], "--fail-on-change").exit_code == 1
    assert replay([cut], "--fail-on-change", "--ignore-doubtful").exit_code == 0
    assert replay([cut | {"truncated": False}], "--fail-on-change", "--ignore-doubtful").exit_code == 1


def test_output_is_masked_and_only_ever_text(policy, replay):
    policy(
        "{name: none, event: '*', use: block}",
        "{name: mark, event: '*', use: set, priority: -1, with: {values: {data.x: 1}}}",
    )
    line = {
        "name": "a",
        "source": "b\x1b[2J",
        "session": "a@example.com",
        "data": {"to": "a@example.com"},
    }
    lines = [line, line | {"name": "a\x1b[2J"}]  # the second is refused, by its name
    for output in (replay(lines).output, replay(lines, report=True).output):
        assert "[email:" in output and "a@example.com" not in output and "\x1b" not in output


def test_a_bad_line_costs_only_itself_and_an_event_sent_again_counts_once(policy, replay):
    policy(ONE_AN_HOUR)
    again = {"id": "a"}
    done = replay(
        ["{oops", again, again, again | {"data": {"n": 1}}, again | {"at": 200}, {"data": {"n": 2**70}}]
    )
    assert done.statuses == ["invalid", OK, OK, "invalid", NO, "invalid"]
    assert done.exit_code == 2 and "events.jsonl, line 1:" in done.stderr


def test_odd_times_are_said_and_the_recorded_clock_can_be_chosen(policy, replay):
    policy(ONE_AN_HOUR)
    stderr = replay([{"at": 100}, {"at": 0}, {"created_at": None}]).stderr
    assert "1 event came after" in stderr and "1 event had no created_at" in stderr
    late = [{"status": OK, "position": f"{(1_767_600_000 + at) * 1000}-0/0"} for at in (0, 4000)]
    assert (by_own := replay(late)).statuses == [OK, NO] and "--clock recorded" in by_own.stderr
    assert replay(late, "--clock", "recorded").statuses == [OK, OK]


@pytest.mark.parametrize(
    "arguments", [(), ("--file", "none"), ("--archive", "none"), ("--file", "a", "--archive", "b")]
)
def test_events_that_cannot_be_had_are_wrong_use(policy, run, arguments):
    policy()
    assert run(*arguments).exit_code == 2


def test_a_folders_records_rules_hold_for_the_output_and_a_dropped_field_raises_doubt(replay, tmp_path):
    (folder := tmp_path / "policy").mkdir()
    (folder / "company.yaml").write_text(
        "{version: 1, records: {drop: [data.content]}, "
        "hooks: [{name: rude, event: call, match: {data.content: '*rude*'}, use: block}]}"
    )
    (folder / "team.yaml").write_text(
        "{version: 1, scope: {source: a}, records: {patterns: [falcon]}, hooks: []}"
    )
    event = {"source": "a", "data": {"content": "a rude prompt", "project": "falcon"}}
    done = replay([event, {"status": "blocked", "blocked_by": "rude"}], folder)
    assert [(each["status"], each["doubted"]) for each in done.results] == [
        ("blocked", []),
        ("allowed", ["rude"]),
    ]
    assert "prompt" not in done.stdout and "falcon" not in done.stdout
