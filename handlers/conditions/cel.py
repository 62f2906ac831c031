"""A hook's `when`: a condition in CEL that is true, false or an error, and never a guess."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator, Mapping
from decimal import Decimal
from difflib import get_close_matches
from enum import Enum
from importlib.util import find_spec
from typing import Any, TypeAlias

from hookbus.bus.values import plain
from hookbus.chain.event import Event
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError, HandlerError
from hookbus.extras import needing_extra
from hookbus.handlers.toolkit.fields import ROOTS

# Only for suggestions: the library does not list what it has.
_FUNCTIONS = (
    *("all", "contains", "double", "duration", "endsWith", "exists", "exists_one", "filter", "has"),
    *("indexOf", "int", "join", "lowerAscii", "map", "matches", "orValue", "replace", "size", "split"),
    *("startsWith", "string", "substring", "timestamp", "trim", "type", "upperAscii"),
)
_PYTHON_HABITS = {"len": "size", "str": "string", "float": "double", "lower": "lowerAscii", "any": "exists"}
_PYTHON_HABITS |= {"upper": "upperAscii", "True": "true", "False": "false", "None": "null"}
_REGEX_LITERAL = re.compile(r"""\.matches\(\s*(r'[^']*'|r"[^"]*"|'[^'\\]*'|"[^"\\]*")\s*\)""")


class CelMatcher(BaseMatcher):
    """Matches when a CEL expression over `name`, `data`, `source`, `session` and `labels` is true."""

    def __init__(self, expression: object) -> None:
        if not isinstance(expression, str) or not expression.strip():
            raise ConfigError(f"when must be a CEL condition, such as data.amount > 500, not {expression!r}.")
        self.expression = expression
        self._shown = " ".join(expression.split())
        environment = _environment()
        try:
            self._program = environment.compile(expression)
        except (RuntimeError, TypeError) as error:
            raise ConfigError(f"{self._shown!r} is not valid CEL: {_compile_mistake(str(error))}") from None
        if (kind := self._program.return_type().name().lower()) not in ("bool", "dyn"):
            raise ConfigError(f"{self._shown!r} gives {kind}, not true or false. Compare it with something.")
        for literal in _REGEX_LITERAL.findall(expression):  # the library would only complain at run time
            if isinstance(mistake := environment.compile(f"''.matches({literal})").eval().value(), str):
                raise ConfigError(f"{self._shown!r} has an {_plain(mistake)} The syntax is RE2's.")
        self._reads = reads_of(expression)

    def match(self, event: Event) -> bool:
        try:
            outcome = self._evaluate(event)
        except (RuntimeError, ValueError) as error:
            raise self._undecided(_plain(str(error))) from None
        answer = outcome.value()
        if answer is True or answer is False:
            return answer
        # The library hands an error back as a value, and a truthy one.
        if (kind := outcome.type().name().lower()) != "error":
            raise self._undecided(f"it gave {kind}, not true or false.")
        raise self._undecided(_run_mistake(answer, self._reads, event))

    def why_not(self, event: Event) -> str:
        return f"{self._shown} is false"

    def __repr__(self) -> str:
        return f"`{self._shown}`"

    def _evaluate(self, event: Event) -> Any:
        try:
            return self._program.eval(data=narrowed(event, self._reads))
        except _HoldsNul:
            expression, parts = _rebuilt_in_cel(self.expression, narrowed(event, self._reads, nul_ok=True))
            return _environment(with_parts=True).compile(expression).eval(data=parts)

    def _undecided(self, why: str) -> HandlerError:
        return HandlerError(f"Cannot decide the condition `{self._shown}`: {why}")


