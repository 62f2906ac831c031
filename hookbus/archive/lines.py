"""One line of the archive: JSON that ends with the hash of all that stands before it."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from typing import Any

from hookbus.errors import ConfigError
from hookbus.text.printable import to_json

VERSION = 1
NO_HASH = "0" * 64  # what the first line of all has for `prev`
OPENING = b'{"v": 1, "seq": 1, "kind": "start", '

Line = dict[str, Any]

_RESULT = b'{"v": %d, "seq": %d, "kind": "result", %s, %s, "prev": "%s"'
_SEAL = b', "hash": "%s"}\n'
_SEAL_BYTES = len(_SEAL % NO_HASH.encode())
_ON_EVERY_LINE = {"v": int, "seq": int, "kind": str, "at": str, "prev": str}


def seal(fields: Line, seq: int, prev: str) -> tuple[bytes, Line]:
    """The line as bytes, and its fields. Those of a result come as JSON already, under `record`."""
    line = {"v": VERSION, "seq": seq, **fields, "prev": prev}
    if record := fields.get("record"):
        place = f'"at": "{fields["at"]}", "stream": "{fields["stream"]}", "entry": "{fields["entry"]}"'
        body = _RESULT % (VERSION, seq, place.encode(), record[1:-1], prev.encode())
    else:
        body = to_json(line).encode()[:-1]
    line["hash"] = digest = sha256(body).hexdigest()
    return body + _SEAL % digest.encode(), line


def unseal(raw: bytes) -> Line | None:
    """None if the line is not as it was written."""
    if raw[-_SEAL_BYTES:] != _SEAL % sha256(raw[:-_SEAL_BYTES]).hexdigest().encode():
        return None
    try:
        line: Line = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    if type(version := line.get("v")) is int and version > VERSION:
        raise ConfigError(f"The archive has lines of format {version}. Upgrade hookbus to read it.")
    return line if all(type(line.get(key)) is kind for key, kind in _ON_EVERY_LINE.items()) else None


@lru_cache(1)  # entries come many to a millisecond
def time_text(seconds: float) -> str:
    """Sorts as text, and starts with the day."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def describe_gap(line: Line) -> str:
    stream, count = line["stream"], line["lost"]
    what = "admin acts" if stream == "acts" else f"results (shard {stream.partition('/')[2]})"
    if count is None:
        return f"Redis lost its stream of {what}, or the end of it, before {line['at']}. Some may be missing."
    period = f"between {line['since']} and {line['at']}" if line["since"] else f"before {line['at']}"
    return f"{count:,} {what} from {period} were trimmed before they were archived."
