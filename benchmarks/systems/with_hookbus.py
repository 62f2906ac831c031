"""hookbus, on default settings and through its public interface. `hookbus worker` serves it."""

from collections.abc import Awaitable, Callable
from functools import partial

import uvloop

from benchmarks.workload import (
    NOTE,
    WrongVerdictError,
    check,
    many_callers,
    one_async_caller,
    one_caller,
    tool_call,
)
from hookbus import AsyncProducer, Event, Producer, Result


def ask(producer: Producer, number: int, note: str = NOTE) -> None:
    _check(number, producer.publish(Event("call", tool_call(number, note))))


async def ask_async(producer: AsyncProducer, number: int) -> None:
    _check(number, await producer.publish(Event("call", tool_call(number))))


def expect(result: Result, status: str) -> None:
    if result.status != status:
        raise WrongVerdictError(f"Expected {status}, not {result.status}: {result.reason or result.error}")


def alone(url: str, seconds: float) -> list[float]:
    with Producer(url) as producer:
        return one_caller(partial(ask, producer), seconds)


def alone_async(url: str, seconds: float) -> list[float]:
    return uvloop.run(_with_producer(url, one_async_caller, seconds))


def crowd(url: str, seconds: float) -> float:
    return uvloop.run(_with_producer(url, many_callers, seconds))


async def _with_producer(url: str, measure: Callable[..., Awaitable], seconds: float):
    async with AsyncProducer(url) as producer:
        return await measure(partial(ask_async, producer), seconds)


def _check(number: int, result: Result) -> None:
    expect(result, "allowed" if number % 10 else "blocked")
    check(number, result.blocked, result.data)
