from collections import Counter

import pytest

from hookbus import Event, Producer
from hookbus.bus.bus import Bus
from hookbus.bus.dead_letters import dead_letters
from hookbus.bus.freezes import freeze, unfreeze
from hookbus.bus.reviews import ReviewError, find_review, is_decision, record_decisions
from tests.support import RedisServer, wait_until
from tests.support.reviews import decide, waiting_reviews
from tests.support.streams import SCRIPTED, recorded

KEY = "AKIA" + "Q7RZ4M2XW9PL3KD8"


def approve(bus, verdict, note=None):
    return decide(bus, verdict.review_id, approve=True, by="on-call", note=note)


def review_of(bus, source):
    return wait_until(lambda: [each for each in waiting_reviews(bus) if each.call.source == source])[0]


def test_asking_again_joins_the_same_review(agent):
    first, second = (
        agent.publish(Event("review", {"a": 1, "b": 2})),
        agent.publish(Event("review", {"b": 2, "a": 1})),
    )
    assert (first.status, first.blocked, first.review, first.reason) == (
        "pending",
        True,
        "pending",
        "first look",
    )
    assert second.review_id == first.review_id


def test_an_approval_is_good_once(agent, served):
    pending = agent.publish(Event("review", {"n": 1}))
    approve(served.bus, pending, "just this once")
    verdicts = agent.publish_batch([Event("review", {"n": 1}) for _ in range(10)])
    [allowed] = [each for each in verdicts if not each.blocked]
    assert (allowed.review, allowed.review_id) == ("approved", pending.review_id)
    assert "just this once" in allowed.reason
    assert len({each.review_id for each in verdicts if each.status == "pending"} - {pending.review_id}) == 1


@pytest.mark.parametrize("other", [{"data": {"n": 2}}, {"source": "another-agent"}, {"name": "review.other"}])
def test_an_approval_covers_no_other_call(agent, served, other):
    call = {"name": "review", "data": {"n": 1}}
    approve(served.bus, pending := agent.publish(Event(**call)))
    verdict = agent.publish(Event(**call | other))
    assert (verdict.status, verdict.review_id == pending.review_id) == ("pending", False)
    assert agent.publish(Event(**call)).status == "allowed"


def test_an_approval_is_not_spent_by_a_call_that_is_blocked(agent, served, tmp_path):
    data = {"blocked_while": str(tmp_path / "closed")}
    approve(served.bus, agent.publish(Event("review", data)))
    (tmp_path / "closed").touch()
    assert agent.publish(Event("review", data)).blocked_by == "block_while_file_exists"
    (tmp_path / "closed").unlink()
    assert agent.publish(Event("review", data)).status == "allowed"


def test_one_approval_answers_two_hooks(agent, served):
    pending = agent.publish(Event("review.twice"))
    assert find_review(served.bus, pending.review_id).asking == {
        "first_reviewer": "first look",
        "second_reviewer": "second look",
    }
    approve(served.bus, pending)
    assert agent.publish(Event("review.twice")).status == "allowed"


def test_a_rejection_holds_and_the_agent_reads_the_note(agent, served):
    pending = agent.publish(Event("review"))
    decide(served.bus, pending.review_id, approve=False, by="on-call", note="use staging")
    for verdict in (agent.publish(Event("review")), agent.result(pending.id)):
        assert (verdict.status, verdict.review) == ("blocked", "rejected")
        assert "use staging" in verdict.reason
    with pytest.raises(ReviewError, match="rejected by on-call"):
        approve(served.bus, pending)


def test_who_decided_and_when_is_on_record(agent, served):
    bus, pending = served.bus, agent.publish(Event("review"))
    review = approve(bus, pending)
    [(_, act)] = bus.call(bus.keys, "XREVRANGE", bus.keys.acts, "+", "-", "COUNT", 1)
    assert (review.decided_by, review.decided_at >= review.asked_at) == ("on-call", True)
    assert act[3::2][:2] == [b"on-call", b"reviews approve"]
    assert pending.review_id.encode() in act[-1]


def test_a_reviewer_sees_the_whole_call_with_only_secrets_masked(agent, served):
    data = {"text": "word " * 50_000 + "the end", "to": "dev@example.com", "note": KEY}
    call = find_review(served.bus, agent.publish(Event("review", data)).review_id).call
    assert (call.data["text"], call.data["to"], call.truncated) == (data["text"], "dev@example.com", False)
    assert KEY not in str(call)


