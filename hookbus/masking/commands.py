"""Where a secret in a shell line ends and the next command, or the file of a redirection, begins.

A password may hold `;` or `>`, and a text does not say whether a shell will read it. So what follows the
operator decides.
"""

from __future__ import annotations

import re

_WORD = rb"[a-z][a-z_-]{1,30}+\d?"
_PATH = rb"(?:(?:\.\.?|~|\$\w++)/|/(?=[a-z]++/)|%b(?=[./][a-z]))[\w./-]{1,200}+" % _WORD
_ENDS = rb"(?=[\s;&|<>)`]|\Z)"
_OPERATOR = rb"[;|&<>]"

PLAINLY_NEXT = rb"(?:(?:;|&&|\|\|?)(?:[a-z]{2,12})?[ ]|%b{1,2}%b%b)" % (_OPERATOR, _PATH, _ENDS)
"""What hardly any password holds."""

_LIKELY_NEXT = re.compile(
    rb"%b|&&|\|\||(?:%b{1,3}+[ ]?|\$\(|`)(?:%b|%b)%b" % (PLAINLY_NEXT, _OPERATOR, _PATH, _WORD, _ENDS)
)
_SUBSTITUTION = re.compile(rb"(?:\$\(|`)(?:%b|%b)%b" % (_PATH, _WORD, _ENDS))
_COOKIE = re.compile(rb"; [\w.-]+=")


def end_for_a_reviewer(text: bytes, start: int, end: int) -> int:
    """A reviewer must see every command, even at the price of a password's last few letters."""
    quote = text[start - 1 : start]
    if quote == b"'":
        return end
    pattern = _SUBSTITUTION if quote == b'"' else _LIKELY_NEXT
    for found in pattern.finditer(text, start, end + 256):
        if found.start() < end and not _COOKIE.match(text, found.start()):
            return start + len(text[start : found.start()].rstrip())
    return end
