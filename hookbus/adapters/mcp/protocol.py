"""The parts of JSON-RPC and MCP that the proxy and its transports share."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, Protocol

from hookbus.errors import HookbusError

Message = dict[str, Any]

LARGEST_MESSAGE = 64 * 2**20
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603

# Since 2026-07-28 there is no handshake, and each request has these in its `_meta`.
VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


class McpServer(Protocol):
    """The way to the server that is guarded."""

    def send(self, message: Message) -> None: ...

    def receive(self) -> Iterator[bytes]:
        """Each message's JSON, until the server has ended."""

    def end(self) -> None:
        """Tells the server that nothing more will come."""

    def stop(self, *, is_leaving: bool) -> int:
        """Ends it, after a moment's grace if it is leaving by itself. Returns its exit status."""


def parse(text: bytes) -> Any:
    """The JSON, or None. Bytes that are no UTF-8 are read as replacement characters."""
    try:
        return json.loads(text.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":"), default=str).encode()


def failure(code: int, text: str) -> Message:
    return {"error": {"code": code, "message": text}}


def answer_to(request_id: object, answer: Message) -> Message:
    return answer | {"jsonrpc": "2.0", "id": request_id}


def too_large(peer: str) -> HookbusError:
    return HookbusError(f"The {peer} sent a message of over 64 MiB, which is the limit.")
