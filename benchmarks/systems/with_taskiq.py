"""taskiq: its stream broker and Redis results, on uvloop. It polls for a result, here every millisecond."""

from collections.abc import Awaitable, Callable

import uvloop
from taskiq import AsyncTaskiqDecoratedTask
from taskiq.api import run_receiver_task
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

from benchmarks.workload import check, decide, many_callers, one_async_caller, tool_call

POLL_SECONDS = 0.001  # its default is 0.2
CONNECTIONS = 200


def serve(url: str) -> None:
    async def receive() -> None:
        broker = _task(url).broker
        broker.is_worker_process = True
        await broker.startup()
        await run_receiver_task(broker)

    uvloop.run(receive())


def alone(url: str, seconds: float) -> list[float]:
    return uvloop.run(_with_broker(url, one_async_caller, seconds))


def crowd(url: str, seconds: float) -> float:
    return uvloop.run(_with_broker(url, many_callers, seconds))


async def judge(data):
    return decide(data)


def _task(url: str) -> AsyncTaskiqDecoratedTask:
    results = RedisAsyncResultBackend(url, max_connection_pool_size=CONNECTIONS)
    broker = RedisStreamBroker(url, max_connection_pool_size=CONNECTIONS).with_result_backend(results)
    return broker.register_task(judge, task_name="judge")


async def _with_broker(url: str, measure: Callable[..., Awaitable], seconds: float):
    task = _task(url)
    await task.broker.startup()

    async def ask(number: int) -> None:
        sent = await task.kiq(tool_call(number))
        result = await sent.wait_result(check_interval=POLL_SECONDS, timeout=30)
        check(number, **result.return_value)

    try:
        return await measure(ask, seconds)
    finally:
        await task.broker.shutdown()
