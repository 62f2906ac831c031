"""Makes handlers out of hooks, and closes each once no event can reach it any more."""

from __future__ import annotations

import functools
import gc
import json
import logging
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hookbus.chain.handler import Handler
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.context import Context
from hookbus.policy.uses import Use
from hookbus.text.durations import parse_duration

if TYPE_CHECKING:
    from hookbus.bus.bus import Bus

log = logging.getLogger("hookbus")

_BUILT_BETWEEN_COLLECTIONS = 16
_CLOSING_SECONDS = 5


@dataclass
class _Instance:
    name: str
    func: Any
    # A running event holds its Handlers, so an empty set means that none can call `func` again.
    handlers: weakref.WeakSet[Handler] = field(default_factory=weakref.WeakSet)

    def close(self) -> None:
        try:
            if hasattr(self.func, "close") and hasattr(closing := self.func.close(), "__await__"):
                from hookbus.chain.awaiting import wait_for  # asyncio is slow to import

                wait_for(closing, _CLOSING_SECONDS)
        except Exception:
            log.warning("Hook %r failed to close", self.name, exc_info=True, extra={"handler": self.name})


class Builder:
    """Builds handlers for one bus. A class is built once, and serves on while its hook stays the same.

    With a `clock` (epoch seconds), state follows that clock and not the server's.
    """

    def __init__(
        self, bus: Bus | None = None, *, clock: Callable[[], float] | None = None, dry_run: bool = False
    ) -> None:
        self.bus, self.clock, self.dry_run = bus, clock, dry_run
        self._instances: dict[object, _Instance] = {}
        self._built_since_collecting = 0

    def handler(
        self,
        hook: Mapping[str, Any],
        use: Use,
        matcher: BaseMatcher,
        *,
        folder: Path | None = None,
        keep: tuple[str, ...] = (),
        patterns: tuple[str, ...] = (),
        file_digest: str | None = None,
    ) -> Handler:
        """The handler of one hook. Whatever the constructor of its class raises is passed on."""
        options, mode = hook.get("with") or {}, hook.get("mode", "enforce")
        instance = None
        if isinstance(use.target, type):
            identity = (json.dumps(hook), folder, keep, patterns, file_digest)
            if (instance := self._instances.get(identity)) is None:
                context = Context(
                    hook["name"],
                    bus=self.bus,
                    shadow=mode == "shadow",
                    review=mode == "review",
                    matcher=matcher,
                    dry_run=self.dry_run,
                    clock=self.clock,
                    folder=folder,
                    keep=keep,
                    patterns=patterns,
                )
                instance = self._instances[identity] = _Instance(context.name, use.target(context, **options))
                self._built_since_collecting += 1
            func = instance.func
            if not callable(func):
                raise ConfigError(f"{use.name} needs a method __call__(self, event).")
        else:
            func = functools.partial(use.target, **options) if options else use.target
        handler = Handler(
            hook["name"],
            matcher,
            func,
            hook.get("priority", 0),
            on_error=hook.get("on_error") or use.usual_on_error,
            timeout=parse_duration(hook["timeout"]) if "timeout" in hook else None,
            mode=mode,
        )
        if instance:
            instance.handlers.add(handler)
        return handler

    def close_unused(self) -> None:
        if self._built_since_collecting >= _BUILT_BETWEEN_COLLECTIONS:
            self._built_since_collecting = 0
            gc.collect()  # an event that failed lies in a cycle with its traceback, and holds its handlers
        for identity, instance in list(self._instances.items()):
            if not instance.handlers:
                del self._instances[identity]
                instance.close()

    def close(self) -> None:
        while self._instances:
            self._instances.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
