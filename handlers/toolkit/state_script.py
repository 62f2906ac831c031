"""A handler's Lua script, run on the bus's own quick links."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from hashlib import sha1
from pathlib import Path
from typing import Any
from weakref import WeakSet

from hookbus.bus.bus import Bus
from hookbus.bus.keys import Scope
from hookbus.bus.link import Link
from hookbus.bus.scripts import Argument, Command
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
        self._source = f"{_PRELUDE} {source}".encode()
        self._digest = sha1(self._source, usedforsecurity=False).hexdigest()
        self._bus, self._scope, self._clock = bus, scope, clock
        self._sent_on: WeakSet[Link] = WeakSet()

    def __call__(self, keys: Sequence[str], *arguments: Argument) -> Any:
        """The script's reply. Under `explain` the server itself refuses every write."""
        if isinstance(keys, str):
            keys = (keys,)
        read_only = explaining.get()
        given_time = round(self._clock() * 1e6) if self._clock else ""
        rest = (len(keys), *keys, *arguments, given_time, "1" if read_only else "")

        def command_for(link: Link) -> Command:
            if link in self._sent_on:
                return ("EVALSHA_RO" if read_only else "EVALSHA", self._digest, *rest)
            self._sent_on.add(link)
            return ("EVAL_RO" if read_only else "EVAL", self._source, *rest)

        return self._bus.exchange(self._scope, command_for, None, decides=not read_only)
