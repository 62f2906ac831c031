"""Keeps out of an event the bulk in a tool's output that is no text for the model to read.

A screenshot would pass the gateway's size limit, and a handler that masked inside its base64 would break it.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=\r\n"
_MEDIA_KEYS = ("mimeType", "mime_type", "media_type", "type")


class Attachments:
    def __init__(self) -> None:
        self._taken: dict[str, str | bytes] = {}

    def take_out(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.take_out(item) for item in value]
        if isinstance(value, dict):
            return {
                key: self._mark(v) if _is_bulk(key, value) else self.take_out(v) for key, v in value.items()
            }
        return value

    def put_back(self, value: Any) -> Any:
        if not self._taken:
            return value
        if isinstance(value, list):
            return [self.put_back(item) for item in value]
        if isinstance(value, dict):
            return {key: self.put_back(item) for key, item in value.items()}
        return self._taken.get(value, value) if isinstance(value, str) else value

    def _mark(self, bulk: str | bytes) -> str:
        mark = f"[attachment {len(self._taken) + 1}: {len(bulk)} characters]"
        self._taken[mark] = bulk
        return mark


def _is_bulk(key: str, holder: dict[str, Any]) -> bool:
    if not isinstance(value := holder[key], (str, bytes)):
        return False
    if key == "originalFile":  # Claude Code adds the whole file to the outcome of an edit
        return "structuredPatch" in holder
    if key in ("base64", "data", "blob", "file_data"):
        media = " ".join(str(holder.get(name)) for name in _MEDIA_KEYS)
        is_media = (
            any(kind in media for kind in ("image", "audio", "video", "/pdf")) or "originalSize" in holder
        )
        is_bulk = is_media or key == "file_data" or (key == "blob" and "uri" in holder)
    else:
        is_bulk = key in ("url", "image_url") and value[:11] == "data:image/"
    return is_bulk and (isinstance(value, bytes) or _is_base64(value))


def _is_base64(text: str) -> bool:
    """Words that only claim to be an image must still be judged."""
    encoded = text.partition(";base64,")[2] if text.startswith("data:") else text
    return bool(encoded) and encoded.isascii() and not encoded.encode().translate(None, _BASE64)
