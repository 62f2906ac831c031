"""A handler's Lua script, run on the bus's own connections, and the cap on the keys that it keeps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from hookbus.bus.bus import Bus
from hookbus.bus.errors import RefusalError
from hookbus.bus.keys import quoted
from hookbus.bus.scripts import Argument, InlineScript
from hookbus.chain.explain import explaining
from hookbus.errors import ConfigError, HandlerError

_HELD = "held:v1:keys"


def lua(name: str) -> str:
    """The text of one of the built-ins' scripts."""
    return (Path(__file__).parents[1] / "lua" / f"{name}.lua").read_text("utf-8")


# On one line, so that the line numbers in a script's errors stay true.
_PRELUDE = " ".join(line for line in map(str.strip, lua("prelude").splitlines()) if not line.startswith("--"))


class StateScript:
    """Made by `Context.script`. The script gets `now`, `explaining`, `expire` and `hold`: see prelude.lua."""

    def __init__(
        self, source: str, bus: Bus, hook: str, key_prefix: str, clock: Callable[[], float] | None
    ) -> None:
        if source.startswith("#!"):
            raise ConfigError("A handler's script cannot start with '#!'. Remove that line.")
        self._script = InlineScript(f"{_PRELUDE} {source}")
        self._bus, self._hook, self._clock = bus, hook, clock
        self._scope, self._held = bus.keys.state(hook), key_prefix + _HELD

    def __call__(self, keys: Sequence[str], *arguments: Argument, source: str | None = None) -> Any:
        """The script's reply. Under `explain` the server itself refuses every write.

        Keys that the script gives to `hold` count against the share of `source`, which is the event's.
        """
        if isinstance(keys, str):
            keys = (keys,)
        read_only, cap = explaining.get(), self._bus.limits.state_keys
        given_time = round(self._clock() * 1e6) if self._clock else ""
        arguments = (*arguments, self._held, cap, quoted(source), given_time, "1" if read_only else "")
        try:
            return self._bus.run(
                self._script, self._scope, *arguments, keys=keys, read_only=read_only, decides=not read_only
            )
        except RefusalError as error:
            if error.code != "KEYCAP":
                raise
        raise HandlerError(
            f"Hook {self._hook!r} keeps state for up to {cap:,} values, and this source has used its share. "
            "Wait for some to lapse, or raise state_keys with `hookbus limits`."
        )


class HeldKeys(NamedTuple):
    """How much of the limit `state_keys` one hook uses, and the source that holds over half of it."""

    held: int
    noisy_source: str | None


def held_keys(bus: Bus, hook: str) -> HeldKeys:
    scope = bus.keys.state(hook)
    key = f"{scope.prefix}live:{_HELD}"
    held = bus.call(scope, "ZCOUNT", key, round(bus.now() * 1e6), "+inf")
    source = bus.call(scope, "GET", f"{key}:most") if held * 2 > bus.limits.state_keys else None
    return HeldKeys(held, unquote(source) if source else None)
