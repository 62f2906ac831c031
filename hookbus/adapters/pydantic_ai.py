"""The guard for Pydantic AI."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from hookbus.adapters.checkpoint import Call, Checkpoint, Session, ToolCallError
from hookbus.adapters.publisher import AnyBus
from hookbus.adapters.tool_kinds import Tools
from hookbus.extras import needing_extra

with needing_extra("pydantic-ai", "The guard for Pydantic AI"):
    from pydantic_ai import RunContext, ToolReturn
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

__all__ = ["Guard"]


@dataclass(init=False, eq=False)
class Guard(AbstractCapability[Any]):
    """`Agent(model, capabilities=[Guard(bus)])` guards all of the agent's tools and toolsets."""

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

    # Around the toolset and innermost, so that no other capability changes a call after it was checked.
    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self._checkpoint)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    @classmethod
    def get_serialization_name(cls) -> None:
        """A bus cannot be written into an agent's spec."""


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    checkpoint: Checkpoint

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call = self.checkpoint.call(name, tool_args, context=ctx, session=ctx.conversation_id or ctx.run_id)
        try:
            params = await call.abefore()
            try:
                result = await super().call_tool(name, params, ctx, tool)
            except (ApprovalRequired, CallDeferred):  # a pause, and no error
                raise
            except Exception as error:
                await call.aafter_error(error)
                raise
            return await _checked(call, result)
        except ToolCallError as error:
            raise ToolFailed(str(error)) from None  # ModelRetry would end the run after a few refusals


async def _checked(call: Call, result: Any) -> Any:
    """Hooks see what the model would: a `ToolReturn`'s value and content, without its metadata."""
    if not isinstance(result, ToolReturn):
        return await call.aafter(result)
    if result.content is None:
        return replace(result, return_value=await call.aafter(result.return_value))
    both = await call.aafter({"return_value": result.return_value, "content": result.content})
    if not (isinstance(both, dict) and "return_value" in both):
        both = {"return_value": both}
    return replace(result, return_value=both["return_value"], content=both.get("content"))
