"""Finds what a hook's `use` names: a built-in, one that a package adds, or users' own code."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple

from hookbus.chain.handler import OnError
from hookbus.errors import ConfigError
from hookbus.handlers import BUILT_INS
from hookbus.policy.imports import described_with_place, import_named
from hookbus.policy.problems import suggest

ENTRY_POINTS = "hookbus.handlers"


class Use(NamedTuple):
    name: str
    target: Callable[..., Any]

    @property
    def is_built_in(self) -> bool:
        return ":" not in self.name

    @property
    def usual_on_error(self) -> OnError:
        """A built-in that can stop an event takes a `reason`, and blocks when it cannot decide."""
        can_stop = self.is_built_in and "reason" in inspect.signature(self.target).parameters
        return "block" if can_stop else "raise"

    def arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A built-in takes an option such as `except`, which Python keeps for itself, as `except_`."""
        return {name + "_" * (self.is_built_in and iskeyword(name)): value for name, value in options.items()}

    def may_need_redis(self, options: Mapping[str, Any]) -> bool:
        if self.name == "domains":
            return options.get("after") is not None
        is_unknown_class = isinstance(self.target, type) and self.name not in BUILT_INS
        return bool(getattr(self.target, "needs_redis", is_unknown_class))


def find_use(name: str, folder: Path) -> Use:
    if name in BUILT_INS:  # before entry points: installing a package must not change what `shell` means
        return Use(name, pkgutil.resolve_name(BUILT_INS[name]))
    target = import_named(name, folder)[0] if ":" in name else _from_a_package(name)
    if not callable(target):
        raise ConfigError(f"{name} is of type {type(target).__name__}. It must be a function or a class.")
    try:
        inspect.signature(target).bind_partial(None)
    except TypeError:
        first = "context" if isinstance(target, type) else "event"
        raise ConfigError(f"{name} must take the {first} as its first argument.") from None
    except ValueError:
        pass  # written in C, with no signature to check
    return Use(name, target)


def package_names() -> set[str]:
    return entry_points(group=ENTRY_POINTS).names


def _from_a_package(name: str) -> Any:
    added = entry_points(group=ENTRY_POINTS)
    offers = {point.value: point for point in added.select(name=name)}
    if not offers:
        fix = suggest(name, [*BUILT_INS, *sorted(added.names)])
        raise ConfigError(f"There is no built-in {name!r}. {fix} For your own code, write module:name.")
    if len(offers) > 1:
        raise ConfigError(f"Several packages add {name!r}. Write {' or '.join(sorted(offers))} instead.")
    [point] = offers.values()
    try:
        return point.load()
    except Exception as error:
        raise ConfigError(
            f"Loading {name!r} from {point.value} failed: {described_with_place(error)}"
        ) from error
