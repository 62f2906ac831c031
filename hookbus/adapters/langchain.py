"""The guard for LangChain and LangGraph."""

from __future__ import annotations

import inspect
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from hookbus.adapters.checkpoint import AnyBus, Checkpoint, Session
from hookbus.adapters.model_calls import ModelCall, UserMessages, stop_reason, text_of, with_text
from hookbus.adapters.schemas import Schema
from hookbus.adapters.tool_calls import Describe, ToolCall, ToolCallError
from hookbus.adapters.tool_kinds import ToolKind, Tools, call_fields
from hookbus.errors import BlockedError, ConfigError
from hookbus.extras import needing_extra

with needing_extra("langchain", "The guard for LangChain and LangGraph"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import ExtendedModelResponse
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
    from langchain_core.prompt_values import PromptValue
    from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableLambda
    from langchain_core.runnables.config import ensure_config
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_function
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode, msg_content_output
    from langgraph.runtime import get_runtime
    from langgraph.types import Command
    from pydantic import PydanticUserError, TypeAdapter

__all__ = ["Guard"]

Response = ToolMessage | Command[Any]
Answer = ModelResponse[Any] | ExtendedModelResponse[Any]
AskModel = Callable[[ModelRequest[Any]], ModelResponse[Any]]
AsyncAskModel = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

_WRITER = "lc_source"  # marks a human message that no person wrote, such as a summary
_SHELL = ToolKind("shell", "shell")


class Guard(AgentMiddleware[Any, Any, Any]):
    """`create_agent(model, tools, middleware=[Guard(bus)])`. In a graph, use `tool_node` and `model`.

    Put it last among the middleware, so that no other changes a call after it was checked.
    """

    def __init__(
        self,
        bus: AnyBus,
        *,
        session: Session = None,
        user: Any = None,
        tools: Tools | None = None,
        review_wait: float = 0,
        model_calls: bool = False,
    ) -> None:
        super().__init__()
        self._checkpoint = Checkpoint(bus, session, user, tools, review_wait)
        self._user_messages, self._guards_models = UserMessages(self._checkpoint), model_calls

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """LangGraph's `ToolNode(tools, **options)`, guarded."""
        return ToolNode(
            tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options
        )

    def model(self, model: Runnable[Any, Any]) -> Runnable[Any, BaseMessage]:
        """A chat model, guarded, for a graph's own node to call. Bind its tools first."""
        _model_name(model)  # refuses now what is no chat model

        def invoke(given: Any, config: RunnableConfig) -> BaseMessage:
            def ask(request: ModelRequest[Any]) -> ModelResponse[Any]:
                return ModelResponse([request.model.invoke(request.messages, config)])

            return _message_in(self._call_model(_request(model, given), ask))

        async def ainvoke(given: Any, config: RunnableConfig) -> BaseMessage:
            async def ask(request: ModelRequest[Any]) -> ModelResponse[Any]:
                return ModelResponse([await request.model.ainvoke(request.messages, config)])

            return _message_in(await self._acall_model(_request(model, given), ask))

        return RunnableLambda(invoke, ainvoke, name="guarded_model")

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Response]
    ) -> Response:
        call = self._call(request)
        try:
            checked = _with_args(request, call.before())
            with call:
                response = handler(checked)
            for answer in _answers(response, request):
                if answer.is_error:
                    call.after_error(text_of(answer.content))
                else:
                    answer.change(call.after(answer.content))
            return response
        except ToolCallError as error:
            return _error_message(request, error)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Response]]
    ) -> Response:
        call = self._call(request)
        try:
            checked = _with_args(request, await call.abefore())
            async with call:
                response = await handler(checked)
            for answer in _answers(response, request):
                if answer.is_error:
                    await call.aafter_error(text_of(answer.content))
                else:
                    answer.change(await call.aafter(answer.content))
            return response
        except ToolCallError as error:
            return _error_message(request, error)

    def wrap_model_call(self, request: ModelRequest[Any], handler: AskModel) -> Answer:
        return self._call_model(request, handler) if self._guards_models else handler(request)

    async def awrap_model_call(self, request: ModelRequest[Any], handler: AsyncAskModel) -> Answer:
        return await (self._acall_model(request, handler) if self._guards_models else handler(request))

    def _call_model(self, request: ModelRequest[Any], ask: AskModel) -> Answer:
        model = _model_name(request.model)
        session = _thread(ensure_config(), request.state or request.messages)
        try:
            texts = self._user_messages.check(*_said(request.messages), request.runtime, session)
            with ModelCall(self._checkpoint, model, request.runtime, session) as call:
                response = ask(_to_send(request, texts))
                call.report(*_reply(response))
        except BlockedError as error:
            return _end_of_run(error)
        return _with_reply(response, call.content)

    async def _acall_model(self, request: ModelRequest[Any], ask: AsyncAskModel) -> Answer:
        model = _model_name(request.model)
        session = _thread(ensure_config(), request.state or request.messages)
        try:
            texts = await self._user_messages.acheck(*_said(request.messages), request.runtime, session)
            async with ModelCall(self._checkpoint, model, request.runtime, session) as call:
                response = await ask(_to_send(request, texts))
                call.report(*_reply(response))
        except BlockedError as error:
            return _end_of_run(error)
        return _with_reply(response, call.content)

    def _call(self, request: ToolCallRequest) -> ToolCall:
        return ToolCall(
            self._checkpoint,
            request.tool_call["name"],
            request.tool_call["args"],
            context=request.runtime,
            session=_thread(getattr(request.runtime, "config", None) or {}, request.state),
            schema=_schema(request.tool),
            describe=_describer(request.tool),
            pauses=(GraphBubbleUp,),  # an interrupt or a jump
            resumes=request.tool_call["id"],
        )


