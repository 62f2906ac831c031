"""Checks the result of an MCP tool call, in the protocol's own JSON form."""

from __future__ import annotations

import json
from typing import Any

from hookbus.adapters.attachments import Attachments
from hookbus.adapters.refusals import withheld

NOT_A_RESULT = withheld({"reason": "It went on as a background task, whose output the guard cannot see."})


class Output:
    """A result as hooks see it, in `shown`.

    Most servers send one value twice, as text and as structured content. Hooks get it once and both
    copies are made anew from their change, so that nothing masked in one is left in the other.
    """

    def __init__(self, result: dict[str, Any]) -> None:
        self._result = result
        self.is_error = bool(result.get("isError"))
        structured, text = result.get("structuredContent"), _only_text(result["content"])
        self._is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
        value = structured["result"] if isinstance(structured, dict) and self._is_wrapped else structured
        self._is_whole = False
        self.shown: Any
        if text is not None and structured is None:
            self.shown = text
        elif text is not None and (text == value or _decoded(text) in (value, structured)):
            self.shown = value
        else:
            self._is_whole = True
            self.shown = {key: result[key] for key in ("content", "structuredContent") if key in result}

    @property
    def error(self) -> str:
        return _as_text(Attachments().take_out(self.shown))

    def changed_to(self, value: Any) -> dict[str, Any]:
        if value is self.shown:
            return self._result
        rest = {key: item for key, item in self._result.items() if key != "structuredContent"}
        if self._is_whole and isinstance(value, dict) and isinstance(value.get("content"), list):
            return rest | value
        rest["content"] = [{"type": "text", "text": _as_text(value)}]
        if (structured := self._result.get("structuredContent")) is not None:
            # Older versions of the protocol take only an object there.
            must_wrap = self._is_wrapped or (isinstance(structured, dict) and not isinstance(value, dict))
            rest["structuredContent"] = {"result": value} if must_wrap else value
        return rest


def error_result(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}


def round_token(state: object, inputs: object) -> object:
    """What a request for the client's input and the call that answers it have in common, or None."""
    return ["state", state] if state is not None else ["inputs"] if inputs else None


def _only_text(content: Any) -> str | None:
    match content:
        case [{"type": "text", "text": str(text)}]:
            return text
    return None


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
