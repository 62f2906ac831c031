"""The guard for Pydantic AI."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Self

from hookbus.adapters.checkpoint import AnyBus, Checkpoint, Session
from hookbus.adapters.model_calls import ModelCall, UserMessages, stop_reason, text_of, with_text
from hookbus.adapters.tool_calls import ToolCall, ToolCallError
from hookbus.adapters.tool_kinds import Tools
from hookbus.errors import BlockedError
from hookbus.extras import needing_extra

with needing_extra("pydantic-ai", "The guard for Pydantic AI"):
    from pydantic_ai import ModelMessage, ModelResponse, RunContext, TextPart, ToolReturn, UserPromptPart
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import AgentRunError, ApprovalRequired, CallDeferred, ToolFailed
    from pydantic_ai.messages import TextContent
    from pydantic_ai.models import Model, ModelRequestContext, StreamedResponse
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

__all__ = ["Guard"]

_VALIDATORS_THAT_PASS_ALL = ("any", "dict[str,any]")  # of MCP tools, and of `Tool.from_schema`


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
        model_calls: bool = False,
    ) -> None:
        self._checkpoint = Checkpoint(bus, session, user, tools, review_wait)
        self._user_messages, self._guards_models = UserMessages(self._checkpoint), model_calls
        self._call: ModelCall | None = None  # the run's latest attempt

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self) if self._guards_models else self

    # Around the toolset and innermost, so that no other capability changes a call after it was checked.
    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self._checkpoint)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    @classmethod
    def get_serialization_name(cls) -> None:
        """A bus cannot be written into an agent's spec."""

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._guards_models:
            messages, model = request_context.messages, request_context.model.model_name
            with _ending_the_run():
                texts = await self._user_messages.acheck(*_said(messages, ctx), ctx, _session(ctx))
            request_context.messages = _with_said(messages, ctx, texts)
            self._call = ModelCall(self._checkpoint, model, ctx, _session(ctx))
        return request_context

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _GuardedModel(model, self._call) if self._call else None


def _session(ctx: RunContext[Any]) -> str | None:
    return ctx.conversation_id or ctx.run_id


# Tool calls


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    checkpoint: Checkpoint

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        is_raw = getattr(tool.args_validator, "title", None) in _VALIDATORS_THAT_PASS_ALL
        call = ToolCall(
            self.checkpoint,
            name,
            tool_args,
            context=ctx,
            session=_session(ctx),
            schema=tool.tool_def.parameters_json_schema if is_raw else None,
            pauses=(ApprovalRequired, CallDeferred),
            resumes=ctx.tool_call_id,
        )
        try:
            params = await call.abefore()
            async with call:
                result = await super().call_tool(name, params, ctx, tool)
            return await _checked(call, result)
        except ToolCallError as error:
            raise ToolFailed(str(error)) from None  # ModelRetry would end the run after a few refusals


async def _checked(call: ToolCall, result: Any) -> Any:
    """Hooks see what the model would: a `ToolReturn`'s value and content, without its metadata."""
    if not isinstance(result, ToolReturn):
        return await call.aafter(result)
    if result.content is None:
        return replace(result, return_value=await call.aafter(result.return_value))
    both = await call.aafter({"return_value": result.return_value, "content": result.content})
    if not (isinstance(both, dict) and "return_value" in both):
        both = {"return_value": both}
    return replace(result, return_value=both["return_value"], content=both.get("content"))


# Model calls


class _GuardedModel(WrapperModel):
    def __init__(self, wrapped: Model, call: ModelCall) -> None:
        super().__init__(wrapped)
        self._call = call

    async def request(self, *arguments: Any, **options: Any) -> ModelResponse:
        with _ending_the_run():
            async with self._call:
                response = await super().request(*arguments, **options)
                self._call.report(_reply(response), response.usage)
        return _with_reply(response, self._call.content)

    @asynccontextmanager
    async def request_stream(self, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        with _ending_the_run():
            async with AsyncExitStack() as open_call:
                await open_call.enter_async_context(self._call)
                async with super().request_stream(*arguments, **options) as stream:
                    try:
                        yield _CheckedStream(stream, self._call, open_call)
                    finally:  # a stream that is cut short is charged for what it reported until then
                        self._call.report(_reply(stream.get()), stream.usage)


class _CheckedStream:
    """Publishes the answer as soon as its last event has passed, before the run's output is made of it."""

    def __init__(self, stream: StreamedResponse, call: ModelCall, open_call: AsyncExitStack) -> None:
        vars(self).update(_stream=stream, _call=call, _open_call=open_call, _checked=[])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._stream, name, value)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for event in self._stream:
            yield event
        if not self._checked:
            self._call.report(_reply(self._stream.get()), self._stream.usage)
            try:
                with _ending_the_run():
                    await self._open_call.aclose()
            finally:
                self._checked.append(self._call.content)

    def get(self) -> ModelResponse:
        response: ModelResponse = self._stream.get()
        return _with_reply(response, self._checked[0]) if self._checked else response


@contextmanager
def _ending_the_run() -> Iterator[None]:
    try:
        yield
    except BlockedError as error:
        raise AgentRunError(stop_reason(error)) from error


def _reply(response: ModelResponse) -> str:
    return "\n".join(part.content for part in response.parts if isinstance(part, TextPart))


def _with_reply(response: ModelResponse, text: Any) -> ModelResponse:
    if text == _reply(response):
        return response
    first = next((index for index, part in enumerate(response.parts) if isinstance(part, TextPart)), 0)
    others = [part for part in response.parts[first:] if not isinstance(part, TextPart)]
    return replace(response, parts=[*response.parts[:first], TextPart(str(text or "")), *others])


def _prompts(message: ModelMessage, ctx: RunContext[Any]) -> list[UserPromptPart]:
    """Beside a tool's return, a prompt is that tool's `content`, unless the run began with it."""
    prompts = [part for part in message.parts if isinstance(part, UserPromptPart)]
    if any(part.part_kind == "tool-return" for part in message.parts):
        return [part for part in prompts if part.content == ctx.prompt]
    return prompts


def _content(prompt: UserPromptPart) -> Any:
    if isinstance(prompt.content, str):
        return prompt.content
    return [each.content if isinstance(each, TextContent) else each for each in prompt.content]


def _said(messages: Sequence[ModelMessage], ctx: RunContext[Any]) -> tuple[list[str], int]:
    """The user's texts, and how many of them have no answer yet."""
    unanswered = takewhile(lambda message: message.kind == "request", reversed(messages))
    texts = [text_of(_content(prompt)) for message in messages for prompt in _prompts(message, ctx)]
    return texts, sum(len(_prompts(message, ctx)) for message in unanswered)


def _with_said(messages: Sequence[ModelMessage], ctx: RunContext[Any], texts: list[str]) -> list[Any]:
    prompts = (prompt for message in messages for prompt in _prompts(message, ctx))
    changed = {
        id(prompt): replace(prompt, content=with_text(_content(prompt), text))
        for prompt, text in zip(prompts, texts, strict=True)
        if text != text_of(_content(prompt))
    }

    def with_changed_parts(message: Any) -> Any:
        if changed.keys().isdisjoint(map(id, message.parts)):
            return message
        return replace(message, parts=[changed.get(id(part), part) for part in message.parts])

    return [with_changed_parts(message) for message in messages]
