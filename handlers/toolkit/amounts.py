"""Costs, limits and waits: as exact numbers for scripts, and in words for reasons.

Scripts get an amount as whole units and trillionths, which Lua can hold.
"""

from __future__ import annotations

import decimal
from decimal import Decimal
from math import ceil
from typing import Any

from hookbus.errors import HandlerError
from hookbus.handlers.toolkit.options import OptionError

TRILLION = 10**12
_LARGEST = 10**15
_EXACTLY = decimal.Context(prec=40)  # our own, as a program may have changed the default


def amount_option(option: str, value: Any, *place: str) -> int:
    """In trillionths. A value that is only a part of an option gives its `place`."""
    if mistake := _not_an_amount(value):
        raise OptionError(
            f"{option} is {mistake}. Give a number from 0 to {_LARGEST:.0e}.", *place or [option]
        )
    return _trillionths(value)


def cost_in(field: object, value: Any) -> int:
    """In trillionths. `field` is where the event has the value."""
    if mistake := _not_an_amount(value):
        raise HandlerError(
            f"{field} is {mistake}. It is this event's cost, so it must be a number, 0 or more."
        )
    return _trillionths(value)


def _not_an_amount(value: object) -> str | None:
    """What is wrong with it. The value itself is left out, as it could be anything."""
    if value is None:
        return "missing"
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        return "text" if isinstance(value, str) else f"a {type(value).__name__}"
    if value.is_nan() if isinstance(value, Decimal) else value != value:
        return "NaN"
    if value < 0:
        return "negative"
    return "too large" if value > _LARGEST else None


def _trillionths(number: float | Decimal) -> int:
    """Goes by the number as written, so 0.1 is exactly one tenth. Nothing above 0 rounds down to 0."""
    if isinstance(number, int):
        return number * TRILLION
    trillionths: int = round(_EXACTLY.multiply(Decimal(str(number)), TRILLION))
    return trillionths or int(number > 0)


def as_written(duration: str | float) -> str:
    """An option's duration in the policy's own words, which rounding would misstate."""
    text = str(duration).strip()
    return text if text[-1].isalpha() else f"{text}s"


def try_again_in(seconds: float) -> str:
    """Rounded up, because a model that does as it is told must not come too early."""
    unit, length = ("s", 1) if seconds <= 120 else ("m", 60) if seconds <= 7200 else ("h", 3600)
    return f"Try again in {ceil(seconds / length)}{unit}."
