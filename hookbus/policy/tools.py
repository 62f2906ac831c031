"""A policy's `tools`: gives tools a kind, so that hooks such as `shell` and `paths` can judge them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hookbus.adapters.tool_kinds import ToolKind
from hookbus.bus.policies import TOOLS_HANDLER
from hookbus.chain.event import Event
from hookbus.chain.handler import Handler
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.text.globs import compile_glob, is_glob

_BEFORE_EVERY_HOOK = -1e9


class GiveKind:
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
    matcher = compile_matcher(["before_tool_call", "after_tool_call"], {"data.tool": list(tools)})
    return Handler(TOOLS_HANDLER, matcher, GiveKind(tools), _BEFORE_EVERY_HOOK, on_error="block")
