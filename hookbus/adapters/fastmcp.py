"""The guard for FastMCP servers."""

from __future__ import annotations

from typing import Any

from hookbus.adapters.checkpoint import AnyBus, Checkpoint, Session
from hookbus.adapters.mcp.results import NOT_A_RESULT, Output, error_result, round_token
from hookbus.adapters.schemas import Schema
from hookbus.adapters.tool_calls import ToolCall, ToolCallError
from hookbus.adapters.tool_kinds import Tools
from hookbus.chain.event import new_id
from hookbus.chain.matchers import look_up
from hookbus.extras import needing_extra

with needing_extra("fastmcp", "The guard for FastMCP"):
    from fastmcp import Context
    from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
    from fastmcp.tools.base import InputRequiredToolResult, ToolResult
    from fastmcp.utilities.versions import VersionSpec
    from mcp.types import CallToolRequestParams, CallToolResult

__all__ = ["Guard"]


class Guard(Middleware):
    """`server.add_middleware(Guard(bus))` guards every tool of a server, or of a proxy.

    Add it last, so that no other middleware changes a call after it was checked.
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
        self._checkpoint = Checkpoint(bus, session, user, tools, review_wait)
        self._own_session = new_id()

    async def on_call_tool(
        self,
        context: MiddlewareContext[CallToolRequestParams],
        call_next: CallNext[CallToolRequestParams, ToolResult],
    ) -> ToolResult:
        message, server_context = context.message, context.fastmcp_context
        call = ToolCall(
            self._checkpoint,
            message.name,
            message.arguments or {},
            context=server_context,
            session=self._session_of(server_context),
            schema=await _schema(server_context, message),
            is_mcp=True,
            resumes=round_token(message.request_state, message.input_responses),
        )
        try:
            checked = message.model_copy(update={"arguments": await call.abefore()})
            async with call:
                result = await call_next(context.copy(message=checked))
            return await _checked(call, result)
        except ToolCallError as error:
            return _from_json(error_result(str(error)))

    def _session_of(self, context: Context | None) -> str | None:
        """Not FastMCP's `session_id`: it can be new for each call, and then hooks would remember nothing."""
        request = context.request_context.request if context and context.request_context else None
        if request is None:  # over stdio a server has one client
            return self._own_session
        session: str | None = request.headers.get("mcp-session-id") or request.query_params.get("session_id")
        return session


async def _schema(context: Context | None, message: CallToolRequestParams) -> Schema | None:
    if context is None:
        return None
    wanted = look_up(message.meta, "fastmcp.version")
    bounds = {"eq": wanted} if isinstance(wanted, str) else wanted
    tool = await context.fastmcp.get_tool(message.name, version=VersionSpec(**bounds) if bounds else None)
    return tool.parameters if tool else None


async def _checked(call: ToolCall, result: object) -> ToolResult:
    if isinstance(result, InputRequiredToolResult):  # a question to the client, which then calls again
        call.pause(round_token(result.input_required.request_state, result.input_required.input_requests))
        return result
    if not isinstance(result, ToolResult):
        raise ToolCallError(NOT_A_RESULT)
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    structured = {} if result.structured_content is None else {"structuredContent": result.structured_content}
    output = Output({"content": blocks, **structured, "isError": result.is_error, "_meta": result.meta})
    if output.is_error:
        await call.aafter_error(output.error)
        return result
    value = await call.aafter(output.shown)
    return result if value is output.shown else _from_json(output.changed_to(value))


def _from_json(result: dict[str, Any]) -> ToolResult:
    return ToolResult.from_mcp_result(CallToolResult.model_validate(result))
