"""One spelling for text that a recipient would read alike: without case, width, escapes or invisibles."""

from __future__ import annotations

import codecs
import html
import re
import unicodedata
from functools import lru_cache
from itertools import pairwise
from string import punctuation
from urllib.parse import unquote

from hookbus.handlers.domains import ascii_name
from hookbus.handlers.words import UNSPACED
from hookbus.text.invisible import is_all_seen

# Each starts with one fixed character, for which the search is far quicker than for a choice.
_ESCAPES = {
    "\\": re.compile(r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})"),
    "&": re.compile(r"&#?\w{2,8};"),
    "%": re.compile(r"%[0-9a-fA-F]{2}(?>%[0-9a-fA-F]{2})*+"),
}
_UNSPACED = re.compile(f"[{UNSPACED}]")
_UNSPACED_HOST = re.compile(rf"://(?:[a-z.-]*+[{UNSPACED}][\w-]*+)(?=\.)")
# Unicode's tag characters are a copy of ASCII that people cannot see and models can read.
_TAG_CHARACTERS = re.compile("[\U000e0020-\U000e007e]+")
_NOT_IN_WORDS = (punctuation.replace("_", "") + "".join(map(chr, range(32)))).encode()
_WORD_BREAKS = bytes.maketrans(_NOT_IN_WORDS, b" " * len(_NOT_IN_WORDS))


def unescaped(text: str) -> str:
    """With the escapes of URLs, JSON and HTML decoded. None of them becomes a line end."""
    if "\\" in text:
        text = text.replace("\\n", " ").replace("\\r", " ").replace("\\t", " ").replace("\\/", "/")
    for start, escape in _ESCAPES.items():
        if start in text:
            text = escape.sub(_decoded, text)
    return text


def _decoded(escape: re.Match[str]) -> str:
    written = escape[0]
    text = chr(int(written[2:], 16)) if written[0] == "\\" else html.unescape(unquote(written))
    return text.replace("\n", " ")


def folded(text: str) -> bytes:
    """In small letters. Beyond ASCII, only letters, digits and accents remain."""
    if not text.isascii() and "://" in text:
        text = _UNSPACED_HOST.sub(_in_punycode, text)
    return text.encode("ascii", "hookbus.fold").lower()


def _fold_run(error: UnicodeError) -> tuple[bytes, int]:
    """As an encoder's error handler, it is called only for what is not ASCII."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_folded_character, error.object[error.start : error.end])).encode(), error.end


codecs.register_error("hookbus.fold", _fold_run)


def _in_punycode(host: re.Match[str]) -> str:
    """Each Chinese or Japanese character is about to become a word, which would take a host apart."""
    try:
        return "://" + ascii_name(host[0][3:])
    except UnicodeError:
        return host[0]


@lru_cache(maxsize=16_384)
def _folded_character(character: str) -> str:
    if not is_all_seen(character):
        return " " if character.isspace() else ""
    if _UNSPACED.match(character):
        return f" {character} "
    if (plain := unicodedata.normalize("NFKD", character).casefold()).isascii():
        return plain
    category = unicodedata.category(character)
    if category[0] in "LMN":
        return plain
    return "-" if category == "Pd" else "." if character in "。｡" else " "


def smuggled(text: str) -> str:
    """What the text says in tag characters."""
    if text.isascii() or b"\xf3\xa0" not in text.encode(errors="ignore"):
        return ""
    runs = _TAG_CHARACTERS.findall(text)
    return " ".join("".join(chr(ord(character) & 0x7F) for character in run) for run in runs)


def words_in(text: bytes) -> list[bytes]:
    return text.translate(_WORD_BREAKS).split()


def pairs_of(words: list[bytes]) -> list[bytes]:
    """Each word with the next. A text that has all of a phrase's words and pairs says that phrase."""
    return list(map(b" ".join, pairwise(words)))