def test_a_waiting_caller_goes_on_when_approved(agent, served, aside):
    verdict = aside(agent.publish, event := Event("review"), review_wait=60)
    review = review_of(served.bus, agent.source)
    decide(served.bus, review.id, approve=True, by="on-call")
    assert (verdict.result().status, verdict.result().trace_id, event.blocked) == (
        "allowed",
        review.call.trace_id,
        False,
    )


def test_an_emitted_event_runs_once_when_approved(agent, served):
    pending = agent.result(agent.emit(event := Event("review", {"n": 1})), wait=30)
    approve(served.bus, pending)

    def statuses():
        return sorted(each.status for each in recorded(served.bus) if each.trace_id == event.trace_id)

    wait_until(lambda: len(statuses()) > 2)
    wait_until(lambda: not served.bus.call(served.bus.keys, "EXISTS", served.bus.keys.reviews_to_run))
    assert statuses() == ["allowed", "pending", "pending"]  # asked, decided, and run


def test_an_approval_for_a_period_is_good_again_and_again_and_then_no_more(agent, served):
    pending = agent.publish(Event("review"))
    decide(served.bus, pending.review_id, approve=True, by="on-call", seconds=2)

    verdicts = agent.publish_batch([Event("review") for _ in range(5)])

    assert {(each.status, each.decided_by) for each in verdicts} == {("allowed", "on-call")}
    assert agent.publish(Event("review", {"other": 1})).status == "pending"
    wait_until(lambda: agent.publish(Event("review")).status == "pending")


def test_a_rejection_withdraws_an_approval_for_a_period(agent, served):
    pending = agent.publish(Event("review"))
    decide(served.bus, pending.review_id, approve=True, by="on-call", seconds=3600)
    decide(served.bus, pending.review_id, approve=False, by="security")

    verdict = agent.publish(Event("review"))

    assert (verdict.status, verdict.decided_by) == ("blocked", "security")


def shell_call(kind="shell", command="make deploy", **params):
    return Event("review", {"kind": kind, "command": command, "params": {"command": command, **params}})


def test_an_approved_shell_call_is_the_same_call_with_another_timeout(agent, served):
    approve(served.bus, agent.publish(shell_call(timeout=1000, description="Deploy")))
    others = [
        shell_call(command="make clean"),
        shell_call(dangerouslyDisableSandbox=True),
        shell_call(mode="root"),
    ]

    assert {each.status for each in agent.publish_batch(others)} == {"pending"}
    assert agent.publish(shell_call(timeout=600_000, mode="async")).status == "allowed"


def test_to_any_other_tool_a_timeout_is_part_of_the_call(agent, served):
    approve(served.bus, agent.publish(shell_call("mcp", timeout=1)))

    assert agent.publish(shell_call("mcp", timeout=86_400)).status == "pending"


@pytest.mark.parametrize(("is_approved", "state"), [(True, "approved"), (False, "rejected")])
def test_a_decision_gets_one_masked_record_though_the_agent_never_returns(agent, served, is_approved, state):
    pending = agent.publish(Event("review", {"to": "ann@example.com"}))
    decide(served.bus, pending.review_id, approve=is_approved, by="on-call", note="ask bob@example.com")
    served.bus.redis.sadd(served.bus.keys.prefix + "reviews-to-record", f"{pending.review_id} {state}")
    record_decisions(served.bus)  # as after a crash between the record and the note of it

    asked, decided = recorded(served.bus, pending.id)

    assert (is_decision(asked), is_decision(decided)) == (False, True)
    assert (decided.review, decided.decided_by, decided.source, decided.blocked) == (
        state,
        "on-call",
        agent.source,
        True,
    )
    assert "@example.com" not in str(decided)


def test_a_review_says_whether_its_approval_was_used(agent, served):
    pending = agent.publish(Event("review"))
    assert approve(served.bus, pending).used_at is None

    allowed = agent.publish(Event("review"))

    assert find_review(served.bus, pending.review_id).used_as == allowed.id


