"""`words`: stops text that holds a listed word or phrase."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.finders.word_list import WordList
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import OptionError, fields_option, in_option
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
        self._fields = fields_option("field", field)
        if not self._fields:
            raise OptionError(
                "field is an empty list. Name a field, or leave it out to mean all of data.", "field"
            )
        self._reason = reason
        self._list = WordList()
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
    """All the text in a value, at any depth. Keys name the data and are not part of it."""
    waiting = [value]
    seen: set[int] = set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
            if "\x1b" in value:  # grep colours a part of a word
                yield _COLOUR.sub("", value)
            if _ESCAPE.search(value):
                yield _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", value)
        elif isinstance(value, (bytes, bytearray)):
            waiting.append(value.decode(errors="replace"))
        elif isinstance(value, (dict, list, tuple, set, frozenset, Mapping)):
            if id(value) not in seen:
                seen.add(id(value))
                waiting += reversed([*(value.values() if isinstance(value, Mapping) else value)])
        elif value is not None and not isinstance(value, bool):
            yield str(value)
