"""Makes handlers out of hooks, and closes each once no event can reach it any more."""

from __future__ import annotations

import functools
import gc
import json
import logging
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hookbus.adapters.tool_kinds import ToolKind
from hookbus.bus.policies import TOOLS_HANDLER, RecordRules
from hookbus.chain.event import Event
from hookbus.chain.handler import Handler
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError
from hookbus.handlers.conditions.matching import compile_matcher, within
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.words import ReadFile
from hookbus.policy.uses import Use
from hookbus.text.durations import parse_duration
from hookbus.text.globs import compile_glob, is_glob

if TYPE_CHECKING:
    from hookbus.bus.bus import Bus

log = logging.getLogger("hookbus")

_BUILT_BETWEEN_COLLECTIONS = 16
_BEFORE_EVERY_HOOK = -1e9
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

    With a `clock` (epoch seconds), state follows that clock and not the server's. So do exceptions, unless
    they are given a `date` of their own.
    """

    def __init__(
        self,
        bus: Bus | None = None,
        *,
        clock: Callable[[], float] | None = None,
        date: Callable[[], float] | None = None,
        dry_run: bool = False,
    ) -> None:
        self.bus, self.clock, self.dry_run = bus, clock, dry_run
        self.date = date or clock or (bus.now if bus else time.time)
        self._instances: dict[object, _Instance] = {}
        self._built_since_collecting = 0

    def handler(
        self,
        hook: Mapping[str, Any],
        use: Use,
        *,
        records: RecordRules,
        folder: Path | None = None,
        scopes: Sequence[Mapping[str, Any]] = (),
        word_list: bytes | None = None,
    ) -> Handler:
        """The handler of one hook. Whatever the constructor of its class raises is passed on."""
        options, mode = use.arguments(hook.get("with") or {}), hook.get("mode", "enforce")
        conditions = compile_matcher(*map(hook.get, ("event", "match", "unless", "when")))
        matcher, instance = within(scopes, conditions), None
        if isinstance(use.target, type):
            identity = (json.dumps([hook, scopes]), folder, records, word_list)
            if (instance := self._instances.get(identity)) is None:
                context = Context(
                    hook["name"],
                    bus=self.bus,
                    shadow=mode == "shadow",
                    review=mode in ("review", "ask"),
                    matcher=matcher,
                    dry_run=self.dry_run,
                    clock=self.clock,
                    folder=folder,
                    keep=records.keep,
                    patterns=records.patterns,
                    drop=records.drop,
                )
                if word_list is not None and use.name == "words":
                    options["file"] = ReadFile(options["file"], word_list)
                func = use.target(context, **options)
                if scopes and isinstance(getattr(func, "watches", None), BaseMatcher):
                    func.watches = within(scopes, func.watches)  # or it could fail other teams' events
                instance = self._instances[identity] = _Instance(context.name, func)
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
            owner=hook.get("owner"),
            description=hook.get("description"),
            reviewers=hook.get("reviewers"),
            scoped=bool(scopes),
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


class _GiveKind:
    """A tool's own name wins over a glob, and an earlier glob over a later."""

    can_stop = False

    def __init__(self, tools: Mapping[str, Any]) -> None:
        self._kinds = [
            (compile_glob(name), ToolKind(name, tools[name])) for name in sorted(tools, key=is_glob)
        ]

    def __call__(self, event: Event) -> None:
        data, tool, params = event.data, str(event.get("tool")), event.get("params")
        if kind := next((kind for fits, kind in self._kinds if fits(tool)), None):
            if data.get("kind") == "mcp":
                data["mcp"] = True
            data.update(kind.fields(params if isinstance(params, dict) else {}))


def tools_handler(tools: Mapping[str, Any]) -> Handler:
    """A policy's `tools`: gives tools a kind, so that hooks such as `shell` and `paths` can judge them."""
    matcher = compile_matcher(["before_tool_call", "after_tool_call"], {"data.tool": list(tools)})
    return Handler(TOOLS_HANDLER, matcher, _GiveKind(tools), _BEFORE_EVERY_HOOK, on_error="block")
