"""Reads YAML as plain data, and remembers the line of every value."""

from __future__ import annotations

import re
import warnings
from typing import Any

from hookbus.errors import ConfigError
from hookbus.extras import needing_extra
from hookbus.policy.problems import Place, PolicyError, Problem, Report
from hookbus.text.files import decode_text, encoding_of

with needing_extra("server", "A policy file"):
    from ruamel.yaml import YAML, MappingNode, ScalarNode
    from ruamel.yaml.error import YAMLError

MAX_VALUES = 200_000  # also after aliases are filled in, which can multiply a small file
MAX_DEPTH = 50

_STANDARD = "tag:yaml.org,2002:"
_TYPED = {_STANDARD + name for name in ("bool", "int", "float", "null")}
_TAG = re.compile(r"(?:&\S+\s+)?(?!!!str\s)(!\S*)")
_ODD_SPACES = ("\xa0", "\u3000")  # as pasted from a web page, or typed with an input method
_ODD_INDENT = "This line is indented with no-break or wide spaces. Use ordinary ones."
_QUOTE_IT = "Put the value in quotes."
_HINTS = {
    "alias": f"To YAML, a value that starts with * is no glob. {_QUOTE_IT}",
    "anchor": _QUOTE_IT,
    "mapping values are not allowed": "Check the indentation. If a value holds ': ', put it in quotes.",
    "unknown escape": "Backslashes need single quotes, as in '\\d+'.",
    "quoted scalar": "A quote is not closed.",
    "flow": "Close the bracket, and put values that hold , [ ] { } in quotes.",
    "single document": "Take out the second ---.",
    "special characters": "Delete it.",
    "cannot start any token": _QUOTE_IT,
    "": "Check the indentation. If a value starts with a quote, a bracket or !, put all of it in quotes.",
}


class _TooLarge(Exception):
    pass


def read_yaml(content: bytes, report: Report) -> Any:
    """The data. Lines and lesser mistakes go into the report; text that is no YAML raises `PolicyError`."""
    text = _decoded(content, report)
    yaml = YAML(typ="safe", pure=True)  # the C parser reads YAML 1.1, where `no` is false
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
        return None if root is None else _Reader(yaml, text, report).value(root, ())
    except PolicyError:
        raise
    except (YAMLError, ValueError, AssertionError) as error:
        report.error(*_syntax_mistake(error, text))
    except (_TooLarge, RecursionError):
        limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
        report.error(1, f"The policy has more than {limits}. Move long word lists to a file of their own.")
    raise PolicyError(report.errors)


def _decoded(content: bytes, report: Report) -> str:
    try:
        return decode_text(content, "")
    except ConfigError:
        line = content.decode(encoding_of(content), "replace").partition("\ufffd")[0].count("\n") + 1
        report.error(line, "This is not UTF-8 or UTF-16. Save the file as UTF-8.")
        raise PolicyError(report.errors) from None


class _Reader:
    def __init__(self, yaml: YAML, text: str, report: Report) -> None:
        self.yaml, self.text, self.report, self.count = yaml, text, report, 0

    def value(self, node: Any, place: Place) -> Any:
        self._count(len(place))
        line = node.start_mark.line + 1
        self.report.lines.setdefault(place, line)
        # `when: ! data.ok` would otherwise lose its "not" without a word.
        if tag := _TAG.match(self.text, node.start_mark.index):
            self.report.error(line, f"To YAML, {tag[1]!r} is a tag, as it starts with !. {_QUOTE_IT}")
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        if not isinstance(node, MappingNode):
            return [self.value(item, (*place, index)) for index, item in enumerate(node.value)]
        entries = self._entries(node, len(place))
        self.report.lines |= {(*place, key): line for key, (line, _) in entries.items()}
        return {key: self.value(item, (*place, key)) for key, (_, item) in entries.items()}

    def _scalar(self, node: Any) -> Any:
        if str(node.tag) in _TYPED:
            try:
                return self.yaml.constructor.construct_object(node)
            except (ValueError, LookupError):
                pass
        return node.value  # dates too stay text, as they are in events

    def _entries(self, node: Any, depth: int) -> dict[str, tuple[int, Any]]:
        """Each key's line and value, with those that `<<` brings in."""
        self._count(depth)
        merged: dict[str, tuple[int, Any]] = {}
        own: dict[str, tuple[int, Any]] = {}
        for key, item in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                self.report.error(line, f"A key must be plain text. {_QUOTE_IT}")
            elif key.value.startswith(_ODD_SPACES) and not key.style:
                raise PolicyError([Problem(self.report.file, line, "error", _ODD_INDENT)])
            elif key.value in own:
                first = own[key.value][0]
                self.report.error(line, f"{key.value!r} is given twice, first on line {first}. Keep one.")
            elif str(key.tag) == _STANDARD + "merge" and (sources := _mappings_in(item)):
                for source in sources:
                    merged = self._entries(source, depth + 1) | merged
            else:
                own[key.value] = (line, item)
        return merged | own

    def _count(self, depth: int) -> None:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            raise _TooLarge


def _mappings_in(node: Any) -> list[Any]:
    nodes = [node] if isinstance(node, (MappingNode, ScalarNode)) else node.value
    return nodes if all(isinstance(each, MappingNode) for each in nodes) else []


def _syntax_mistake(error: Exception, text: str) -> tuple[int, str]:
    context, problem = getattr(error, "context", None) or "", getattr(error, "problem", None)
    lines = text.split("\n")
    if mark := getattr(error, "problem_mark", None):
        # An unclosed quote or bracket is only noticed further down.
        is_unclosed = re.search("quoted scalar|flow|simple key", context) and "escape" not in str(problem)
        line = ((is_unclosed and getattr(error, "context_mark", None)) or mark).line + 1
        if "'\\t'" in str(problem):
            line = mark.line + 1
    else:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
    for number in (line, line - 1):
        written = lines[number - 1] if 0 < number <= len(lines) else ""
        if re.match(r" *\t", written) or ("\t" in written and number == line):
            return number, "This line has a tab, which YAML does not take here. Use spaces."
        if written.lstrip(" ").startswith(_ODD_SPACES):
            return number, _ODD_INDENT
        if re.search("[:-][\xa0\u3000]", written):
            return number, "This line has a no-break or wide space where YAML needs an ordinary one."
        if written.startswith("```"):
            return number, "This line is a Markdown fence. Delete it, and the one at the end."
    cause = problem or str(error).partition("\n")[0]
    cause = cause.removeprefix("but ")
    hint = next(hint for sign, hint in _HINTS.items() if sign in f"{context} {cause}")
    return line, f"This is not valid YAML: {cause}. {hint}"
