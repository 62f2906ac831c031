import pytest

from hookbus import Event, Producer
from hookbus.bus import dead_letters
from tests.support import wait_until
from tests.support.streams import recorded

KEY = "AKIA" + "Q7RZ4M2XW9PL3KD8"


def letter_of(bus, event):
    return next(letter for letter in dead_letters.dead_letters(bus) if letter.result.id == event.id)


def test_the_caller_gets_its_data_exactly_as_handlers_left_it(agent):
    changes = {"flag": 1, "number": 1.0, "nested": {"a": [b"\x00", None]}}
    data = {"flag": True, "number": 1, "gone": 1, "set": changes, "unset": ["gone"]}
    left = agent.publish(Event("call", data)).data
    assert repr(left) == repr(
        {"flag": 1, "number": 1.0, "set": changes, "unset": ["gone"], "nested": changes["nested"]}
    )


def test_the_verdict_is_the_recorded_one(agent, served):
    verdict = agent.publish(Event("call", {"stop": "no"}, session="run-1", labels={"team": "ops"}))
    [record] = recorded(served.bus, verdict.id)
    assert record.to_dict() | {"position": None} == verdict.to_dict()
    assert (record.status, record.blocked_by, record.source) == ("blocked", "script", agent.source)


def test_a_record_holds_the_original_only_if_the_data_changed(agent):
    changed = agent.publish(Event("call", {"a": 1, "b": 2, "set": {"a": 5, "c": 3}, "unset": ["b"]}))
    assert agent.result(changed.id).original == {"a": 1, "b": 2, "set": {"a": 5, "c": 3}, "unset": ["b"]}
    assert agent.result(agent.publish(Event("call", {"a": 1})).id).original is None


def test_a_secret_reaches_the_tool_but_no_record_or_log(agent, served):
    data = {"params": {"deep": [{"note": f"use {KEY}"}]}, "set": {"x": 1}, "stop": f"not {KEY}"}
    verdict = agent.publish(Event("call", data, session=f"s {KEY}", labels={"who": "dev@example.com"}))
    assert verdict.data["params"] == data["params"]
    record = str(agent.result(verdict.id))
    wait_until(lambda: verdict.id in served.log_path.read_text())
    assert KEY not in record + served.log_path.read_text()
    assert "dev@example.com" not in record


def test_a_secret_in_an_exception_is_masked_everywhere(agent, served):
    verdict = agent.publish(event := Event("call", {"failures": 9, "error": f"bad key {KEY}"}))
    wait_until(
        lambda: any(line.get("event_id") == event.id and line["level"] == "error" for line in served.log())
    )
    shown = str([verdict.error, verdict.reason, letter_of(served.bus, event), served.log()])
    assert "bad key" in verdict.error
    assert KEY not in shown


def test_a_large_record_is_cut_and_the_verdict_is_not(agent):
    verdict = agent.publish(Event("call", {"text": "word " * 100_000}))
    record = agent.result(verdict.id)
    assert (len(verdict.data["text"]), record.truncated) == (500_000, True)
    assert len(record.data["text"]) <= 65_536


def test_a_retry_starts_from_the_original_data(agent, served):
    verdict = agent.publish(Event("call", {"failures": 2}))
    assert (verdict.status, verdict.retries, verdict.data) == ("allowed", 2, {"failures": 2})
    assert [record.retries for record in recorded(served.bus, verdict.id)] == [2]


def test_an_event_that_keeps_failing_is_a_dead_letter_with_each_error(agent, served):
    verdict = agent.publish(event := Event("call", {"failures": 9}))
    assert (verdict.status, verdict.blocked, verdict.blocked_by, verdict.retries) == (
        "failed",
        True,
        "script",
        3,
    )
    errors = [attempt["error"] for attempt in letter_of(served.bus, event).attempts]
    assert errors == [f"RuntimeError: attempt {number} failed" for number in range(4)]
    [line] = wait_until(
        lambda: [
            line for line in served.log() if line.get("event_id") == event.id and line["level"] == "error"
        ]
    )
    assert (line["trace_id"], line["event"], line["handler"], line["blocked"]) == (
        event.trace_id,
        "call",
        "script",
        True,
    )
    assert line["duration_ms"] > 0


def test_a_dead_letter_runs_again_past_its_deadline_and_gets_one_more_result(agent, served, tmp_path):
    event = Event("call", {"failures": 9, "mended": str(tmp_path / "mended")})
    assert agent.publish(event).status == "failed"
    (tmp_path / "mended").touch()
    letter = letter_of(served.bus, event)
    assert [dead_letters.retry(served.bus, letter, by="on-call") for _ in range(2)] == [[letter], []]
    wait_until(lambda: agent.result(event.id).status == "allowed")
    assert [record.status for record in recorded(served.bus, event.id)] == ["failed", "allowed"]


