"""A hook's `when`: a condition in CEL that is true, false or an error, and never a guess."""

from __future__ import annotations

import functools
import re
import sys
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any

from hookbus.chain.event import Event
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError, HandlerError
from hookbus.extras import needing_extra
from hookbus.handlers.conditions.cel_input import (
    HoldsNul,
    Reads,
    first_missing,
    narrowed,
    reads_of,
    rebuilt_in_cel,
)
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
        except HoldsNul:
            expression, parts = rebuilt_in_cel(self.expression, narrowed(event, self._reads, nul_ok=True))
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
        field = first_missing(event, reads, key[1] if key else None)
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
