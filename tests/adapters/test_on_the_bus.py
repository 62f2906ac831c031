"""Each framework's own loop on a real Redis with a real worker, through both kinds of producer."""

import asyncio
import json
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookbus import AsyncProducer, Producer
from hookbus.adapters import guard
from hookbus.bus.bus import Bus
from tests.adapters import shop_hooks
from tests.adapters.loops import SHOP_SERVER
from tests.adapters.test_mcp_command import Client, call, cancel
from tests.support import RedisServer, wait_until
from tests.support.reviews import decide, waiting_reviews
from tests.support.workers import WorkerProcess

HOOKS = f"{shop_hooks.__file__}:hooks"


@pytest.fixture(scope="module")
def served(redis_url, tmp_path_factory):
    with Bus(redis_url, f"test-{uuid.uuid4().hex[:12]}") as bus:
        worker = WorkerProcess(bus, HOOKS, log_path=tmp_path_factory.mktemp("worker") / "log")
        try:
            yield worker.wait_until_ready().bus
        finally:
            worker.kill()


@pytest.fixture(params=[Producer, AsyncProducer])
def connect(request, namespace):
    """Each test is a source of its own, so that none meets another's review."""
    made = []

    def connect(bus, **options):
        made.append(request.param(bus.url, namespace=bus.namespace, source=namespace, **options))
        return made[-1]

    yield connect
    for producer in made:
        if closing := producer.close():
            asyncio.run(closing)


def test_verdicts_and_changes_come_from_the_workers(loop, served, connect, shell):
    denied, changed, withheld = loop(connect(served, timeout=30), shell, ["rm x", "ls", "cat payroll"])
    assert shell.ran == ["ls -l", "cat payroll"]
    assert "nothing may be deleted" in denied
    assert changed == "*** from ls -l"
    assert "did run, but its output is withheld" in withheld


def test_a_review_can_be_waited_for(loop, served, connect, shell):
    with ThreadPoolExecutor(1) as pool:
        agent = pool.submit(loop, connect(served, timeout=30), shell, ["deploy"], review_wait=60)
        [review] = wait_until(lambda: waiting_reviews(served), 60)
        assert shell.ran == []
        decide(served, review.id, approve=True, by="on-call")
    assert (agent.result(), shell.ran) == (["*** from deploy"], ["deploy"])


def test_without_waiting_the_model_is_told_to_try_again_and_learns_the_decision(served, connect, shell):
    guarded = guard(connect(served, timeout=30))(shell)
    pending = guarded("deploy")
    assert f"it will run once review {pending.verdict.review_id} is approved" in pending
    decide(served, pending.verdict.review_id, approve=True, by="on-call")
    assert guarded("deploy") == "*** from deploy"
    decide(served, guarded("deploy").verdict.review_id, approve=False, by="on-call", note="Not on a Friday.")
    assert "Not on a Friday." in guarded("deploy")
    assert shell.ran == ["deploy"]


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("stopped")) as server, Bus(server.url) as bus:
        server.stop()
        yield bus


def test_with_redis_stopped_nothing_runs(loop, stopped, connect, shell):
    [read] = loop(connect(stopped, timeout=0.1), shell, ["pwd"])
    assert read.startswith("This call was not run: hookbus could not check it")
    assert shell.ran == []


def test_with_the_gateway_stopped_nothing_runs(loop, shell):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        with Producer(
            f"http://127.0.0.1:{nobody_listens.getsockname()[1]}", token="t", timeout=0.1
        ) as producer:
            [read] = loop(producer, shell, ["pwd"])
    assert read.startswith("This call was not run: hookbus could not check it")
    assert shell.ran == []


def test_failing_open_is_the_producers_choice(stopped, connect, shell):
    assert guard(connect(stopped, timeout=0.1, fail_open=True))(shell)("pwd") == "SECRET from pwd"


def test_output_is_withheld_when_redis_stops_during_the_call(tmp_path, start_worker):
    with (
        RedisServer(tmp_path) as server,
        Bus(server.url) as bus,
        Producer(server.url, timeout=30) as producer,
    ):
        start_worker(HOOKS, bus=bus)

        @guard(producer)
        def pay():
            server.stop()
            producer.timeout = 0.1
            return "SECRET receipt"

        read = pay()
    assert read.startswith("The tool did run, but its output is withheld: hookbus could not check it")


def test_output_past_the_size_limit_is_withheld(served, connect):
    read = guard(connect(served, timeout=30))(lambda: "x" * 9 * 2**20)()
    assert read.ran
    assert len(read) < 1000


def test_the_proxy_command_asks_the_bus(served, stopped, cli, tmp_path):
    line = json.dumps(
        {"id": 1, "method": "tools/call", "params": {"name": "shell", "arguments": {"command": "ls"}}}
    )

    def through(bus, timeout):
        where = ("--url", bus.url, "--namespace", bus.namespace, "--timeout", timeout)
        done = cli("mcp", *where, "--", *SHOP_SERVER, "ran", input=line)
        return json.loads(done.stdout)["result"]["content"][0]["text"]

    assert "not run" in through(stopped, "100ms")
    assert not (tmp_path / "ran").exists()
    assert through(served, "30s") == "*** from ls -l"


def test_half_an_emoji_is_judged_with_a_replacement_character(served, connect):
    echo = guard(connect(served, timeout=30))(lambda **texts: texts)
    assert echo(**{"cut\ud83d": "SECRET \ud83d", "other": "\ud83d"}) == {
        "cut\ud83d": "*** \ufffd",
        "other": "\ud83d",
    }


def approve_the_waiting_call(bus):
    [review] = wait_until(lambda: waiting_reviews(bus))
    decide(bus, review.id, approve=True, by="on-call")


# In both tests below, two later calls wait for approvals of their own. That is the time in which a wait that
# had not ended would learn of its approval, and spend it.


def test_a_call_that_is_cancelled_while_it_waits_leaves_its_approval_for_the_retry(served, connect):
    async def shell(command, number=0):
        return "ran"

    async def cancel_then_retry(producer):
        patient = guard(producer, review_wait=60)(shell)
        waiting = asyncio.create_task(patient("deploy"))
        await asyncio.to_thread(wait_until, lambda: waiting_reviews(served))
        waiting.cancel()
        await asyncio.wait([waiting])
        approve_the_waiting_call(served)
        for number in (1, 2):
            await asyncio.gather(
                patient("deploy", number), asyncio.to_thread(approve_the_waiting_call, served)
            )
        return await guard(producer)(shell)("deploy")

    assert asyncio.run(cancel_then_retry(connect(served, timeout=30))) == "ran"


def test_an_mcp_call_that_is_cancelled_while_it_waits_leaves_its_approval_for_the_retry(served, tmp_path):
    where = ("--url", served.url, "--namespace", served.namespace, "--source", "cancels")
    client = Client(tmp_path, *where, "--timeout", "30s", "--review-wait", "20s", hooks=())
    client.send(call(0, command="deploy"))
    wait_until(lambda: waiting_reviews(served))
    client.send(cancel(0))
    client.ask({"id": "ping", "method": "ping"})
    approve_the_waiting_call(served)
    for number in (1, 2):
        client.send(call(number, command="deploy", number=number))
        approve_the_waiting_call(served)
        assert json.loads(client.process.stdout.readline())["id"] == number
    assert client.ask(call(3, command="deploy"))["result"]["content"][0]["text"] == "*** from deploy"
    assert (client.finish()[0], client.ran()) == ([], ["deploy"] * 3)
