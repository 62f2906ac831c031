"""Characters that draw nothing. A person who judges a call has to be shown them some other way."""

from __future__ import annotations

import re

# Letters, marks and symbols that are blank. `str.isprintable` knows the rest.
_has_blank = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
).search


def is_all_seen(text: str) -> bool:
    return text.isprintable() and not _has_blank(text)


def spelled_out(text: str) -> str:
    """With an escape in place of each character that would not be seen."""
    if is_all_seen(text):
        return text
    return "".join(each if is_all_seen(each) else each.encode("unicode_escape").decode() for each in text)
