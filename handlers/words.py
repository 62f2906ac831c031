"""`words`: stops text that holds a listed word or phrase."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import leaves
from hookbus.handlers.toolkit.options import OptionError, in_option, searched_fields_option
from hookbus.text.files import decode_text, read_text

LONGEST_ENTRY = 200

_COMMENT = re.compile(r"(?:^|\s)#(?:[\s#].*)?$|^sep=.$")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_COLUMNS = re.compile(r"[,;\t，、]")
# Escapes end in a letter or digit, which would join the next word; and JSON may spell a word in `\u…`.
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt\\]|%20|\x1b\[[0-9;]*[mK]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_PADDING = " \t,;\u00a0\u3000\ufeff\x1a"  # with the empty cells that a spreadsheet saves


class ReadFile:
    """A `file` that a policy has read already, so that its words are those that its digest was taken of."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name, self.content = name, content


class Words:
    """Stops text that holds a listed word or phrase, whatever its case or width.

    `words`: The words and phrases.
    `file`: A text file with one word or phrase a line, relative to the policy's folder.
    `field`: The field to look in, or a list of fields. All text in `data` by default.
    `reason`: What a stopped caller is told. By default, which word was found and where.
    """

    def __init__(
        self,
        context: Context,
        *,
        words: Sequence[str | int] = (),
        file: str | Path | ReadFile | None = None,
        field: str | Sequence[str] = "data",
        reason: str | None = None,
    ) -> None:
        if isinstance(words, str):
            raise OptionError(f"words must be a list. Write [{words!r}].", "words")
        if not words and file is None:
            raise ConfigError("words or file is needed: a list of words, or a file with one on each line.")
        self._fields = searched_fields_option(field)
        self._reason = reason
        self._list = _WordList()
        for index, word in enumerate(words):
            with in_option("words", index, named=False):
                self._add_word(word)
        if file is not None:
            with in_option("file", named=False):
                self._add_file(file, context.folder)

    def __call__(self, event: Event) -> None:
        for field in self._fields:
            for text in _texts(field.get(event)):
                if (word := self._list.first_in(text)) is not None:
                    event.stop(self._reason or f"{field} holds the listed word {word!r}.")
                    return

    def _add_word(self, word: object) -> None:
        if isinstance(word, bool) or not isinstance(word, (str, int)):
            raise ConfigError(f"words holds {word!r}, which is not text. Put it in quotes.")
        if not self._add(str(word), "words"):
            raise ConfigError(f"words holds {word!r}, which has no word in it. Remove it.")

    def _add_file(self, file: str | Path | ReadFile, folder: Path) -> None:
        path = folder / Path(file.name if isinstance(file, ReadFile) else file).expanduser()
        text = decode_text(file.content, path) if isinstance(file, ReadFile) else read_text(path)
        if not sum(self._add(entry, place) for place, entry in _entries(path, text)):
            raise ConfigError(f"file {path} lists no words. Write one word or phrase on each line.")

    def _add(self, entry: str, place: str) -> bool:
        if len(entry) > LONGEST_ENTRY:
            raise ConfigError(
                f"{place}: {entry[:30]!r}… is longer than {LONGEST_ENTRY} characters. List shorter phrases."
            )
        return self._list.add(entry)


def _entries(path: Path, text: str) -> Iterator[tuple[str, str]]:
    """Each entry of a word file, after its place."""
    for number, line in enumerate(text.splitlines(), start=1):
        place, entry = f"{path}:{number}", line.strip(_PADDING)
        if not (quoted := _QUOTED.fullmatch(entry)):
            entry = _COMMENT.sub("", line.strip()).strip(_PADDING)
            quoted = _QUOTED.fullmatch(entry)
        if quoted:
            yield place, quoted[1].replace('""', '"')
        elif _COLUMNS.search(entry):  # read as one phrase, a row of several words would never match
            raise ConfigError(
                f"{place}: {entry[:60]!r} could be one phrase or several words. "
                "Give each word a line of its own, or put the phrase in double quotes."
            )
        else:
            yield place, entry


def _texts(value: Any) -> Iterator[str]:
    """All the text in a value, also with its escapes decoded. Keys name the data and are not part of it."""
    for text, _, _ in leaves(value):
        yield text
        if "\x1b" in text:  # grep colours a part of a word
            yield _COLOUR.sub("", text)
        if _ESCAPE.search(text):
            yield _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)


# Finding words in text, at a cost that does not grow with the list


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


class _UnicodePatterns(NamedTuple):
    invisible: re.Pattern[str]
    piled_marks: re.Pattern[str]
    words: re.Pattern[str]


@cache
def _unicode_patterns() -> _UnicodePatterns:
    """Built on first use, from this Python's Unicode tables. ASCII text never needs it."""
    categories = [(chr(code), unicodedata.category(chr(code))) for code in range(0x80, 0x1F000)]
    marks = _ranges(character for character, category in categories if category[0] == "M")
    formats = _ranges(character for character, category in categories if category == "Cf")
    mark = f"[{marks}\uff9e\uff9f]"
    letter = rf"[^\W_{UNSPACED}]"
    return _UnicodePatterns(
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


def _words_of(text: str) -> list[str]:
    """The text's words and punctuation marks, in one case and width, without invisible characters."""
    if text.isascii():
        return _ASCII_WORDS.findall(text.lower())
    patterns = _unicode_patterns()
    text = _TRADE_MARKS.sub(" ", patterns.invisible.sub("", text))
    text = patterns.piled_marks.sub(r"\1", text)  # normalising takes quadratic time in a pile of accents
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return patterns.words.findall(text.replace("i\u0307", "i").replace("’", "'"))  # İ folds to i and a dot


class _WordList:
    def __init__(self) -> None:
        # Every listed phrase, and every beginning of one (as None), with a space between its words.
        self._phrases: dict[str, str | None] = {}

    def add(self, entry: str) -> bool:
        """False if the entry holds nothing that could be found."""
        words = _words_of(entry)
        for length in range(1, len(words)):
            self._phrases.setdefault(" ".join(words[:length]), None)
        if words:
            self._phrases[" ".join(words)] = entry
        return bool(words)

    def first_in(self, text: str) -> str | None:
        """The first entry that the text holds, as it was listed."""
        words, phrases = _words_of(text), self._phrases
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