def _thread(config: Mapping[str, Any], state: Any) -> object:
    """The thread's id. Without one, the first message's id is all that stays the same during a run."""
    if (thread := config.get("configurable", {}).get("thread_id")) is not None:
        return thread
    return next(filter(None, (getattr(message, "id", None) for message in _messages_in(state))), None)


def _messages_in(state: Any) -> list[Any]:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return messages if isinstance(messages, list) else []


# Tool calls


def _schema(tool: BaseTool | None) -> Schema | None:
    try:
        return convert_to_openai_function(tool).get("parameters") if tool else None
    except PydanticUserError:  # it takes objects that no JSON describes, so no model can call it
        return None


def _describer(tool: BaseTool | None) -> Describe | None:
    """For the tools of LangChain's own middleware, which may be renamed, and whose paths are virtual."""
    function = getattr(tool, "func", None)
    module = getattr(function, "__module__", None)
    if module == "langchain.agents.middleware.shell_tool":
        return lambda params: _SHELL.describe(params) if params.get("command") else {"kind": "other"}
    if module != "langchain.agents.middleware.file_search" or function is None:
        return None
    root = str(inspect.getclosurevars(function).nonlocals["self"].root_path)

    def of_search(params: dict[str, Any]) -> dict[str, Any]:
        folder = str(params.get("path") or "").lstrip("/") or "."
        named = [os.path.join(folder, str(params["include"]))] if params.get("include") else []
        return call_fields("read", paths=[folder, *named], cwd=root)

    return of_search


