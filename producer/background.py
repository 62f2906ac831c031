"""Lets plain code use the parts of a producer that are written once, as async code."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any, TypeVar

Value = TypeVar("Value")


def in_background(work: Coroutine[Any, Any, Value]) -> Value:
    from asyncio import run_coroutine_threadsafe  # slow to import, and many programs never get here

    from hookbus.chain.awaiting import background_loop

    return run_coroutine_threadsafe(work, background_loop("hookbus-producer")).result()