@pytest.mark.parametrize("kind", ["set", "object", "huge"])
def test_data_that_cannot_be_sent_back_fails_that_event_by_field(agent, kind):
    verdict = agent.publish(Event("unsendable", {"kind": kind}))
    assert (verdict.status, verdict.retries) == ("failed", 0)
    assert "data.params.value" in verdict.reason
    assert agent.publish(Event("unsendable", {"kind": "tuple"})).data["params"] == {"value": [1, 2]}


@pytest.mark.parametrize("name", ["spoil", "exit"])
def test_a_handler_that_spoils_the_event_or_exits_fails_only_that_event(agent, served, name):
    pids = served.pids()
    assert agent.publish(Event(name)).status == "failed"
    assert agent.publish(Event("call")).status == "allowed"
    assert served.pids() == pids


def test_async_handlers_share_one_loop(agent):
    results = agent.publish_batch([Event("async", {"sleep": 0.01}) for _ in range(20)])
    assert len({result.data["loop"] for result in results}) == 1


def test_a_hung_async_handler_is_named(agent):
    verdict = agent.publish(Event("async", {"sleep": 600}), timeout=2)
    assert (verdict.status, verdict.steps[-1][:2]) == ("failed", ("note_loop", "timeout"))


@pytest.mark.parametrize(
    ("on_error", "status"), [("raise", "failed"), ("block", "blocked"), ("continue", "allowed")]
)
def test_a_hung_handler_is_named_before_the_callers_time_is_up(served, gate, on_error, status):
    with Producer(served.bus.url, namespace=served.bus.namespace, fail_open=True) as agent:
        verdict = agent.publish(Event(f"hang.{on_error}", {"hang": gate.path}), timeout=1.5)
    assert (verdict.status, verdict.steps[-1][:2]) == (status, (f"hang-{on_error}", "timeout"))
    assert verdict.blocked == (status != "allowed")


def test_past_its_timeout_a_handler_cannot_affect_the_event(agent, gate):
    verdict = agent.publish(Event("brief.continue", {"hang": gate.path}))
    assert (verdict.status, verdict.data) == ("allowed", {"hang": gate.path})


def test_a_slow_handler_delays_no_other_event_even_of_its_batch(agent, gate, aside):
    slow = [Event("call", {"gate": gate.path}) for _ in range(3)]
    quick = [Event("call") for _ in range(20)]
    batch = aside(agent.publish_batch, slow + quick)
    gate.wait_for(3)
    wait_until(lambda: all(agent.result(event.id) for event in quick))
    assert agent.publish(Event("call")).status == "allowed"
    gate.open()
    assert {result.status for result in batch.result()} == {"allowed"}


def test_the_same_event_sent_again_runs_once_and_gets_the_same_verdict(agent, served, gate, aside, tmp_path):
    data = {"gate": gate.path, "log": str(tmp_path / "runs"), "set": {"a": 1}}
    first = aside(agent.publish, Event("call", data, id="same"))
    gate.wait_for()
    second = aside(agent.publish, Event("call", dict(reversed(data.items())), id="same"))
    gate.open()
    verdicts = [first.result(), second.result(), agent.publish(Event("call", data, id="same"))]
    assert {(each.status, each.duration_ms, each.data["a"]) for each in verdicts} == {
        ("allowed", verdicts[0].duration_ms, 1)
    }
    assert (tmp_path / "runs").read_text() == "same\n"


@pytest.mark.parametrize(
    "other", [{"name": "other"}, {"data": {"n": 2}}, {"data": {"n": 1.0}}, {"session": "other"}]
)
def test_an_id_used_for_other_content_is_refused(agent, other):
    first = {"name": "call", "data": {"n": 1}, "id": "reused"}
    assert agent.publish(Event(**first)).status == "allowed"
    verdict = agent.publish(Event(**first | other))
    assert (verdict.status, verdict.blocked) == ("invalid", True)


def test_two_sources_may_use_one_id_and_cannot_read_each_other(agent):
    assert agent.publish(Event("call", id="shared", source="a:b")).status == "allowed"
    assert agent.publish(Event("call", {"stop": "no"}, id="b:shared", source="a")).status == "blocked"
    assert agent.result("shared") is None


def test_an_event_published_again_is_a_new_event_and_starts_unblocked(agent):
    event = Event("call", {"stop": "no"})
    first = agent.publish(event)
    del event.data["stop"]
    second = agent.publish(event)
    assert (first.blocked, second.blocked, event.blocked, first.id == second.id) == (
        True,
        False,
        False,
        False,
    )


def test_an_event_that_its_sender_stopped_stays_blocked(agent):
    event = Event("call", {"set": {"ran": True}}, blocked=True)
    verdicts = [agent.publish(event), agent.publish(event)]
    assert [(each.status, "ran" in each.data) for each in verdicts] == [("blocked", False)] * 2
