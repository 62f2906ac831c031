"""What a session has said and read, kept in Redis as keyed digests."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from hashlib import blake2s
from typing import Any, NamedTuple

import msgpack

from hookbus.bus.connection import as_dict
from hookbus.chain.event import Event
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.state_script import lua

_DIGEST_BYTES = 8
_ORDER_DIGITS = 10  # as provenance.lua writes them
_SESSIONS_MET = 50_000
_MOST_CACHED, _LONGEST_CACHED = 32_768, 64


class SessionEntry(NamedTuple):
    """One event. Each of its sets of keys is stored as digests, in no order."""

    said: bytes = b""  # by the user, or approved by a person
    arguments: bytes = b""  # what the agent gave to a tool
    fields: bytes = b""
    free_text: bytes = b""
    chat: bytes = b""  # the name of the chat that this result is from
    site: bytes = b""  # the page that it is from, if that shows one e-mail address
    tool: str = ""
    event_id: str = ""


class Session(NamedTuple):
    entries: list[SessionEntry]
    gap: str  # why entries are missing: "full", "lost" or ""


class _Digests(dict[bytes, bytes]):
    """Most words have been met before, and looking one up takes a tenth of the time of hashing it."""

    def __init__(self, secret: bytes) -> None:
        self._keyed = blake2s(key=secret, digest_size=_DIGEST_BYTES)
        self._keyed.update(b"\0")  # the secret's block is then compressed once, and not for each copy

    def __missing__(self, key: bytes) -> bytes:
        hashing = self._keyed.copy()
        hashing.update(key)
        digest = hashing.digest()
        if len(self) >= _MOST_CACHED:
            self.clear()
        if len(key) <= _LONGEST_CACHED:
            self[key] = digest
        return digest


class Memory:
    def __init__(self, context: Context, key: bytes, within: int, max_bytes: int) -> None:
        self._script = context.script(lua("provenance"))
        self._prefix = context.key("provenance:v1:")
        self._within, self._max_bytes = within, max_bytes
        self._digests = _Digests(key)
        self._key_id = self._digests[b""]
        self._met_at: OrderedDict[str, int] = OrderedDict()
        self._hook_met_at = 0

    def digest(self, key: bytes) -> int:
        """In the form that `digests_in` gives."""
        return digests_in(self._digests[key])[0]

    def packed(self, keys: Iterable[bytes]) -> bytes:
        return b"".join(map(self._digests.__getitem__, set(keys)))

    def add(self, group: str, event: Event, entry: SessionEntry, *, is_opening: bool = False) -> None:
        # A full session keeps some room for what people say and approve.
        room = self._max_bytes * 5 // 4 if entry.said else self._max_bytes
        name = blake2s(event.occurrence.encode(errors="replace"), digest_size=_DIGEST_BYTES).hexdigest()
        packed = msgpack.packb(entry, unicode_errors="replace")
        now, _ = self._run("add", group, event, "opening" * is_opening, name, packed, room)
        self._met_at.pop(group, None)
        self._met_at[group] = self._hook_met_at = now
        if len(self._met_at) > _SESSIONS_MET:
            self._met_at.popitem(last=False)

    def recall(self, group: str, event: Event) -> Session:
        _, gap, stored = self._run("recall", group, event)
        entries = sorted(entry for name, entry in as_dict(stored).items() if name.startswith(b"#"))
        return Session(
            [SessionEntry(*msgpack.unpackb(entry[_ORDER_DIGITS:])) for entry in entries], gap.decode()
        )

    def _run(self, action: str, group: str, event: Event, *arguments: str | bytes | int) -> Any:
        keys = (self._prefix + group, self._prefix + "hook")
        met_at = (self._met_at.get(group, 0), self._hook_met_at)
        return self._script(
            keys, action, self._within, self._key_id, *met_at, *arguments, source=event.source
        )


def digests_in(packed: bytes) -> memoryview:
    return memoryview(packed).cast("Q")
