"""Stands between an MCP client and server. Tool calls are checked, and if asked resources and prompts too."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

from hookbus.adapters.checkpoint import Checkpoint
from hookbus.adapters.mcp.catalog import Catalog
from hookbus.adapters.mcp.protocol import (
    CAPABILITIES,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    VERSION,
    McpServer,
    Message,
    answer_to,
    failure,
    parse,
)
from hookbus.adapters.mcp.results import NOT_A_RESULT, Output, error_result, round_token
from hookbus.adapters.mcp.stdio import LEAVING_SECONDS, Pipes
from hookbus.adapters.refusals import refusal
from hookbus.adapters.schemas import Schema
from hookbus.adapters.tool_calls import ToolCall, ToolCallError
from hookbus.chain.drivers import in_thread
from hookbus.chain.event import new_id
from hookbus.chain.matchers import look_up
from hookbus.errors import HookbusError, describe
from hookbus.text.printable import safe

CALL, LIST, RESOURCE, PROMPT = "tools/call", "tools/list", "resources/read", "prompts/get"
MOST_CALLS = 256
FINISHING_SECONDS = 30  # for the open requests, once either side has ended
LISTING_SECONDS = 30

_SERVER_ENDED = failure(INTERNAL_ERROR, "The server ended before it answered. The tool may have run.")
# Which params of a request hooks see, and which parts of its result.
_ASKED = {RESOURCE: ("uri",), PROMPT: ("name", "arguments")}
_ANSWERED = {RESOURCE: ("contents",), PROMPT: ("description", "messages")}


@dataclass
class _OpenRequest:
    """The server knows a client's request by an id of ours, so that no answer slips past unchecked."""

    message: Message
    own_id: str
    cancelled: threading.Event = field(default_factory=threading.Event)
    is_sent: bool = False


