"""Stands between an MCP client and server. Tool calls are checked; all else passes through."""

from __future__ import annotations

import itertools
import sys
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from hookbus.adapters.calls import refusal
from hookbus.adapters.checkpoint import Call, Checkpoint, ToolCallError
from hookbus.adapters.mcp_pipes import Pipes, parse
from hookbus.adapters.mcp_results import MCP, NOT_A_RESULT, Output, error_result
from hookbus.chain.event import new_id
from hookbus.chain.fields import look_up
from hookbus.errors import describe
from hookbus.text.printable import safe

MOST_CALLS = 256
PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603

Message = dict[str, Any]

_SERVER_ENDED = {
    "error": {
        "code": INTERNAL_ERROR,
        "message": "The server ended before it answered. The tool may have run.",
    }
}


@dataclass
class _InHand:
    """A tool call. The server knows it by an id of the proxy's, so that no answer slips past unchecked."""

    request: Message
    own_id: str
    answer: Future[Message] = field(default_factory=Future)
    is_sent: bool = False


class Proxy:
    def __init__(self, checkpoint: Checkpoint, client: Pipes, server: Pipes) -> None:
        self._checkpoint, self._client, self._server = checkpoint, client, server
        self._session = new_id()
        self._own_ids = (f"{self._session}-{number}" for number in itertools.count(1))
        self._calls: dict[str, _InHand] = {}
        self._changed = threading.Condition()
        self._server_ended = False

    def relay_client(self) -> None:
        """Returns when the client's input has ended."""
        for line in self._client.lines():
            match message := parse(line):
                case {"method": "tools/call"}:
                    self._begin(message)
                case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                    self._cancel(request_id, message)
                case dict():
                    self._server.send(message)
                case list():
                    self._reject(None, INVALID_REQUEST, "Batches are not supported. Send one message a line.")
                case _:
                    self._reject(None, PARSE_ERROR, "This line is not a JSON-RPC message.")

    def relay_server(self) -> None:
        """Returns when the server's output has ended."""
        try:
            for line in self._server.lines():
                parsed = parse(line)
                for message in parsed if isinstance(parsed, list) else [parsed]:
                    if isinstance(message, dict):
                        self._from_server(message)
                    else:  # a stray print, which would break the client
                        print(safe(line.decode(errors="replace").rstrip()), file=sys.stderr)
                        break
        finally:
            with self._changed:
                self._server_ended = True
                for own_id in self._calls:
                    self._answer(own_id, _SERVER_ENDED)

    def wait_for_calls(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._calls, timeout)

    def _from_server(self, message: Message) -> None:
        if "method" not in message and str(message.get("id")).startswith(self._session):
            self._answer(message["id"], message)
            return
        _drop_tasks(look_up(message, "result.capabilities"))
        self._client.send(message)

    def _answer(self, own_id: str, answer: Message) -> None:
        with self._changed:
            if (in_hand := self._calls.get(own_id)) and not in_hand.answer.done():
                in_hand.answer.set_result(answer)

    def _begin(self, request: Message) -> None:
        if "id" not in request:
            return  # a call that wants no answer is not MCP
        name, arguments = look_up(request, "params.name"), look_up(request, "params.arguments")
        if not isinstance(name, str) or not isinstance(arguments, (dict, type(None))):
            self._reject(
                request["id"], INVALID_PARAMS, "A tool call needs a name, and arguments as an object."
            )
        elif len(self._calls) >= MOST_CALLS:
            busy = refusal({"reason": f"{MOST_CALLS} calls are under way already.", "retry_after": 1})
            self._client.send({"jsonrpc": "2.0", "id": request["id"], "result": error_result(busy)})
        else:
            in_hand = _InHand(request, next(self._own_ids))
            with self._changed:
                self._calls[in_hand.own_id] = in_hand
            threading.Thread(target=self._see_through, args=(in_hand,), daemon=True).start()

    def _cancel(self, request_id: object, message: Message) -> None:
        with self._changed:
            in_hand = next((each for each in self._calls.values() if each.request["id"] == request_id), None)
            if in_hand:
                in_hand.answer.cancel()
                if not in_hand.is_sent:
                    return
                message["params"]["requestId"] = in_hand.own_id
        self._server.send(message)

    def _see_through(self, in_hand: _InHand) -> None:
        try:
            answer = self._checked_answer(in_hand)
        except ToolCallError as error:
            answer = {"result": error_result(str(error))}
        except Exception as error:
            answer = {"error": {"code": INTERNAL_ERROR, "message": f"hookbus failed: {describe(error)}"}}
        if not in_hand.answer.cancelled():
            self._client.send(answer | {"jsonrpc": "2.0", "id": in_hand.request["id"]})
        with self._changed:
            del self._calls[in_hand.own_id]
            self._changed.notify_all()

    def _checked_answer(self, in_hand: _InHand) -> Message:
        params = in_hand.request["params"]
        call = self._checkpoint.call(
            params["name"], params.get("arguments") or {}, session=self._session, kind=MCP
        )
        params["arguments"] = call.before()
        params.pop("task", None)
        _drop_tasks(look_up(params.get("_meta"), "io.modelcontextprotocol/clientCapabilities"))
        with self._changed:
            if self._server_ended or in_hand.answer.done():
                raise ToolCallError(refusal({"reason": "The server has ended."}), ran=False)
            in_hand.is_sent = True
        self._server.send(in_hand.request | {"id": in_hand.own_id})
        return _checked(call, in_hand.answer.result())

    def _reject(self, request_id: object, code: int, text: str) -> None:
        self._client.send({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}})


def _checked(call: Call, answer: Message) -> Message:
    match answer:
        case {"error": error} if error is not None:
            only_words = isinstance(error, dict) and error.keys() <= {"code", "message"}
            call.after_error(str(error.get("message") if only_words else error))
            return {"error": error}
        case {"result": {"resultType": "input_required"} as question} if "content" not in question:
            return {"result": question}  # for the client, which then calls again
        case {"result": dict(result)} if result.keys() & {"content", "structuredContent"}:
            output = Output({"content": []} | result)
            if output.is_error:
                call.after_error(output.error)
                return {"result": result}
            return {"result": output.changed_to(call.after(output.shown))}
    raise ToolCallError(NOT_A_RESULT)


def _drop_tasks(capabilities: object) -> None:
    """A background task's output would come by another way, so neither side is offered tasks."""
    if isinstance(capabilities, dict):
        capabilities.pop("tasks", None)
        if isinstance(extensions := capabilities.get("extensions"), dict):
            extensions.pop("io.modelcontextprotocol/tasks", None)
