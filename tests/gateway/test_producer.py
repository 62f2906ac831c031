"""A producer works through a gateway just as it does on Redis."""

import asyncio
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import msgpack
import psutil
import pytest

from hookbus import AsyncProducer, Event, HookbusError, Producer
from hookbus.errors import AccessError, ConfigError, InvalidEventError
from hookbus.producer.gateway import EXCHANGE_PATH
from tests.gateway.calls import REFUND, waiting_review_of
from tests.support import RedisServer
from tests.support.reviews import decide
from tests.support.streams import recorded


@pytest.fixture
def producer(gateway, token):
    with Producer(gateway.url, token=token, timeout=30) as producer:
        yield producer


def connections_to(gateway):
    ours = psutil.Process().net_connections("tcp")
    return {each.laddr.port for each in ours if each.raddr and each.raddr.port == gateway.port}


@pytest.mark.parametrize(
    "keywords",
    [
        {
            "name": "stamp",
            "data": {"raw": b"\xff", "far": -math.inf, "deep": [{"n": 1.0}], "big": "x" * 99_000},
        },
        {"name": "before_tool_call", "data": {"tool": "shell"}, "session": "s", "batch_id": "b"},
        {"name": "ping", "blocked": True},
    ],
    ids=["changed", "blocked", "stopped by the caller"],
)
def test_a_result_is_the_same_as_on_redis(producer, served_bus, source, keywords):
    keywords |= {"trace_id": "t", "created_at": datetime(2025, 1, 2, tzinfo=UTC)}
    where = {"namespace": served_bus.namespace, "source": source, "labels": {"team": "finance"}}
    with Producer(served_bus.url, timeout=30, **where) as direct:
        results = [each.publish(Event(**keywords)) for each in (direct, producer)]

    on_redis, over_http = (
        replace(each, id="", duration_ms=0, steps=[step[:2] for step in each.steps]) for each in results
    )
    assert over_http == on_redis


def test_the_token_decides_the_source_and_labels(gateway, source, monkeypatch):
    monkeypatch.setenv("HOOKBUS_TOKEN", gateway.token(source))
    with Producer(gateway.url, source="root", labels={"team": "security"}, timeout=30) as producer:
        record = producer.result(producer.emit(Event("ping", {"cost": math.nan})), wait=30)
        with pytest.raises(AccessError, match="only its own"):
            producer.result(record.id, source="other")

        assert (record.source, record.labels, math.isnan(record.data["cost"])) == (source, {}, True)
        assert producer.result("never") is None


def test_an_event_that_cannot_be_sent_raises_and_in_a_batch_costs_only_itself(producer):
    with pytest.raises(InvalidEventError, match=r"data\.blob"):
        producer.publish(Event("ping", {"blob": bytes(9 << 20)}))
    results = producer.publish_batch([Event("ping", id="a"), Event("ping", {"x": object()}), Event("stamp")])

    assert [each.status for each in results] == ["allowed", "invalid", "allowed"]
    assert producer.publish(Event("other", id="a")).status == "invalid"


def test_a_gateways_limits_split_a_batch_and_never_fail_open(strict_gateway, token):
    with Producer(strict_gateway.url, token=token, timeout=30, fail_open=True) as producer:
        sizes = [3000, 3000, 5000, *[0] * 8]
        results = producer.publish_batch(Event("ping", {"text": "x" * size}) for size in sizes)
        assert [each.blocked for each in results] == [size == 5000 for size in sizes]
        with pytest.raises(InvalidEventError, match="--max-body"):
            producer.publish(Event("ping", {"blob": bytes(4 << 20)}))

        results = (producer.publish(Event("ping")) for _ in range(2000))
        refused = next(each for each in results if each.status != "allowed")
        assert (refused.status, refused.blocked, refused.retry_after > 0) == ("invalid", True, True)


@pytest.mark.parametrize(("path", "words"), [("", "unknown or was revoked"), ("/elsewhere", "Check the URL")])
def test_a_wrong_token_or_path_never_fails_open(gateway, path, words):
    with Producer(gateway.url + path, token="hb_" + "a" * 43, fail_open=True, timeout=30) as producer:
        result = producer.publish(Event("ping"))
        with pytest.raises(HookbusError, match=words):
            producer.emit(Event("ping"))

    assert (result.status, result.blocked, words in result.reason) == ("invalid", True, True)


def test_redis_in_the_place_of_a_gateway_never_fails_open(tmp_path):
    with RedisServer(tmp_path) as server:
        url = f"http://127.0.0.1:{server.port}"
        with Producer(url, token="hb_" + "a" * 43, fail_open=True, timeout=30) as producer:
            result = producer.publish(Event("ping"))

    assert (result.status, result.blocked, "Redis's own port" in result.reason) == ("invalid", True, True)


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("http://", "t"),
        ("http://localhost:port", "t"),
        ("http://agent:hunter2@localhost", None),
        ("http://localhost?token=hunter2", None),
        ("https://localhost?ssl_ca_certs=missing.pem", "t"),
        ("http://localhost", "hunter2\r\nOther: header"),
    ],
)
def test_a_bad_url_or_token_is_refused_at_once_and_not_repeated(url, token):
    with pytest.raises(ConfigError) as refused:
        Producer(url, token=token)

    assert "hunter2" not in str(refused.value)


