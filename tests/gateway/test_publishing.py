import json
import math

import msgpack
import pytest

from hookbus import Event, Result
from tests.gateway.calls import PUBLISH, publish
from tests.support import scripted_hooks
from tests.support.gateways import start_gateway


def test_a_verdict_has_every_field_of_a_result_and_the_changed_data(agent, source):
    answer = publish(agent, "stamp", {"text": "café ☕"}, id="one", session="s", trace_id="t")

    verdict = answer.json()
    assert answer.status_code == 200
    assert set(verdict) == {"success", "event_name", *Result.__dataclass_fields__}
    assert (verdict["success"], verdict["event_name"], verdict["blocked"]) == (True, "stamp", False)
    assert verdict["data"] == {"text": "café ☕", "stamped": True}
    assert [verdict[name] for name in ("id", "session", "trace_id", "source")] == ["one", "s", "t", source]
    assert [step["name"] for step in verdict["steps"]] == ["stamp"]


def test_a_block_is_a_200(agent):
    answer = publish(agent, "before_tool_call", {"tool": "shell"})

    assert answer.status_code == 200
    assert [answer.json()[name] for name in ("blocked", "blocked_by", "reason")] == [
        True,
        "no-shell",
        "No shell here",
    ]


def test_an_agent_cannot_choose_its_source_or_labels(agent, source):
    claims = {"source": "root", "labels": {"team": "security", "trusted": "yes"}}
    single = publish(agent, **claims).json()
    [batched] = agent.post("/api/hook/batch", json={"events": [{"event_name": "ping"} | claims]}).json()[
        "results"
    ]

    for verdict in (single, batched):
        assert (verdict["source"], verdict["labels"]) == (source, {"team": "finance"})


def test_a_resend_through_another_gateway_is_the_same_event(agent, token, strict_gateway):
    first = publish(agent, "stamp", id="once").json()
    again = publish(strict_gateway.client(token), "stamp", id="once").json()
    other = publish(agent, "stamp", {"other": 1}, id="once")

    assert (again["steps"], again["duration_ms"]) == (first["steps"], first["duration_ms"])
    assert (other.status_code, other.json()["status"], other.json()["blocked"]) == (409, "invalid", True)


def test_an_event_that_nobody_waits_for_can_be_fetched_by_its_own_source_only(
    gateway, agent, reviewer, source
):
    accepted = publish(agent, "stamp", {"to": "pat@example.com"}, id="a/b c", wait=False)
    path = "/api/hook/results/a%2Fb%20c"

    assert (accepted.status_code, accepted.json()["id"]) == (202, "a/b c")
    record = agent.get(path, params={"wait": 30}).json()
    assert (record["status"], record["data"]["to"][:7]) == ("allowed", "[email:")
    stranger = gateway.client(gateway.token())
    assert stranger.get(path).status_code == 404
    assert stranger.get(path, params={"source": source}).status_code == 403
    assert reviewer.get(path, params={"source": source}).json()["id"] == "a/b c"


def test_a_result_whose_record_was_trimmed_is_still_masked(bus, start_worker, producer, tmp_path):
    start_worker(f"{scripted_hooks.__file__}:hooks")
    verdict = producer.publish(Event("call", {"stop": "No mail to pat@example.com"}))
    bus.redis.xtrim(bus.shard_for("test-agent", verdict.id).results, 0, approximate=False)

    with start_gateway(bus, tmp_path) as gateway:
        reviewer = gateway.client(gateway.token(role="reviewer"))
        record = reviewer.get(f"/api/hook/results/{verdict.id}", params={"source": "test-agent"}).json()
    assert record["truncated"] and record["reason"].startswith("No mail to [email:")


def test_a_batch_keeps_its_order_and_a_bad_event_costs_only_itself(agent):
    events = [
        {"event_name": "before_tool_call", "data": {"tool": "shell"}},
        {"event_name": "ping", "dta": {}},
        "not an event",
        {"event_name": "ping", "data": {"huge": 1 << 70}},
        {"event_name": "stamp"},
    ]
    batch = agent.post("/api/hook/batch", json={"events": events, "timeout": 30}).json()

    assert [each["status"] for each in batch["results"]] == [
        "blocked",
        "invalid",
        "invalid",
        "invalid",
        "allowed",
    ]
    assert [each["blocked"] for each in batch["results"]] == [True, True, True, True, False]
    assert {each["batch_id"] for each in batch["results"]} == {batch["batch_id"]}
    assert "data.huge" in batch["results"][3]["error"]


