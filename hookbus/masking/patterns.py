"""Users' own patterns."""

from __future__ import annotations

from collections.abc import Iterator

import re2

from hookbus.masking.detector import Span
from hookbus.masking.effort import spend
from hookbus.masking.kinds import CUSTOM

# One search is linear, but a pattern such as `a(.*z)?` reads to the text's end for every short match.
# So after many matches in one text, the next is looked for nearby first.
_MANY = 100
_NEARBY = 1024


class OwnPattern:
    kind = CUSTOM

    def __init__(self, pattern: str) -> None:
        if not isinstance(pattern, str):
            raise ValueError(f"A pattern must be text, not {pattern!r}. Put it in quotes.")
        options = re2.Options()
        options.log_errors = False
        try:
            self._compiled = re2.compile(pattern.encode(errors="surrogatepass"), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            raise ValueError(
                f"The pattern {pattern!r} is not valid: {cause}. "
                "Patterns use RE2's syntax, which has no lookaround and no backreferences."
            ) from None
        if self._compiled.fullmatch(b""):
            raise ValueError(f"The pattern {pattern!r} matches empty text. Use + in place of * or ?.")

    def find(self, text: bytes) -> Iterator[Span]:
        position = count = 0
        while position < len(text):
            match = self._compiled.search(text, position, position + _NEARBY) if count > _MANY else None
            if match is None or match.end() > position + _NEARBY // 2:
                match = self._compiled.search(text, position)
            if match is None:
                return
            spend()
            yield match.span()
            position, count = max(match.end(), position + 1), count + 1
