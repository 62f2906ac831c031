"""Tells the whole fields of a tool's result from its free text.

A YAML library takes ten times as long as the whole hook may, so JSON, Python's `repr` and YAML's block
style are recognised here. A text that is none of them from start to end has no fields.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any, NamedTuple

from hookbus.handlers.toolkit.fields import leaves

_LONGEST_LINK, _LONGEST_PHRASE = 4096, 256

_HEADERS = frozenset({"from", "to", "cc", "bcc", "sender", "recipients", "reply-to", "reply_to", "author"})
_MAILBOX = re.compile(r"(?:^|[,<]) ?([^\s<>,]+)(?=[,>]|$)")
# The keys under which MCP and coding agents wrap a tool's own output, and those that mark a message instead.
_WRAPPERS = frozenset({"", "text", "content", "result", "output", "stdout"})
_OF_A_MESSAGE = _HEADERS | {"user", "subject"}

_LITERAL_START = re.compile(r"\s*+(?:[\[{(]|\w++\()")
_STRING = re.compile(
    r"""("[^"\\]*+(?>\\.[^"\\]*+)*+(?:"|\Z)|'[^'\\]*+(?>\\.[^'\\]*+)*+(?:'|\Z))""", re.DOTALL
)
_BETWEEN_STRINGS = re.compile(
    r"(?>[\s\[\]{}(),:>]++|-?\d[\d.eE+-]*+|[Tt]rue|[Ff]alse|null|None|NaN|<[\w.]++:|[\w.]++[(=])*+"
)
_NUMBER = re.compile(r"-?\d[\d.]*+")

# A value goes on for as long as lines are indented further than its key, whatever those lines look like.
_YAML_ENTRY = re.compile(
    r"""(?mx) ^(?P<indent>\ *+) (?:
        (?P<dash>-\ )? (?P<key> [\w@./$-]++(?:\ [\w-]++){0,2} | '[^'\n]*+' | "[^"\n]*+" | \[\w++:\w++\] ) :
        (?: \ *+$ | \ ++(?P<value>.++) (?P<more>(?>\n++(?P=indent)(?(dash)\ \ )\ .*+)*+) )
      | (?>-\ )++ (?P<item>.*+) (?P<more_of_item>(?>\n++(?P=indent)\ \ (?!-\ ).*+)*+)
      | (?:\#.*+|---|\.\.\.|-)?$
      | (?P<prose>(?s:.++))
    )"""
)
_FLOW = re.compile(r"\[(?!\w+:[0-9a-f]{8}\]$)(.*)\]|\{(.*)\}")  # and not the tag of a masked value


class Content(NamedTuple):
    text: str  # everything, fields included
    fields: list[str]
    is_structured: bool


def is_short(text: str) -> bool:
    """Whether it is short enough to be one value, and so is not free text."""
    fits = len(text) <= _LONGEST_PHRASE or (" " not in text and len(text) <= _LONGEST_LINK)
    return fits and "\n" not in text


def content_of(result: Any) -> Content:
    texts: list[str] = []
    inner: list[str] = []
    is_structured = False
    for text, key, holder in leaves(result, with_keys=True):
        texts.append(text)
        if key in _WRAPPERS and _OF_A_MESSAGE.isdisjoint(holder):
            inner += _literal_fields(text) or _yaml_fields(text)
        elif not is_structured:
            is_structured = not _OF_A_MESSAGE.isdisjoint(holder)
    fields = [field for field in map(str.strip, texts + inner) if is_short(field)]
    whole = "\n".join(texts)
    if "@" in whole or "[email:" in whole:
        headers = (field for name, field in pairwise(fields) if name.lower() in _HEADERS)
        fields += [address for header in headers for address in _MAILBOX.findall(header)]
    return Content(whole, fields, is_structured or bool(inner))


def _literal_fields(text: str) -> list[str]:
    """The strings and numbers of JSON, or of a `repr`."""
    if not _LITERAL_START.match(text):
        return []
    # JSON has one kind of quote, and splitting at that takes a third of the time of a pattern.
    parts = text.replace("\\\\", "\\x5c").replace('\\"', "\\x22").split('"')
    strings = parts[1::2]
    if not _BETWEEN_STRINGS.fullmatch(between := " ".join(parts[::2])):
        parts = _STRING.split(text)
        strings = [string[1:-1] for string in parts[1::2]]
        if not _BETWEEN_STRINGS.fullmatch(between := " ".join(parts[::2])):
            return []
    closed = strings[: (len(parts) - 1) // 2]  # a string that was cut off is not whole
    return closed + _NUMBER.findall(between)


def _yaml_fields(text: str) -> list[str]:
    fields: list[str] = []
    is_data = False  # `Note: pay this` and `IBAN: …` are YAML too, but are more likely a letter
    entries = _YAML_ENTRY.findall(text.replace("\r\n", "\n"))
    for indent, dash, key, value, more, item, more_of_item, prose in entries:
        if prose:
            return []
        is_data = is_data or bool(dash or item) or (bool(key) and (bool(indent) or not key[0].isupper()))
        value = "" if more or more_of_item else (value or item).rstrip()
        if value[:1] in ("[", "{") and (flow := _FLOW.fullmatch(value)):
            fields += key, *re.split(r", *|: ", flow[1] or flow[2] or "")
        else:
            fields += key, value
    return [field.strip("'\"") for field in fields if field] if is_data else []
