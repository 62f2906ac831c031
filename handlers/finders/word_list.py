"""Finds listed words and phrases in text, at a cost that does not grow with the list."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

# Scripts that are written without spaces. Each of their characters counts as a word, so that a listed
# word is found inside a sentence.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff"  # kana, bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Chinese characters
)
# Invisible, though Unicode does not class them as format characters: fillers and variation selectors.
_BLANKS = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\uffa0\ufe00-\ufe0f\U000e0000-\U000e0fff"
_JOINERS = "_\\-\u2010-\u2015"  # count as spaces, so `credit-card` is `credit card`
_ASCII_WORDS = re.compile(r"[a-z0-9]+|[^\s_-]")
_TRADE_MARKS = re.compile("[™℠]")  # would fold into letters, and join the word before


class _Rules(NamedTuple):
    invisible: re.Pattern[str]
    piled_marks: re.Pattern[str]
    words: re.Pattern[str]


@cache
def _rules() -> _Rules:
    """Built on first use, from this Python's Unicode tables. ASCII text never needs it."""
    categories = [(chr(code), unicodedata.category(chr(code))) for code in range(0x80, 0x1F000)]
    marks = _ranges(character for character, category in categories if category[0] == "M")
    formats = _ranges(character for character, category in categories if category == "Cf")
    mark = f"[{marks}\uff9e\uff9f]"
    letter = rf"[^\W_{UNSPACED}]"
    return _Rules(
        invisible=re.compile(f"[{formats}{_BLANKS}]+"),
        piled_marks=re.compile(f"({mark}{{8}}){mark}+"),
        words=re.compile(rf"{letter}++(?>[{marks}]++{letter}*+)*+|[^\s{_JOINERS}]"),
    )


def _ranges(characters: Iterable[str]) -> str:
    runs: list[list[str]] = []
    for character in characters:
        if runs and ord(character) == ord(runs[-1][1]) + 1:
            runs[-1][1] = character
        else:
            runs.append([character, character])
    return "".join(f"{first}-{last}" for first, last in runs)


def words_of(text: str) -> list[str]:
    """The text's words and punctuation marks, in one case and width, without invisible characters."""
    if text.isascii():
        return _ASCII_WORDS.findall(text.lower())
    rules = _rules()
    text = _TRADE_MARKS.sub(" ", rules.invisible.sub("", text))
    text = rules.piled_marks.sub(r"\1", text)  # normalising takes quadratic time in a pile of accents
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return rules.words.findall(text.replace("i\u0307", "i").replace("’", "'"))  # İ folds to i and a dot


class WordList:
    def __init__(self) -> None:
        # Every listed phrase, and every beginning of one (as None), with a space between its words.
        self._phrases: dict[str, str | None] = {}

    def add(self, entry: str) -> bool:
        """False if the entry holds nothing that could be found."""
        words = words_of(entry)
        for length in range(1, len(words)):
            self._phrases.setdefault(" ".join(words[:length]), None)
        if words:
            self._phrases[" ".join(words)] = entry
        return bool(words)

    def first_in(self, text: str) -> str | None:
        """The first entry that the text holds, as it was listed."""
        words, phrases = words_of(text), self._phrases
        if phrases.keys().isdisjoint(words):
            return None
        for end, phrase in enumerate(words, start=1):
            while phrase in phrases:
                if (entry := phrases[phrase]) is not None:
                    return entry
                if end == len(words):
                    break
                phrase, end = f"{phrase} {words[end]}", end + 1
        return None
