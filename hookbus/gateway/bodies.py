"""Reads a request's body, and refuses one that is too large, or that two readers could read differently."""

from __future__ import annotations

import json
import math
import re
from typing import Any, NoReturn, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request

from hookbus.bus.limits import format_bytes
from hookbus.bus.values import MAX_CONTAINERS, unpack_data
from hookbus.gateway.allowances import Hold
from hookbus.gateway.responses import MSGPACK, HttpError
from hookbus.policy.problems import suggest

Model = TypeVar("Model", bound=BaseModel)

DEEPEST = 210  # beyond any event_depth; the bus's own limit is checked when the event is packed
_JSON_TEXT = re.compile(r'"(?>[^"\\]++|\\.)*+"?', re.DOTALL)
# An escaped backslash, a surrogate pair, or half of one, as JavaScript leaves when it cuts an emoji in two.
_SURROGATES = re.compile(r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]|(u[dD][89a-fA-F][0-9a-fA-F]{2}))")


async def read_body(request: Request, announced: str | None, limit: int, hold: Hold) -> bytes:
    if announced and int(announced) > limit:
        raise _too_large(limit)
    chunks, size = [], 0
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(chunk := message.get("body", b""))
        if (size := size + len(chunk)) > limit:
            raise _too_large(limit)
        hold.add(len(chunk))
        if not message.get("more_body"):
            return b"".join(chunks)


def parse_body(body: bytes, media_type: str) -> Any:
    """No body counts as an empty object. Any type but msgpack is read as JSON, as curl's -d names a form."""
    if not body:
        return {}
    if media_type == MSGPACK:
        return unpack_data(body, DEEPEST)
    try:
        text = body.decode("utf-8-sig")
        if _brackets(text) > MAX_CONTAINERS and _brackets(_JSON_TEXT.sub("", text)) > MAX_CONTAINERS:
            raise HttpError(413, f"The body holds over {MAX_CONTAINERS:,} lists and objects. Send less.")
        return _DECODER.decode(_SURROGATES.sub(_whole_or_replaced, text) if "\\u" in text else text)
    except UnicodeDecodeError:
        raise HttpError(400, "The body is not UTF-8. Send JSON in UTF-8.") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise HttpError(400, f"The body is not JSON: {error.msg.removesuffix(' at')} at {where}.") from None
    except ValueError:
        raise HttpError(400, "The body holds a number with thousands of digits. Send it as text.") from None
    except RecursionError:
        raise HttpError(413, "The body is nested too deeply. Flatten it.") from None


def checked(model: type[Model], fields: Any, what: str = "The body") -> Model:
    if not isinstance(fields, dict):
        raise HttpError(400, f"{what} must be a JSON object.")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:5]
        raise HttpError(400, " ".join(_in_words(problem, model, what) for problem in problems)) from None


def checked_query(model: type[Model], query: QueryParams) -> Model:
    """A list is given by repeating its name."""
    fields: dict[str, Any] = dict(query)
    for name in fields.keys() & model.model_fields.keys():
        annotation = model.model_fields[name].annotation
        if list in map(get_origin, (annotation, *get_args(annotation))):
            fields[name] = query.getlist(name)
    return checked(model, fields, "The query")


def _in_words(problem: ErrorDetails, model: type[BaseModel], what: str) -> str:
    key = str(problem["loc"][0] if problem["loc"] else "a key")[:100]
    if problem["type"] == "missing":
        return f"{what} needs {key!r}."
    if problem["type"] == "extra_forbidden":
        return f"{what} cannot have {key!r}. {suggest(key, list(model.model_fields))}"
    return f"{key}: {problem['msg']}."


def _whole_or_replaced(found: re.Match[str]) -> str:
    return "\\ufffd" if found[1] else found[0]


def _brackets(text: str) -> int:
    return text.count("[") + text.count("{")


def _too_large(limit: int) -> HttpError:
    return HttpError(
        413, f"The body is over {format_bytes(limit)}. Send less, or raise the gateway's --max-body."
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a key given twice, the policy might judge one value and the tool be given the other."""
    if len(mapping := dict(pairs)) < len(pairs):
        repeated = next(key for key, _ in pairs if mapping.pop(key, pairs) is pairs)
        raise HttpError(400, f"The body has the key {repeated[:100]!r} twice in one object. Give it once.")
    return mapping


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse_number(text)


def _refuse_number(text: str) -> NoReturn:
    raise HttpError(
        400, f"The body holds {text[:40]}, which JSON cannot carry. Send it as text, or use msgpack."
    )


_DECODER = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_float=_finite, parse_constant=_refuse_number
)
