"""Reads text files as people really save them."""

from __future__ import annotations

import codecs
import io
from pathlib import Path
from typing import BinaryIO

from hookbus.errors import ConfigError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def encoding_of(start: bytes) -> str:
    """The encoding that a file's first bytes show: by a byte-order mark, or by UTF-16's zero bytes."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if zeros := start[:512].count(0):
        return "utf-16-le" if start[1:512:2].count(0) * 2 > zeros else "utf-16-be"
    return "utf-8"


def decode_text(content: bytes, name: object) -> str:
    """A file's text with `\\n` line ends. An 8-bit legacy encoding is refused, since it would be a guess."""
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{name}:{line}: this is not UTF-8 or UTF-16. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path and its rights.") from None


def stream_text(stream: BinaryIO) -> io.TextIOWrapper:
    """For a file too large to hold. Undecodable bytes become lone surrogates, so each costs one line."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    return io.TextIOWrapper(buffered, encoding_of(buffered.peek(512)), errors="surrogateescape")
