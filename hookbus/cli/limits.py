"""`hookbus limits`: a bus's caps and retention."""

from __future__ import annotations

import dataclasses
import re
from difflib import get_close_matches

import click

from hookbus.bus.acts import local_actor, record_act
from hookbus.bus.bus import Bus
from hookbus.bus.limits import Limits, format_bytes
from hookbus.cli.options import bus_options, json_option
from hookbus.cli.output import print_json, print_table
from hookbus.errors import ConfigError
from hookbus.text.durations import format_duration, parse_duration

_LIMITS = {each.name: each for each in dataclasses.fields(Limits)}
_SIZES = {"": 1, "b": 1, "bytes": 1} | {
    prefix + unit: base**power
    for power, prefix in enumerate("kmgt", 1)
    for unit, base in (("b", 1000), ("ib", 1024))
}


@click.command()
@click.argument("changes", metavar="[NAME=VALUE]...", nargs=-1)
@bus_options
@json_option
def limits(changes: tuple[str, ...], url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show the bus's limits, or set some. They are kept on the bus, so they hold for all its clients.

    A VALUE is a count, a size such as 16MiB, a duration such as 30d, or `default`.

    \b
    Examples:
      hookbus limits
      hookbus limits event_bytes=16MiB results_age=30d
    """
    wanted = dict(map(_read_change, changes))
    Limits(**wanted)  # refuses a value out of range, with or without a bus
    with Bus(url, namespace) as bus:
        before = bus.limits
        if wanted:
            bus.set_limits(**wanted)
            was = {name: getattr(before, name) for name in wanted}
            record_act(bus, local_actor(), "limits set", before=was, after=wanted)
        values = {name: getattr(bus.limits, name) for name in wanted or _LIMITS}
    if as_json:
        for name, value in values.items():
            about = {key: _LIMITS[name].metadata[key] for key in ("unit", "meaning")}
            print_json({"name": name, "value": value, "default": getattr(Limits, name), **about})
        return
    rows = [
        (name, _shown(name, value), _shown(name, getattr(Limits, name)), _LIMITS[name].metadata["meaning"])
        for name, value in values.items()
    ]
    print_table(("limit", "value", "default", "meaning"), rows)


def _read_change(change: str) -> tuple[str, int]:
    name, equals, text = (part.strip() for part in change.partition("="))
    if not equals:
        raise ConfigError(f"Write a change as NAME=VALUE, such as event_bytes=16MiB, not {change!r}.")
    if (name := name.replace("-", "_")) not in _LIMITS:
        close = get_close_matches(name, _LIMITS, 1)
        hint = f"Did you mean {close[0]}?" if close else "`hookbus limits` lists them."
        raise ConfigError(f"There is no limit called {name!r}. {hint}")
    unit = _LIMITS[name].metadata["unit"]
    if text == "default":
        return name, getattr(Limits, name)
    if unit == "seconds":
        return name, round(parse_duration(text))
    found = re.fullmatch(r"(\d{1,3}(?:[,_]\d{3}){1,5}|\d{1,18})(\.\d+)? ?([a-z]*)", text.lower())
    if found and found[3] in _SIZES and (unit == "bytes" or not (found[2] or found[3])):
        return name, round(float(found[1].replace(",", "") + (found[2] or "")) * _SIZES[found[3]])
    example = "a size, such as 16MiB or 500MB" if unit == "bytes" else "a whole number"
    raise ConfigError(f"{name} is {example}, not {text!r}.")


def _shown(name: str, value: int) -> str:
    unit = _LIMITS[name].metadata["unit"]
    if unit == "bytes":
        return format_bytes(value)
    return format_duration(value) if unit == "seconds" else f"{value:,}"