def test_calls_in_a_row_share_one_connection(gateway, producer):
    before = connections_to(gateway)
    producer.publish(Event("ping"))
    opened = connections_to(gateway) - before
    for _ in range(5):
        producer.emit(Event("ping"))
        producer.publish(Event("ping"))

    assert len(opened) == 1
    assert connections_to(gateway) - before == opened


def test_threads_and_a_forked_child_each_get_their_own_verdicts(producer):
    def is_own(number):
        event = Event("before_tool_call", {"tool": "shell" if number % 2 else "ls"})
        in_batch = number % 5 == 0
        result = producer.publish_batch([event])[0] if in_batch else producer.publish(event)
        return result.status == ("blocked" if number % 2 else "allowed")

    assert is_own(0) and is_own(1)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if all(map(is_own, range(40))) else 1)
        finally:
            os._exit(2)
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(is_own, range(80)))
    assert os.waitpid(child, 0)[1] == 0


def test_a_thousand_waiting_tasks_share_a_few_connections(gateway, token, tmp_path):
    async def run():
        before = connections_to(gateway)
        async with AsyncProducer(gateway.url, token=token, timeout=60) as producer:
            tasks = []
            for number in range(1000):
                event = Event("gate", {"path": str(tmp_path / "open"), "number": number})
                tasks.append(asyncio.create_task(producer.publish(event)))
                await asyncio.sleep(0)  # each in a turn of its own, which is the hard case
            while sum(gateway.bus.call(each, "XLEN", each.waiting) for each in gateway.bus.shards) < 1000:
                await asyncio.sleep(0.01)
            used = len(connections_to(gateway) - before)
            (tmp_path / "open").touch()
            return used, await asyncio.gather(*tasks)

    used, results = asyncio.run(run())

    assert used <= 25
    assert [(each.status, each.data["number"]) for each in results] == [("allowed", n) for n in range(1000)]


def test_a_slow_verdict_or_a_cancelled_call_holds_up_no_other(gateway, token, tmp_path):
    async def run():
        async with AsyncProducer(gateway.url, token=token, timeout=30) as producer:
            gated = [Event("gate", {"path": str(tmp_path / "open")}) for _ in range(2)]
            slow, cancelled, quick = (
                asyncio.create_task(producer.publish(e)) for e in (*gated, Event("ping"))
            )
            assert (await quick).status == "allowed"
            assert not slow.done()
            cancelled.cancel()
            (tmp_path / "open").touch()
            assert (await slow).status == "allowed"

    asyncio.run(run())


def test_events_with_an_order_key_reach_the_bus_in_order_though_they_need_several_requests(
    producer, served_bus, source
):
    events = [Event("ping", {"text": "x" * (300_000 * (n % 2))}, order_key="cart") for n in range(12)]

    assert {each.status for each in producer.publish_batch(events)} == {"allowed"}
    assert [each.id for each in recorded(served_bus) if each.source == source] == [each.id for each in events]


@pytest.mark.parametrize(("approve", "status"), [(True, "allowed"), (False, "blocked")])
def test_a_producer_waits_for_a_review(producer, reviewer, served_bus, source, approve, status):
    assert producer.publish(Event("before_tool_call", REFUND), review_wait=0.05).review == "pending"
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(producer.publish, Event("before_tool_call", REFUND, id="w"), review_wait=30)
        assert producer.result("w", wait=30).status == "pending"

        decide(served_bus, waiting_review_of(reviewer, source), approve=approve, by="on-call")

        assert waiting.result().status == status


def test_the_producers_route_shows_nothing_of_others_and_survives_nonsense(gateway, producer, strict_gateway):
    review_id = producer.publish(Event("before_tool_call", REFUND)).review_id
    asks = [
        ["review", 0.0, review_id],
        ["publish", 1.0, b"x", b"y"],
        ["publish", math.nan],
        7,
        ["result", 0.0, "a", None],
    ]
    answer = strict_gateway.client().post(
        EXCHANGE_PATH,
        content=msgpack.packb({"v": 1, "asks": asks}),
        headers={"Content-Type": "application/msgpack"},
    )

    (values := msgpack.Unpacker()).feed(answer.content)
    assert [code for _, code, _ in sorted(filter(None, values))] == [404, 400, 400, 400, 401]


def test_a_producer_needs_nothing_of_the_server_extra(gateway, token):
    program = f"""
import sys
from hookbus import Event, Producer
assert Producer({gateway.url!r}, timeout=30).publish_batch([Event("ping")])[0].status == "allowed"
assert not {{"starlette", "uvicorn", "pydantic", "httptools", "httpx", "redis"}} & sys.modules.keys()
"""
    subprocess.run(
        [sys.executable, "-P", "-c", program], env=os.environ | {"HOOKBUS_TOKEN": token}, check=True
    )
