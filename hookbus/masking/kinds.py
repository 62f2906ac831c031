"""The kinds of thing that are masked, as a policy names them, and the tags that stand in for them.

A tag such as `[email:3f9a1c20]` is equal for equal values, and useless without the key.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from difflib import get_close_matches

SECRETS = ("api_key", "private_key", "jwt", "password", "secret")
PERSONAL = ("card", "iban", "email", "phone", "ssn", "cn_id")
CUSTOM = "custom"  # what a user's own pattern found

GROUPS = {"secrets": SECRETS, "personal": PERSONAL, "all": SECRETS + PERSONAL}

TAG = re.compile(rf"\[(?:{'|'.join((*SECRETS, *PERSONAL, CUSTOM))}):[0-9a-f]{{8}}\]".encode())
_TAG_IN_TEXT = re.compile(TAG.pattern.decode())
_LAYOUT = re.compile(rb"[^0-9A-Za-z]")


def expand(names: Iterable[str] | None) -> frozenset[str]:
    """The kinds that these names of kinds and of groups stand for. `None` is all of them."""
    kinds: set[str] = set()
    for name in ["all"] if names is None else names:
        if name not in (known := [*GROUPS["all"], *GROUPS]):
            nearest = get_close_matches(str(name).lower(), known, n=1)
            advice = f" Did you mean {nearest[0]!r}?" if nearest else ""
            raise ValueError(f"There is no kind {name!r}.{advice} The kinds are {', '.join(known)}.")
        kinds.update(GROUPS.get(name, [name]))
    return frozenset(kinds)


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
