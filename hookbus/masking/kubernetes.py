"""Kubernetes Secrets, in YAML or JSON. Every value under their `data` is secret, whatever its name."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hookbus.masking.detector import Span
from hookbus.masking.effort import spend
from hookbus.masking.evidence import is_reference, is_stand_in

DATA_KEYS = ("data", "stringData")
PACKED_SECRET = r"kind\xa6Secret"

_KIND = re.compile(rb"""\bkind\\*"?: ?\\*["']?Secret\b""")
# A viewer or grep may put a number before each line.
_LINE = re.compile(rb"(?m)^(?: *\d+(?:[\t:|-]|\xe2\x86\x92))?( *)(- )?([^\r\n]*)")
_ENTRY = re.compile(rb"""[^\s:]+: +(?:[|>][+-]?\d?|"(.*)"|'(.*)'|(.*?))(?: +#.*)? *\Z""")
_JSON_PART = re.compile(
    rb"""(?x) (\\*+") (?: (?P<kind>kind\1:\s*+\1Secret\1) | (?P<data>(?:data|stringData)\1:\s*+\{)
    | (?P<text>(?>[^"\\\n]|(?!\1)\\++.)*+) \1 (?P<colon>:)? ) | [{}]"""
)


class SecretFinder:
    kind = "secret"
    sign = r"""kind\\*"?: ?\\*["']?Secret"""

    def find(self, text: bytes, *, needs_evidence: bool = False) -> Iterator[Span]:
        if not _KIND.search(text):
            return
        for start, end in (*_in_yaml(text), *_in_json(text)):
            spend()
            value = text[start:end]
            if value and not is_reference(value) and not (needs_evidence and is_stand_in(value)):
                yield start, end


class _Mapping:
    """One that is being read. Its `kind` may come before or after its `data`."""

    def __init__(self, indent: int = 0, *, is_data: bool = False) -> None:
        self.indent, self.is_data, self.is_secret = indent, is_data, False
        self.values: list[Span] = []


def _in_yaml(text: bytes) -> Iterator[Span]:
    opened: list[_Mapping] = []
    every: list[_Mapping] = []
    entries_at = 0  # how far the entries of the current `data` are indented
    for line in _LINE.finditer(text):
        content, indent = line[3], len(line[1]) + len(line[2] or b"")
        if not content.strip() or content.startswith(b"#"):
            continue
        if opened and opened[-1].is_data and indent > opened[-1].indent:
            entries_at = entries_at or indent
            if indent > entries_at:  # a line of a longer value
                opened[-1].values.append(line.span(3))
            elif (entry := _ENTRY.match(text, *line.span(3))) and entry.lastindex:
                opened[-1].values.append(entry.span(entry.lastindex))
            continue
        starts_anew = bool(line[2]) or content.startswith(b"---")
        while opened and opened[-1].indent >= indent + (not starts_anew):
            opened.pop()
        if not opened or opened[-1].indent < indent:
            opened.append(_Mapping(indent))
        mapping, entries_at = opened[-1], 0
        mapping.is_data = content.rstrip() in (b"data:", b"stringData:")
        if _KIND.match(content) and not mapping.is_secret:
            mapping.is_secret = True
            every.append(mapping)
    return (span for mapping in every for span in mapping.values)


def _in_json(text: bytes) -> Iterator[Span]:
    opened = [_Mapping()]
    secrets: list[_Mapping] = []
    for part in _JSON_PART.finditer(text) if b'kind"' in text or b'kind\\"' in text else ():
        if part["kind"] and not opened[-1].is_secret:
            opened[-1].is_secret = True
            secrets.append(opened[-1])
        elif part["data"] or part[0] == b"{":
            opened.append(_Mapping(is_data=bool(part["data"])))
        elif part[0] == b"}" and len(opened) > 1:
            opened.pop()
        elif part["text"] and not part["colon"]:
            start, end = part.span("text")
            if opened[-1].is_data:
                opened[-2].values.append((start, end))
            elif len(part[1]) == 1 and _KIND.search(part["text"]):  # the copy that `kubectl apply` keeps
                yield from ((start + first, start + last) for first, last in _in_json(part["text"]))
    yield from (span for mapping in secrets for span in mapping.values)
