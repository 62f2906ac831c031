"""A handler's Lua script, run on the bus's own connections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hookbus.bus.bus import Bus
from hookbus.bus.keys import Scope
from hookbus.bus.scripts import Argument, InlineScript
from hookbus.chain.explain import explaining
from hookbus.errors import ConfigError


def lua(name: str) -> str:
    """The text of one of the built-ins' scripts."""
    return (Path(__file__).parents[1] / "lua" / f"{name}.lua").read_text("utf-8")


# On one line, so that the line numbers in a script's errors stay true.
_PRELUDE = " ".join(line.strip() for line in lua("prelude").splitlines() if not line.startswith("--"))


class StateScript:
    """Made by `Context.script`. The script is given `now`, `explaining` and `expire`: see prelude.lua."""

    def __init__(self, source: str, bus: Bus, scope: Scope, clock: Callable[[], float] | None) -> None:
        if source.startswith("#!"):
            raise ConfigError("A handler's script cannot start with '#!'. Remove that line.")
        self._script = InlineScript(f"{_PRELUDE} {source}")
        self._bus, self._scope, self._clock = bus, scope, clock

    def __call__(self, keys: Sequence[str], *arguments: Argument) -> Any:
        """The script's reply. Under `explain` the server itself refuses every write."""
        if isinstance(keys, str):
            keys = (keys,)
        read_only = explaining.get()
        given_time = round(self._clock() * 1e6) if self._clock else ""
        arguments = (*arguments, given_time, "1" if read_only else "")
        return self._bus.run(
            self._script, self._scope, *arguments, keys=keys, read_only=read_only, decides=not read_only
        )
