"""Counts, tokens and money, for people."""

from __future__ import annotations


def counted(count: int, noun: str) -> str:
    """`1 event`, `1,200 events`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_amount(amount: float, unit: str = "") -> str:
    """One model call can cost far less than a cent, so small amounts keep more digits."""
    digits = 0 if unit or amount % 1 == 0 else 2 if amount >= 0.1 else 6
    return f"{amount:,.{digits}f} {unit}".rstrip()
