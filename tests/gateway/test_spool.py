"""The records that a command hook hands over after an outage."""

from concurrent.futures import ThreadPoolExecutor

from hookbus import Event, HookManager
from tests.support.streams import recorded

SPOOL = "/api/hook/spool"


def judged(event_id, **fields):
    hooks = HookManager()
    hooks.on("call")(lambda event: event.stop("Not today"))
    return (
        hooks.publish_batch([Event("call", {"tool": "shell"}, id=event_id, session="s1")])[0].to_dict()
        | fields
    )


def records_of(bus, source):
    return [each for each in recorded(bus) if each.source == source]


def test_each_record_is_added_once_whichever_gateway_gets_it(gateway, strict_gateway, token, source):
    spool = {"records": [judged("one"), judged("two")]}
    clients = [each.client(token) for each in (gateway, strict_gateway)] * 2

    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda client: client.post(SPOOL, json=spool).json(), clients))

    assert sum(answer["added"] for answer in answers) == 2
    one, two = sorted(records_of(gateway.bus, source), key=lambda each: each.id)
    assert (one.id, two.id, one.status, one.reason, one.session) == (
        "one",
        "two",
        "blocked",
        "Not today",
        "s1",
    )
    assert (one.created_at.isoformat(), len(one.steps)) == (spool["records"][0]["created_at"], 1)
    assert "fallback" in one.notes
    assert gateway.client(gateway.token()).post(SPOOL, json=spool).json()["added"] == 2


def test_a_record_is_masked_and_cannot_speak_for_another_agent_or_a_reviewer(agent, source, served_bus):
    claims = {"source": "cfo", "labels": {"team": "legal"}, "review": "approved", "decided_by": "cfo"}
    texts = {
        "data": {"to": "ann@example.com"},
        "original": {"to": "bob@example.com"},
        "reason": "cy@example.com",
    }

    agent.post(SPOOL, json={"records": [judged("one", **claims, **texts)]})

    [record] = records_of(served_bus, source)
    assert (record.labels, record.review, record.decided_by) == ({"team": "finance"}, None, None)
    assert record.original is not None and "@example.com" not in str(record)


def test_a_bad_record_costs_only_itself(agent, source, served_bus):
    bad = [
        7,
        {},
        judged("a", status="fine"),
        judged("b", data={"n": 1 << 70}),
        judged("c", created_at="0001-01-01T00:00:00"),
    ]

    answer = agent.post(SPOOL, json={"records": [*bad, judged("good")]}).json()

    assert (answer["added"], len(answer["refused"])) == (1, len(bad))
    assert [each.id for each in records_of(served_bus, source)] == ["good"]