class McpProxy:
    """`also` holds the other methods to check, of RESOURCE and PROMPT."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        client: Pipes,
        server: McpServer,
        catalog: Catalog,
        also: Collection[str] = (),
    ) -> None:
        self._checkpoint, self._client, self._server, self._catalog = checkpoint, client, server, catalog
        self._methods = (CALL, LIST, *also)
        self._session, self._numbers = new_id(), itertools.count(1)
        self._requests: dict[str, _OpenRequest] = {}
        self._answers: dict[str, Future[Message]] = {}  # by our own id: what the server still owes us
        self._passed_on: set[str] = set()  # the ids of the client's requests that it answers directly
        self._changed = threading.Condition()
        self._server_ended = False

    def serve(self) -> int:
        """Relays until either side ends. Returns the server's exit status if that was first, else 0."""
        from_client, from_server = in_thread(self._relay_client), in_thread(self._relay_server)
        try:
            ended = wait([from_client, from_server], return_when=FIRST_COMPLETED).done
            with self._changed:
                self._changed.wait_for(self._is_idle, FINISHING_SECONDS)
            for relay in ended:
                relay.result()
            in_thread(self._server.end)  # a server that has stopped reading would hold this up
            wait([from_server], LEAVING_SECONDS)
        finally:
            status = self._server.stop(is_leaving=from_server.done())
        return 0 if from_client in ended else status

    def _is_idle(self) -> bool:
        return all(request.cancelled.is_set() for request in self._requests.values())

    def _relay_client(self) -> None:
        for line in self._client.receive():
            match message := parse(line):
                case {"method": method} if method in self._methods:
                    self._begin(message)
                case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                    self._cancel(request_id, message)
                case dict():
                    if "method" in message and "id" in message:
                        self._passed_on.add(str(message["id"]))
                    self._server.send(message)
                case list():
                    self._reject(None, INVALID_REQUEST, "Batches are not supported. Send one message a line.")
                case _:
                    self._reject(None, PARSE_ERROR, "This line is not a JSON-RPC message.")

    def _relay_server(self) -> None:
        try:
            for line in self._server.receive():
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
                for own_id in list(self._answers):
                    self._answer(own_id, _SERVER_ENDED)

    def _from_server(self, message: Message) -> None:
        message_id = str(message.get("id"))
        if message_id.startswith(self._session):
            if "method" in message:  # our own request, echoed
                message = failure(METHOD_NOT_FOUND, "This is no MCP server.")
            self._answer(message_id, message)
        elif "method" in message or message.get("id") is None:
            if message.get("method") == "notifications/tools/list_changed":
                self._catalog.forget()
            self._client.send(message)
        elif message_id in self._passed_on:  # any other answer could pose as one that was checked
            self._passed_on.discard(message_id)
            _drop_tasks(look_up(message, "result.capabilities"))
            self._client.send(message)

    def _answer(self, own_id: str, answer: Message) -> None:
        with self._changed:
            if awaited := self._answers.pop(own_id, None):
                awaited.set_result(answer)

    def _begin(self, message: Message) -> None:
        if "id" not in message:
            return  # a call that wants no answer is not MCP
        if mistake := _mistake(message):
            self._reject(message["id"], INVALID_PARAMS, mistake)
        elif len(self._requests) >= MOST_CALLS:
            busy = refusal({"reason": f"{MOST_CALLS} calls are under way already.", "retry_after": 1})
            self._client.send(answer_to(message["id"], _refused(message, busy)))
        else:
            request = _OpenRequest(message, self._new_id())
            with self._changed:
                self._requests[request.own_id] = request
            threading.Thread(target=self._handle, args=(request,), daemon=True).start()

    def _cancel(self, request_id: object, message: Message) -> None:
        self._passed_on.discard(str(request_id))
        with self._changed:
            open_calls = (each for each in self._requests.values() if not each.cancelled.is_set())
            if request := next((each for each in open_calls if each.message["id"] == request_id), None):
                request.cancelled.set()
                if not request.is_sent:
                    return
                self._answer(request.own_id, {})
                message["params"]["requestId"] = request.own_id
        self._server.send(message)

    def _handle(self, request: _OpenRequest) -> None:
        method = request.message["method"]
        check = {CALL: self._call_tool, LIST: self._list_tools}.get(method, self._read)
        try:
            answer = check(request)
        except ToolCallError as error:
            answer = _refused(request.message, str(error))
        except Exception as error:
            answer = failure(INTERNAL_ERROR, f"hookbus failed: {describe(error)}")
        if not request.cancelled.is_set():
            self._client.send(answer_to(request.message["id"], answer))
        with self._changed:
            del self._requests[request.own_id]
            self._changed.notify_all()

    def _call_tool(self, request: _OpenRequest) -> Message:
        params = request.message["params"]
        params.pop("task", None)
        _drop_tasks(look_up(params.get("_meta"), CAPABILITIES))
        try:
            schema = self._catalog.check(params["name"], lambda page: self._list_page(page, params))
        except HookbusError as error:
            raise ToolCallError(refusal({"status": "blocked", "reason": str(error)}), ran=False) from None
        call = self._call(request, params["name"], params.get("arguments") or {}, schema)
        params["arguments"] = call.before()
        match answer := self._forward(request):
            case {"result": dict(result)} if _is_answered(answer, ("content", "structuredContent")):
                output = Output({"content": []} | result)
                if output.is_error:
                    call.after_error(output.error)
                    return {"result": result}
                return {"result": output.changed_to(call.after(output.shown))}
        return _without_output(call, answer)

    def _read(self, request: _OpenRequest) -> Message:
        """Hooks see a resource or a prompt as a call of the tool `resources/read` or `prompts/get`."""
        method, params = request.message["method"], request.message["params"]
        asked = {key: params.pop(key) for key in _ASKED[method] if key in params}
        call = self._call(request, method, asked, None)
        params.update(call.before())
        match answer := self._forward(request):
            case {"result": dict(result)} if _is_answered(answer, _ANSWERED[method]):
                shown = {key: result.pop(key) for key in _ANSWERED[method] if key in result}
                if not isinstance(checked := call.after(shown), dict):
                    raise HookbusError("A hook left data.result as something other than a mapping.")
                return {"result": result | checked}
        return _without_output(call, answer)

    def _list_tools(self, request: _OpenRequest) -> Message:
        answer = self._forward(request)
        if isinstance(result := answer.get("result"), dict) and "tools" in result:
            result["tools"] = self._catalog.offered(result["tools"])
        return answer

    def _call(self, request: _OpenRequest, tool: str, params: Message, schema: Schema | None) -> ToolCall:
        asked = request.message["params"]
        resumes = round_token(asked.get("requestState"), asked.get("inputResponses"))
        call = ToolCall(
            self._checkpoint, tool, params, session=self._session, schema=schema, is_mcp=True, resumes=resumes
        )
        call.cancelled = request.cancelled
        return call

    def _forward(self, request: _OpenRequest) -> Message:
        with self._changed:
            if self._server_ended or request.cancelled.is_set():
                raise ToolCallError(refusal({"reason": "The server has ended."}), ran=False)
            answer = self._answers[request.own_id] = Future()
            request.is_sent = True
        self._server.send(request.message | {"id": request.own_id})
        return answer.result()

    def _list_page(self, page: Message, call_params: Message) -> Message:
        """Asks for ourselves, in the version of the protocol that the client's call is in."""
        meta, own_id = call_params.get("_meta"), self._new_id()
        if look_up(meta, VERSION):
            page = page | {"_meta": {key: look_up(meta, key) for key in (VERSION, CAPABILITIES)}}
        with self._changed:
            if self._server_ended:
                raise HookbusError("The server has ended.")
            answer = self._answers[own_id] = Future()
        self._server.send({"jsonrpc": "2.0", "id": own_id, "method": LIST, "params": page})
        if not wait([answer], LISTING_SECONDS).done:
            self._answer(own_id, failure(INTERNAL_ERROR, f"It gave no answer in {LISTING_SECONDS} s."))
        return answer.result()

    def _new_id(self) -> str:
        return f"{self._session}-{next(self._numbers)}"

    def _reject(self, request_id: object, code: int, text: str) -> None:
        self._client.send(answer_to(request_id, failure(code, text)))