def test_one_source_cannot_fill_the_reviews_and_what_lapses_is_on_record(bus, start_worker):
    bus.set_limits(review_entries=22, review_age=3)
    start_worker(SCRIPTED)
    with Producer(bus.url, namespace=bus.namespace, timeout=30) as agent:
        flood = agent.publish_batch([Event("review", {"n": n}, source="noisy") for n in range(30)])
        quiet = agent.publish(Event("review", source="quiet"))

    assert Counter(each.status for each in flood) == {"pending": 20, "blocked": 10}
    assert quiet.status == "pending"
    wait_until(lambda: [each.review for each in recorded(bus, quiet.id)] == ["pending", "lapsed"])


def test_an_approved_emitted_event_that_no_longer_fits_is_a_dead_letter(bus, producer, start_worker):
    start_worker(SCRIPTED)
    events = [Event("review", {"text": "word " * 2000}), Event("review")]
    large, small = (producer.result(producer.emit(event), wait=30) for event in events)
    bus.set_limits(event_bytes=2048)

    for pending in (large, small):
        approve(bus, pending)

    [letter] = wait_until(lambda: list(dead_letters(bus)))
    assert (letter.result.trace_id, "event_bytes" in letter.result.error) == (large.trace_id, True)
    wait_until(lambda: [each.status for each in recorded(bus, f"approved-{small.review_id}")] == ["allowed"])
    wait_until(lambda: not bus.redis.exists(bus.keys.reviews_to_run))


def test_a_hundred_waiting_reviews_hold_no_worker(agent):
    assert {each.status for each in agent.publish_batch([Event("review", {"n": n}) for n in range(100)])} == {
        "pending"
    }
    assert agent.publish(Event("call")).status == "allowed"


def test_pending_and_lapsed_differ_and_failing_open_opens_neither(bus, start_worker):
    bus.set_limits(review_age=1, review_entries=2)
    start_worker(SCRIPTED)
    with Producer(bus.url, namespace=bus.namespace, fail_open=True, timeout=30) as agent:
        pending = agent.publish(Event("review"), review_wait=0.05)
        lapsed = agent.publish(Event("review"), review_wait=60)
        assert [(each.status, each.review, each.blocked) for each in (pending, lapsed)] == [
            ("pending", "pending", True),
            ("blocked", "lapsed", True),
        ]
        with pytest.raises(ReviewError, match="lapsed"):
            approve(bus, lapsed)
        past_the_cap = agent.publish_batch([Event("review", {"n": n}) for n in range(3)])
        assert sorted(each.status for each in past_the_cap) == ["blocked", "pending", "pending"]


def test_a_review_and_a_freeze_outlast_a_restart_of_everything(start_worker, tmp_path):
    with (
        RedisServer(tmp_path / "redis", "--appendonly", "yes", "--appendfsync", "always") as server,
        Bus(server.url) as bus,
    ):
        worker = start_worker(SCRIPTED, bus=bus)
        with Producer(server.url, source="billing-agent", timeout=30) as agent:
            pending = agent.publish(Event("review"))
            freeze(bus, "frozen-agent", by="on-call")
            worker.kill()
            server.stop()
            server.start()
            first = agent.emit(Event("call", source="frozen-agent"))
            start_worker(SCRIPTED, bus=bus)
            approve(bus, pending)
            assert agent.publish(Event("review")).status == "allowed"
            assert agent.result(first, source="frozen-agent", wait=30).blocked_by == "freeze"


def test_a_freeze_stops_one_agent_even_an_approved_or_running_call(agent, served, gate, aside):
    approve(served.bus, agent.publish(Event("review")))
    running = aside(agent.publish, Event("call", {"gate": gate.path}))
    gate.wait_for()
    freeze(served.bus, agent.source, by="on-call", reason="looping")
    wait_until(lambda: agent.publish(Event("call")).blocked)
    gate.open()
    assert (running.result().blocked_by, running.result().reason) == (
        "freeze",
        "This agent is frozen by an operator: looping",
    )
    assert agent.publish(Event("review")).blocked_by == "freeze"
    assert agent.publish(Event("call", source="all")).status == "allowed"
    unfreeze(served.bus, agent.source, by="on-call")
    wait_until(lambda: not agent.publish(Event("call")).blocked)
    assert agent.publish(Event("review")).status == "allowed"
