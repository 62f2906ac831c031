"""Tags such as `[email:3f9a1c20]`: equal for equal values, and useless without the key."""

from __future__ import annotations

import hashlib
import re

from hookbus.masking.kinds import CUSTOM, PERSONAL, SECRETS

TAG = re.compile(rf"\[(?:{'|'.join((*SECRETS, *PERSONAL, CUSTOM))}):[0-9a-f]{{8}}\]".encode())
_TAG_IN_TEXT = re.compile(TAG.pattern.decode())
_LAYOUT = re.compile(rb"[^0-9A-Za-z]")


class Tagger:
    def __init__(self, key: bytes) -> None:
        self._keyed = hashlib.blake2s(key=hashlib.sha256(key).digest(), digest_size=4)

    def __call__(self, kind: str, found: bytes) -> bytes:
        digest = self._keyed.copy()
        digest.update(_one_spelling(kind, found))
        return f"[{kind}:{digest.hexdigest()}]".encode()


def _one_spelling(kind: str, found: bytes) -> bytes:
    """A card is the same card with or without its spaces, and an address in either case."""
    if kind == "email":
        return found.lower().replace(b"%40", b"@")
    return _LAYOUT.sub(b"", found).lower() if kind in PERSONAL else found


def tags_in(masked: str) -> dict[str, str]:
    """The tags in a masked text, each with its kind."""
    return {tag: tag[1:].partition(":")[0] for tag in _TAG_IN_TEXT.findall(masked)}


def kinds_in(masked: str) -> list[str]:
    """Each once."""
    return list(dict.fromkeys(tags_in(masked).values()))