def _mistake(request: Message) -> str | None:
    if request["method"] == LIST:
        return None
    if request["method"] == RESOURCE:
        return None if isinstance(look_up(request, "params.uri"), str) else "This request needs a uri."
    name, arguments = look_up(request, "params.name"), look_up(request, "params.arguments")
    is_sound = isinstance(name, str) and isinstance(arguments, (dict, type(None)))
    return None if is_sound else "This request needs a name, and arguments as an object."


def _refused(request: Message, text: str) -> Message:
    """Only a tool's result can carry an error for the model to read."""
    return {"result": error_result(text)} if request["method"] == CALL else failure(INTERNAL_ERROR, text)


def _is_answered(answer: Message, parts: tuple[str, ...]) -> bool:
    return answer.get("error") is None and any(part in answer["result"] for part in parts)


def _without_output(call: ToolCall, answer: Message) -> Message:
    match answer:
        case {"error": error} if error is not None:
            is_only_text = isinstance(error, dict) and error.keys() <= {"code", "message"}
            call.after_error(str(error.get("message") if is_only_text else error))
            return {"error": error}
        case {"result": {"resultType": "input_required"} as question}:  # the client will call again
            call.pause(round_token(question.get("requestState"), question.get("inputRequests")))
            return {"result": question}
    raise ToolCallError(NOT_A_RESULT)


def _drop_tasks(capabilities: object) -> None:
    """A background task's output would come by another way, so neither side is offered tasks."""
    if isinstance(capabilities, dict):
        capabilities.pop("tasks", None)
        if isinstance(extensions := capabilities.get("extensions"), dict):
            extensions.pop("io.modelcontextprotocol/tasks", None)
