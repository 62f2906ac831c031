"""The guard for LangChain and LangGraph."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any

from hookbus.adapters.checkpoint import Call, Checkpoint, Session, ToolCallError
from hookbus.adapters.publisher import AnyBus
from hookbus.adapters.tool_kinds import Tools
from hookbus.extras import needing_extra

with needing_extra("langchain", "The guard for LangChain and LangGraph"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import ToolMessage
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode, msg_content_output
    from langgraph.types import Command

__all__ = ["Guard"]

Response = ToolMessage | Command[Any]


class Guard(AgentMiddleware[Any, Any, Any]):
    """`create_agent(model, tools, middleware=[Guard(bus)])`, or `Guard(bus).tool_node(tools)` in a graph.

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
    ) -> None:
        super().__init__()
        self._checkpoint = Checkpoint(bus, session, user, tools, review_wait)

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """LangGraph's `ToolNode(tools, **options)`, guarded."""
        return ToolNode(
            tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options
        )

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Response]
    ) -> Response:
        call = self._call(request)
        try:
            checked = _with_args(request, call.before())
            try:
                response = handler(checked)
            except GraphBubbleUp:  # an interrupt or a jump, and no error
                raise
            except Exception as error:
                call.after_error(error)
                raise
            for answer in _answers(response, request):
                if answer.status == "error":
                    call.after_error(answer.text)
                else:
                    _set_content(answer, call.after(answer.content))
            return response
        except ToolCallError as error:
            return _message(request, str(error), status="error")

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Response]]
    ) -> Response:
        call = self._call(request)
        try:
            checked = _with_args(request, await call.abefore())
            try:
                response = await handler(checked)
            except GraphBubbleUp:
                raise
            except Exception as error:
                await call.aafter_error(error)
                raise
            for answer in _answers(response, request):
                if answer.status == "error":
                    await call.aafter_error(answer.text)
                else:
                    _set_content(answer, await call.aafter(answer.content))
            return response
        except ToolCallError as error:
            return _message(request, str(error), status="error")

    def _call(self, request: ToolCallRequest) -> Call:
        name, args = request.tool_call["name"], request.tool_call["args"]
        return self._checkpoint.call(name, args, context=request.runtime, session=_thread(request))


def _thread(request: ToolCallRequest) -> object:
    """The thread's id. Without one, the first message's id is all that stays the same during a run."""
    config = getattr(request.runtime, "config", None) or {}
    if (thread := config.get("configurable", {}).get("thread_id")) is not None:
        return thread
    state = request.state
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return getattr(messages[0], "id", None) if isinstance(messages, list) and messages else None


def _with_args(request: ToolCallRequest, args: dict[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": args})


def _message(request: ToolCallRequest, text: str, **fields: Any) -> ToolMessage:
    return ToolMessage(text, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], **fields)


def _set_content(answer: ToolMessage, content: Any) -> None:
    if content is not answer.content:
        answer.content = msg_content_output(content)  # type: ignore[assignment]


def _answers(response: Response, request: ToolCallRequest) -> list[ToolMessage]:
    """What the model will read. A `Command` with no message is still reported, as an empty one."""
    if isinstance(response, ToolMessage):
        return [response]
    found = [each for each in _tool_messages(response) if each.tool_call_id == request.tool_call["id"]]
    return found or [_message(request, "")]


def _tool_messages(value: Any) -> Iterator[ToolMessage]:
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        update = getattr(value.update, "__dict__", value.update)  # a state may be a dataclass or a model
        yield from _tool_messages(list(update.values()) if isinstance(update, Mapping) else update)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _tool_messages(item)