def _with_args(request: ToolCallRequest, args: dict[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": args})


def _error_message(request: ToolCallRequest, error: ToolCallError) -> ToolMessage:
    asked = request.tool_call
    return ToolMessage(str(error), name=asked["name"], tool_call_id=asked["id"], status="error")


class _ToolAnswer:
    """A tool's message, which a `Command` may also hold as a dict."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields, self.content = fields, fields.get("content") or ""
        self.is_error = fields.get("status") == "error"

    def change(self, content: Any) -> None:
        if content is not self.content:
            self._fields["content"] = msg_content_output(content)


def _answers(response: Response, request: ToolCallRequest) -> list[_ToolAnswer]:
    """What the model will read. A `Command` with no message is still reported, as an empty one."""
    if isinstance(response, ToolMessage):
        return [_ToolAnswer(vars(response))]
    found = [*_messages_for(request.tool_call["id"], response), *_added_as_human(response, request.state)]
    return [_ToolAnswer(fields) for fields in found or [{}]]


def _added_as_human(response: Any, state: Any) -> Iterator[dict[str, Any]]:
    """A tool may add a human message, as some do for an image. It is output, and not the user's word."""
    for command in response if isinstance(response, list) else [response]:
        messages = _messages_in(getattr(command, "update", None))
        for index, given in enumerate(messages):
            if given not in _messages_in(state) and _is_said(message := convert_to_messages([given])[0]):
                message.additional_kwargs[_WRITER] = "tool"
                messages[index] = message
                yield vars(message)


def _messages_for(call_id: str | None, value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, ToolMessage):
        value = vars(value)
    if isinstance(value, Command):
        update = getattr(value.update, "__dict__", value.update)  # a state may be a dataclass or a model
        yield from _messages_for(call_id, update)
    elif isinstance(value, dict) and "tool_call_id" in value and "content" in value:
        if value["tool_call_id"] == call_id:
            yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _messages_for(call_id, item)


# Model calls


def _model_name(model: Any) -> str:
    while isinstance(model, RunnableBinding):
        model = model.bound
    if not isinstance(model, BaseChatModel) and not hasattr(model, "bind_tools"):
        raise ConfigError(
            f"Guard.model takes a chat model, not a {type(model).__name__}. Chain it afterwards."
        )
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id", "deployment_name"))
    return next((name for name in names if name and isinstance(name, str)), type(model).__name__)


def _reporting_usage(model: Any) -> Any:
    """Away from OpenAI's own address, its API reports a stream's usage only if asked."""
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": _reporting_usage(model.bound)})
    is_unset = getattr(model, "stream_usage", False) is None
    return model.model_copy(update={"stream_usage": True}) if is_unset else model


def _request(model: Any, given: Any) -> ModelRequest[Any]:
    """What middleware would get, from the input of a chat model."""
    if isinstance(given, PromptValue):
        given = given.to_messages()
    messages: list[Any] = convert_to_messages([given] if isinstance(given, str) else given)
    try:
        runtime = get_runtime()
    except (RuntimeError, KeyError):  # outside a graph
        runtime = None
    return ModelRequest(model=model, messages=messages, state={"messages": messages}, runtime=runtime)


def _message_in(answer: Answer) -> BaseMessage:
    return (answer if isinstance(answer, ModelResponse) else answer.model_response).result[0]


def _is_said(message: BaseMessage) -> bool:
    is_human = isinstance(message, HumanMessage) or getattr(message, "role", None) == "user"
    return is_human and _WRITER not in message.additional_kwargs


def _said(messages: Sequence[BaseMessage]) -> tuple[list[str], int]:
    """The user's texts, and how many of them have no answer yet."""
    unanswered = takewhile(lambda each: not isinstance(each, (AIMessage, ToolMessage)), reversed(messages))
    return [text_of(each.content) for each in messages if _is_said(each)], sum(map(_is_said, unanswered))


def _to_send(request: ModelRequest[Any], texts: list[str]) -> ModelRequest[Any]:
    """The request with the user's texts as the hooks left them."""
    checked = iter(texts)
    messages = [_with_text(each, next(checked)) if _is_said(each) else each for each in request.messages]
    return request.override(messages=messages, model=_reporting_usage(request.model))


def _with_text(message: Any, text: str) -> Any:
    content = with_text(message.content, text)
    return message if content is message.content else message.model_copy(update={"content": content})


def _reply(response: ModelResponse[Any]) -> tuple[str, Any]:
    return text_of(response.result[0].content), getattr(response.result[0], "usage_metadata", None)


def _with_reply(response: ModelResponse[Any], text: str) -> ModelResponse[Any]:
    reply, *others = response.result
    if (changed := _with_text(reply, text)) is reply:
        return response
    structured = response.structured_response
    if structured is not None and not others:  # it was parsed from the text, so it must be parsed again
        structured = TypeAdapter(type(structured)).validate_json(text)
    return ModelResponse([changed, *others], structured)


def _end_of_run(error: BlockedError) -> ExtendedModelResponse[Any]:
    """As LangChain's own limits end a run: with a last message that gives the reason."""
    last_words: ModelResponse[Any] = ModelResponse([AIMessage(stop_reason(error))])
    return ExtendedModelResponse(last_words, Command(update={"jump_to": "end"}))
