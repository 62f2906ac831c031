"""The job that every system does: a tool call goes in, three checks run, and a verdict comes back."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from time import perf_counter

CALLERS = 64
NOTE = "x" * 400
STAFF = ("admin", "operator")
WARM_UP = 0.2  # of a round's length, before it and not counted


class WrongVerdictError(Exception):
    """A figure is worth nothing if the work was not done right."""


def tool_call(number: int, note: str = NOTE) -> dict:
    user = "admin" if number % 10 else "guest"
    return {"user": user, "tool": "pay_create_order", "params": {"amount": number, "note": note}}


def prose(size: int) -> str:
    """Text with the digits and punctuation that make masking look twice, and nothing to mask."""
    line = "Order 4711 of 2026-01-05 is late: see src/orders.py, line 120 (total = 39.90, status: open).\n"
    return (line * (size // len(line) + 1))[:size]


def decide(data: dict) -> dict:
    """The three checks as one function, for the systems that have no chain. hooks.py has ours."""
    data["seen"] = True
    blocked = data["user"] not in STAFF
    if not blocked and data["tool"].startswith("pay_"):
        data["routed"] = "payments"
    return {"blocked": blocked, "data": data}


def check(number: int, blocked: bool, data: dict) -> None:
    """It must be this call's verdict, and show the work of each check."""
    is_guest = number % 10 == 0
    found = (data["params"]["amount"], blocked, "seen" in data, "routed" in data)
    if found != (number, is_guest, True, not is_guest):
        raise WrongVerdictError(f"Call {number} came back with blocked={blocked} and {data!s:.200}")


def one_caller(ask: Callable[[int], object], seconds: float) -> list[float]:
    """The time of each `ask(number)`, which sends that call and checks its verdict."""
    numbers = itertools.count(1)
    time_calls(ask, numbers, seconds * WARM_UP)
    return time_calls(ask, numbers, seconds)


def time_calls(ask: Callable[[int], object], numbers: itertools.count, seconds: float) -> list[float]:
    times, until = [], perf_counter() + seconds
    while (start := perf_counter()) < until or not times:
        ask(next(numbers))
        times.append(perf_counter() - start)
    return times


async def one_async_caller(ask: Callable[[int], Awaitable], seconds: float) -> list[float]:
    await _callers(ask, 1, seconds * WARM_UP)
    return await _callers(ask, 1, seconds)


async def many_callers(ask: Callable[[int], Awaitable], seconds: float, callers: int = CALLERS) -> float:
    """Verdicts a second, when each caller sends its next call as soon as it has its verdict."""
    await _callers(ask, callers, seconds * WARM_UP)
    start = perf_counter()
    return len(await _callers(ask, callers, seconds)) / (perf_counter() - start)


async def _callers(ask: Callable[[int], Awaitable], count: int, seconds: float) -> list[float]:
    numbers, times, until = itertools.count(1), [], perf_counter() + seconds

    async def caller() -> None:
        while (start := perf_counter()) < until or not times:
            await ask(next(numbers))
            times.append(perf_counter() - start)

    await asyncio.gather(*(caller() for _ in range(count)))
    return times