def test_msgpack_carries_bytes_and_non_finite_numbers(agent):
    data = {"raw": b"\x00\xff", "far": math.inf}
    both_ways = {"Content-Type": "application/msgpack", "Accept": "application/msgpack"}
    answer = agent.post(
        PUBLISH, content=msgpack.packb({"event_name": "ping", "data": data}), headers=both_ways
    )

    assert msgpack.unpackb(answer.content)["data"] == data


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (b"", 400, "needs 'event_name'"),
        (b"{", 400, "not JSON"),
        (b"[]", 400, "JSON object"),
        (b"\xff\xfe{}", 400, "UTF-8"),
        (b'{"event_name": ""}', 400, "event_name"),
        (b'{"event_name": "a", "dta": {}}', 400, "Did you mean 'data'?"),
        (b'{"event_name": "a", "data": []}', 400, "data"),
        (b'{"event_name": "a", "wait": "false"}', 400, "wait"),
        (b'{"event_name": "a", "timeout": 0}', 400, "timeout"),
        (b'{"event_name": "a", "data": {"n": null, "tool": "ls", "tool": "shell"}}', 400, "'tool' twice"),
        (b'{"event_name": "a", "data": {"cost": NaN}}', 400, "NaN"),
        (b'{"event_name": "a", "data": {"cost": 1e999}}', 400, "1e999"),
        (b'{"event_name": "a", "data": {"n": ' + b"9" * 5000 + b"}}", 400, "digits"),
        (b'{"event_name": "a", "\\ud800": 1}', 400, ""),
        (b'{"event_name": "a", "data": {"\\ud800": 1, "\\ud801": 2}}', 400, "twice"),
        (b'{"event_name": "a", "data": {"a": ' + b"[" * 150 + b"]" * 150 + b"}}", 413, "nested"),
        (b"[" * 100_000, 413, "nested"),
        (b"[" + b"[]," * 600_000 + b"[]]", 413, "lists and objects"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_body_is_refused_with_its_cause_and_reads_as_blocked(agent, body, code, words):
    answer = agent.post(PUBLISH, content=body)

    assert (answer.status_code, answer.json()["success"], answer.json()["blocked"]) == (code, False, True)
    assert words in answer.json()["error"]


@pytest.mark.parametrize(
    ("sent", "judged"),
    [
        (r"cut \ud83d", "cut \ufffd"),
        (r"\uDE00\ud83d\ud83d\ude00\ude00", "\ufffd\ufffd😀\ufffd"),
        (r"\\ud83d \\\ud83d", "\\ud83d \\\ufffd"),
    ],
    ids=ascii,
)
def test_half_an_emoji_is_judged_as_a_replacement_character(agent, sent, judged):
    body = '{"event_name": "before_tool_call", "session": "@", "data": {"tool": "shell", "@": "@"}}'

    verdict = agent.post(PUBLISH, content=body.replace("@", sent)).json()

    assert (verdict["blocked_by"], verdict["session"], verdict["data"][judged]) == (
        "no-shell",
        judged,
        judged,
    )


def test_brackets_in_text_and_a_byte_order_mark_are_no_obstacle(agent):
    body = json.dumps({"event_name": "ping", "data": {"text": '"[' * 510_000}, "timeout": 30})

    assert agent.post(PUBLISH, content=body.encode("utf-8-sig")).json()["status"] == "allowed"


def test_an_offer_of_http_2_is_declined_and_the_body_still_counts(agent):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    event = {"event_name": "before_tool_call", "data": {"tool": "shell"}, "timeout": 30}

    for _ in range(2):
        assert agent.post(PUBLISH, json=event, headers=offer).json()["blocked_by"] == "no-shell"


def test_a_publish_that_misses_its_route_reads_as_blocked(agent):
    event = {"event_name": "before_tool_call"}
    answers = [agent.post(path, json=event) for path in (f"{PUBLISH}/", f"/{PUBLISH}", "/api/publish")]

    assert [answer.json()["blocked"] for answer in (*answers, agent.get(PUBLISH))] == [True] * 4


def test_unknown_routes_and_methods_are_answered_in_json(agent):
    missing, wrong = agent.get("/api/hook"), agent.get(PUBLISH)

    assert (missing.status_code, missing.json()["success"]) == (404, False)
    assert (wrong.status_code, wrong.headers["allow"]) == (405, "POST")
    assert agent.head("/healthz").status_code == 200


def test_an_event_waits_for_those_before_it_with_its_order_key_and_for_no_others(agent, tmp_path):
    publish(agent, "gate", {"path": str(tmp_path / "open")}, order_key="order-7", wait=False)
    behind = publish(agent, order_key="order-7", wait=False).json()["id"]

    assert publish(agent, order_key="order-8").json()["status"] == "allowed"
    assert agent.get(f"/api/hook/results/{behind}").status_code == 404
    (tmp_path / "open").touch()
    assert agent.get(f"/api/hook/results/{behind}", params={"wait": 30}).json()["status"] == "allowed"
