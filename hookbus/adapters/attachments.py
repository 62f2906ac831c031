"""Keeps out of an event the bulk in a tool's output that is no text for the model to read.

A screenshot would pass the gateway's size limit, and a handler that masked inside its base64 would break it.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Attachments:
    def __init__(self) -> None:
        self._taken: dict[str, str] = {}

    def take_out(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.take_out(item) for item in value]
        if isinstance(value, dict):
            return {
                key: self._mark(v) if _is_bulk(key, value) else self.take_out(v) for key, v in value.items()
            }
        return value

    def put_back(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.put_back(item) for item in value]
        if isinstance(value, dict):
            return {key: self.put_back(item) for key, item in value.items()}
        return self._taken.get(value, value) if isinstance(value, str) else value

    def _mark(self, bulk: str) -> str:
        mark = f"[attachment {len(self._taken) + 1}: {len(bulk)} characters]"
        self._taken[mark] = bulk
        return mark


def _is_bulk(key: str, holder: dict[str, Any]) -> bool:
    if not isinstance(holder[key], str):
        return False
    if key == "originalFile":  # Claude Code adds the whole file to the outcome of an edit
        return "structuredPatch" in holder
    if key not in ("base64", "data", "blob"):
        return False
    media = " ".join(str(holder.get(name)) for name in ("mimeType", "media_type", "type"))
    return any(kind in media for kind in ("image/", "audio/", "/pdf")) or "originalSize" in holder
