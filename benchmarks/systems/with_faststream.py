"""FastStream: request and reply over a stream with a consumer group, on uvloop, with no logging."""

import asyncio
from collections.abc import Awaitable, Callable

import uvloop
from faststream import FastStream
from faststream.redis import RedisBroker, StreamSub

from benchmarks.workload import check, decide, many_callers, one_async_caller, tool_call


def serve(url: str) -> None:
    broker = _broker(url)

    @broker.subscriber(stream=StreamSub("calls", group="workers", consumer="worker"))
    async def judge(data: dict) -> dict:
        return decide(data)

    uvloop.run(FastStream(broker, logger=None).run())


def alone(url: str, seconds: float) -> list[float]:
    return uvloop.run(_with_broker(url, one_async_caller, seconds))


def crowd(url: str, seconds: float) -> float:
    return uvloop.run(_with_broker(url, many_callers, seconds))


def _broker(url: str) -> RedisBroker:
    return RedisBroker(url, logger=None, max_connections=500)


async def _with_broker(url: str, measure: Callable[..., Awaitable], seconds: float):
    broker = _broker(url)
    redis = await broker.connect()
    while not await redis.exists("calls"):  # its group would miss what is sent before the worker starts
        await asyncio.sleep(0.05)

    async def ask(number: int) -> None:
        reply = await broker.request(tool_call(number), stream="calls", timeout=10)
        check(number, **await reply.decode())

    try:
        return await measure(ask, seconds)
    finally:
        await broker.stop()
