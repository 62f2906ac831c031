"""A server's tools: their definitions as it lists them, and as a person last accepted them."""

from __future__ import annotations

import difflib
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import hookbus
from hookbus.adapters.mcp.protocol import CAPABILITIES, METHOD_NOT_FOUND, VERSION, McpServer, Message, parse
from hookbus.adapters.schemas import Schema
from hookbus.bus.versions import refuse_newer
from hookbus.chain.event import new_id
from hookbus.chain.matchers import look_up
from hookbus.errors import ConfigError, HookbusError
from hookbus.text.files import read_text

Definitions = dict[str, Message]
"""By the tool's name."""
ListPage = Callable[[Message], Message]
"""Sends `tools/list` with these params, and returns the answer."""

PINS_VERSION = 1
_PINNED = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
_MOST_PAGES = 1000
_REMEDY = "A person must look at it, by running this `hookbus mcp` command with --accept."


class Catalog:
    """With `pins`, a tool that differs from that file cannot be called, and its new text reaches no model."""

    def __init__(self, pins: Path | None = None) -> None:
        self._pins, self._tools = pins, Definitions()
        self._listing = threading.Lock()
        if pins:
            read_pins(pins)  # so that a mistake shows at the start

    def schema(self, name: str) -> Schema | None:
        schema = self._tools.get(name, {}).get("inputSchema")
        return schema if isinstance(schema, dict) else None

    def forget(self) -> None:
        self._tools = {}

    def check(self, name: str, list_page: ListPage) -> Schema | None:
        """The schema of a tool that is about to be called. Raises if it must not be."""
        with self._listing:
            if self._pins or name not in self._tools:  # a server need not announce a change
                self._tools = _list_tools(list_page)
            tool, schema = self._tools.get(name), self.schema(name)
        if self._pins and (problem := _problem(tool, read_pins(self._pins).get(name))):
            raise HookbusError(f"This tool {problem}. {_REMEDY}")
        return schema

    def offered(self, listed: object) -> Any:
        """What the client may see of a page of tools. One that has changed is shown as it was accepted."""
        tools = _by_name(listed)
        self._tools = self._tools | tools
        if not self._pins:
            return listed
        accepted = read_pins(self._pins)
        problems = {name: _problem(tool, accepted.get(name)) for name, tool in tools.items()}
        for name in filter(problems.get, tools):
            print(f"The tool {name!a} {problems[name]}. {_REMEDY}", file=sys.stderr, flush=True)
        return [accepted[name] if problems[name] else tools[name] for name in tools if name in accepted]


def _list_tools(list_page: ListPage) -> Definitions:
    tools, params = Definitions(), Message()
    for _ in range(_MOST_PAGES):
        answer = list_page(params)
        if (error := answer.get("error")) and look_up(error, "code") != METHOD_NOT_FOUND:
            raise HookbusError(f"The server did not list its tools: {look_up(error, 'message')}")
        tools |= _by_name(look_up(answer, "result.tools"))
        if not (cursor := look_up(answer, "result.nextCursor")):
            return tools
        params = {"cursor": cursor}
    raise HookbusError(f"The server's list of tools has over {_MOST_PAGES} pages, which is the limit.")


def list_as_client(server: McpServer) -> Definitions:
    """For `--accept`, where there is no other client to do the handshake."""
    received = map(parse, server.receive())

    def ask(method: str, params: Message) -> Message:
        server.send({"jsonrpc": "2.0", "id": (request_id := new_id()), "method": method, "params": params})
        if answer := next((each for each in received if look_up(each, "id") == request_id), None):
            return dict(answer)
        raise HookbusError("The server ended before it listed its tools.")

    about = {"name": "hookbus", "version": hookbus.__version__}
    handshake = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about}
    if "result" in ask("initialize", handshake):
        server.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return _list_tools(lambda page: ask("tools/list", page))
    envelope = {"_meta": {VERSION: "2026-07-28", CAPABILITIES: {}}}
    return _list_tools(lambda page: ask("tools/list", page | envelope))


def read_pins(path: Path) -> Definitions:
    """Read anew for each use, so that an acceptance needs no restart."""
    if not path.exists():
        raise ConfigError(f"There is no {path}. Run this command with --accept to make it.")
    try:
        stored = json.loads(read_text(path))
        version, tools = int(stored["version"]), stored["tools"]
        if len(definitions := _by_name(tools)) != len(tools):
            raise ValueError
    except json.JSONDecodeError as error:  # as after a merge, where starting afresh would accept anything
        raise ConfigError(
            f"{path}:{error.lineno}: this is not JSON ({error.msg}). Mend it, or remove the file and run "
            "this command with --accept."
        ) from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ConfigError(
            f"{path} is not a file of accepted tools. Remove it, and run this command with --accept."
        ) from None
    refuse_newer(str(path), version, PINS_VERSION)
    return definitions


def write_pins(path: Path, tools: Definitions) -> None:
    stored = {"version": PINS_VERSION, "tools": [_pinned(tools[name]) for name in sorted(tools)]}
    draft = path.with_name(f".{path.name}.{os.getpid()}")  # a running proxy must never read half a file
    try:
        draft.write_text(json.dumps(stored, indent=2) + "\n", "utf-8")
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def differences(accepted: Definitions, listed: Definitions) -> Iterator[str]:
    """Lines for a person to read, in which every invisible character is spelled out."""
    for name in sorted(accepted.keys() | listed.keys()):
        old, new = (_lines(tools.get(name)) for tools in (accepted, listed))
        if old != new:
            yield f"{name!a} {'is new' if not old else 'has changed' if new else 'is gone'}:"
            for line in list(difflib.unified_diff(old, new, lineterm=""))[2:] if new else ():
                yield "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def _lines(tool: Message | None) -> list[str]:
    return json.dumps(_pinned(tool), indent=2, sort_keys=True, ensure_ascii=False).split("\n") if tool else []


def _problem(tool: Message | None, accepted: Message | None) -> str | None:
    if accepted is None:
        return "has not been accepted"
    if tool is None:
        return "is no longer listed by the server"
    return "has changed since it was accepted" if _lines(tool) != _lines(accepted) else None


def _pinned(tool: Message) -> Message:
    return {key: tool[key] for key in _PINNED if tool.get(key) is not None}


def _by_name(tools: object) -> Definitions:
    listed = tools if isinstance(tools, list) else []
    return {tool["name"]: tool for tool in listed if isinstance(look_up(tool, "name"), str)}