@functools.cache
def _environment(with_parts: bool = False) -> Any:
    if sys.version_info >= (3, 15) and not find_spec("cel_expr_python"):  # see the marker in pyproject.toml
        raise ConfigError(
            "A `when` condition needs cel-expr-python, which had no build for this Python when hookbus was "
            "released. Try `pip install cel-expr-python`, or run hookbus on Python 3.11 to 3.14."
        )
    with needing_extra("server", "A `when` condition"):
        from cel_expr_python import cel
        from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

    kind = cel.Type
    variables = {
        "name": kind.STRING,
        "data": kind.Map(kind.STRING, kind.DYN),
        "source": kind.DYN,  # text or null
        "session": kind.DYN,
        "labels": kind.Map(kind.STRING, kind.STRING),
    }
    extensions = [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    return cel.NewEnv(variables={"_parts": kind.DYN} if with_parts else variables, extensions=extensions)


def _plain(message: str) -> str:
    """The first line of one of the library's messages, without its status codes."""
    noise = r"^([A-Z_]+: )+(<input>:-?\d+:-?\d+: )?| \[[A-Z_]+\]$| \(in container ''\)"
    return re.sub(noise, "", message.partition("\n")[0]).rstrip(".") + "."


def _compile_mistake(message: str) -> str:
    if found := re.search(r"undeclared reference to '([^'.]+)([^']*)'", message):
        word, rest = found.groups()
        near = get_close_matches(word, [*ROOTS, *_FUNCTIONS], n=1, cutoff=0.7)
        meant = _PYTHON_HABITS.get(word) or (near[0] if near else f"data.{word}{rest}")
        return f"{word!r} is unknown. Did you mean {meant!r}? A condition sees {', '.join(ROOTS)}."
    if "Syntax error" in message and re.search(r"\b(and|or|not)\b", message):
        return f"{_plain(message)} CEL writes and, or and not as &&, || and !."
    return _plain(message)


def _run_mistake(message: str, reads: Reads, event: Event) -> str:
    key = re.search(r'Key not found in map : "(.*)"', message)
    if key or "null_type" in message or "SELECT" in message:
        field = _first_missing(event, reads, key[1] if key else None)
        if field in ROOTS:
            return f"this event has no {field}. Test {field} != null first; has() is for data and labels."
        if field:
            return f"this event has no {field}. Test for it first with has(): {_guard_for(field)}."
    if key:
        return f"an item has no {key[1]!r}. Test for it first with has()."
    if "No matching overloads" in message:
        return f"{_plain(message)} A value has another type than expected; convert it, as with double()."
    return _plain(message)


def _guard_for(field: str) -> str:
    """`has()` tests only the last part of a path, so each part needs its own."""
    parts = [part if part.isidentifier() else f"`{part}`" for part in field.split(".")]
    return " && ".join(f"has({'.'.join(parts[:end])})" for end in range(2, len(parts) + 1))


# The parts of an event that a condition reads, in forms that the library takes faithfully


Reads: TypeAlias = "dict[str, Reads | bool]"
"""A tree of keys. At a leaf, True means all of the value, and False only whether it is there."""

_TAKEN_AS_IS = frozenset({int, bool, type(None)})
_STEP = r"""\s*(?:\.\s*\??\s*(?:([A-Za-z_]\w*+)(?!\s*\()|`([^`]*)`)|\[\s*(?:'([^'\\]*)'|"([^"\\]*)")\s*\])"""
_TOKEN = re.compile(
    rf"""//[^\n]*
    | [bB]?[rR][bB]?(?P<raw>'{{3}}|"{{3}}|'|").*?(?P=raw)
    | (?P<quote>'{{3}}|"{{3}}|'|")(?:\\.|[^\\])*?(?P=quote)
    | `[^`]*`
    | (?P<has>has\s*\(\s*)?(?P<root>[A-Za-z_]\w*)(?P<steps>(?:{_STEP})*)(?P<closed>\s*\))?""",
    re.VERBOSE | re.DOTALL,
)


class _HoldsNul(Exception):
    """The library would cut this text at its first NUL, and a rule could miss what follows."""


def reads_of(expression: str) -> Reads:
    """What a valid expression can read. Where that is unclear, as in `data[name]`, all of the parent."""
    reads: Reads = {}
    for token in _TOKEN.finditer(expression):
        if token["root"] in ROOTS:
            steps = ["".join(groups) for groups in re.findall(_STEP, token["steps"])]
            _add(reads, [token["root"], *steps], whole=not (token["has"] and token["closed"] and steps))
    return reads


def _add(reads: Reads, path: list[str], whole: bool) -> None:
    key, known = path[0], reads.get(path[0], False)
    if len(path) == 1:
        reads[key] = whole or known
    elif known is not True:
        reads[key] = below = known or {}
        _add(below, path[1:], whole)


def narrowed(event: Event, reads: Reads, nul_ok: bool = False) -> dict[str, Any]:
    """The variables for one evaluation. The library's cost grows with all that it is given."""
    return {root: _part(getattr(event, root), below, nul_ok) for root, below in reads.items()}


def _part(value: Any, reads: Reads | bool, nul_ok: bool) -> Any:
    if reads is False:
        return True
    if reads is True or type(value) is not dict:
        return _converted(value, nul_ok)
    return {key: _part(value[key], below, nul_ok) for key, below in reads.items() if key in value}


def _converted(value: Any, nul_ok: bool) -> Any:
    if type(value) in _TAKEN_AS_IS:
        return value
    if isinstance(value, Enum):
        return _converted(value.value, nul_ok)
    if isinstance(value, str):
        if "\0" in value and not nul_ok:
            raise _HoldsNul
        # A lone surrogate makes the library raise.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, int):
        return value
    if isinstance(value, (float, Decimal)):
        if value != value:
            raise ValueError("a value that it reads is NaN, which passes under every limit")
        return float(value)
    if isinstance(value, (dict, Mapping)):
        return {
            _converted(key if isinstance(key, (str, int)) else str(key), nul_ok): _converted(item, nul_ok)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_converted(item, nul_ok) for item in value]
    if isinstance(value, (bytes, bytearray)):
        return bytearray(value)  # unlike bytes, this is not cut at a NUL
    return _converted(plain(value, "a value that it reads"), nul_ok)  # as it would have crossed the bus


def _rebuilt_in_cel(expression: str, variables: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The same condition for text with a NUL: such text goes in as bytes, and CEL itself decodes it."""
    parts: list[Any] = []

    def source_of(value: Any) -> str:
        if not _holds_nul(value):
            parts.append(value)
            return f"_parts[{len(parts) - 1}]"
        if isinstance(value, str):
            return f"string({source_of(bytearray(value.encode()))})"
        if isinstance(value, list):
            return f"[{', '.join(map(source_of, value))}]"
        return "{" + ", ".join(f"{source_of(key)}: {source_of(item)}" for key, item in value.items()) + "}"

    for root, value in variables.items():
        expression = f"cel.bind({root}, dyn({source_of(value)}), {expression}\n)"
    return expression, {"_parts": parts}


def _holds_nul(value: Any) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return (
        any(map(_holds_nul, value)) if isinstance(value, list) else isinstance(value, str) and "\0" in value
    )


def _first_missing(event: Event, reads: Reads, key: str | None) -> str | None:
    """A field that is read and that the event lacks: the one that ends in `key`, or else one that is null."""
    variables = {root: getattr(event, root) for root in reads}
    return next((".".join(path) for path in _missing(variables, reads, key)), None)


def _missing(value: Any, reads: Reads, wanted: str | None) -> Iterator[list[str]]:
    for key, below in reads.items():
        item = value.get(key) if isinstance(value, Mapping) else None
        if item is None and wanted in (key, None) and below is not False:
            yield [key, *_first_path(below)]
        elif isinstance(below, dict):
            yield from ([key, *path] for path in _missing(item, below, wanted))


def _first_path(reads: Reads | bool) -> list[str]:
    if isinstance(reads, bool):
        return []
    key, below = next(iter(reads.items()))
    return [key, *_first_path(below)]
