"""How the OpenAI Agents SDK's model calls are put behind the guard."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from itertools import takewhile
from typing import Any

import agents
from agents import GuardrailFunctionOutput, Model, ModelResponse, ModelSettings, RunConfig
from agents.run_internal import run_loop

from hookbus.adapters.model_calls import ModelCall, stop_reason, text_of, with_text
from hookbus.errors import BlockedError

CheckMessages = Callable[[list[str], int], Awaitable[list[str]]]
"""`UserMessages.acheck`, for one run."""

WRAP_MODEL = "_hookbus_wrap_model"
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


@functools.cache
def intercept_models() -> None:
    """An agent with the attribute `WRAP_MODEL` may then wrap the model of each turn. Others are left alone.

    A `RunConfig` can replace an agent's model, and the SDK's lifecycle hooks are told neither which model
    is called nor that it failed. So only the function by which the runner picks the model will do.
    """
    get_model = run_loop.get_model

    def get_guarded_model(agent: Any, run_config: RunConfig) -> Any:
        model, wrap = get_model(agent, run_config), getattr(agent, WRAP_MODEL, None)
        return wrap(agent, model, run_config) if wrap else model

    run_loop.get_model = get_guarded_model


class GuardedModel:
    """No subclass of `Model`, so that all else that the runner asks goes to the real one."""

    def __init__(self, model: Model, agent: Any, call: ModelCall, check_messages: CheckMessages) -> None:
        self._model, self._agent, self._call, self._check_messages = model, agent, call, check_messages

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(
        self, system_instructions: Any, input: Any, *rest: Any, **named: Any
    ) -> ModelResponse:
        with self._ending_the_run():
            input = await self._checked_input(input)
            async with self._call as call:
                response = await self._model.get_response(system_instructions, input, *rest, **named)
                call.report(_reply(response.output), response.usage)
        _change_reply(response.output, call.content)
        return response

    async def stream_response(
        self, system_instructions: Any, input: Any, settings: ModelSettings, *rest: Any, **named: Any
    ) -> AsyncIterator[Any]:
        """The last event is held back until the hooks have seen it, as the run's output is made from it."""
        last, done = None, []
        if settings.include_usage is None:  # away from OpenAI's own address, a stream has none unless asked
            settings = settings.resolve(ModelSettings(include_usage=True))
        with self._ending_the_run():
            input = await self._checked_input(input)
            async with self._call as call:
                stream: Any = self._model.stream_response(
                    system_instructions, input, settings, *rest, **named
                )
                async with aclosing(stream):
                    async for event in stream:
                        if event.type == "response.output_item.done":
                            done.append(event.item)
                        if event.type in _LAST_EVENTS:
                            last = event
                            last.response.output = last.response.output or done
                            call.report(_reply(last.response.output), last.response.usage)
                        else:
                            yield event
        if last:
            _change_reply(last.response.output, call.content)
            yield last

    async def _checked_input(self, given: Any) -> list[Any]:
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        said = [text_of(item["content"]) for item in items if _role(item) == "user"]
        unanswered = takewhile(lambda item: _role(item) in ("user", "system", "developer"), reversed(items))
        new = sum(_role(item) == "user" for item in unanswered)
        texts = iter(await self._check_messages(said, new))
        return [
            item | {"content": with_text(item["content"], next(texts))} if _role(item) == "user" else item
            for item in items
        ]

    @contextmanager
    def _ending_the_run(self) -> Iterator[None]:
        """As a guardrail of the SDK's own does, with the reason as its `output_info`."""
        try:
            yield
        except BlockedError as error:
            output = GuardrailFunctionOutput(stop_reason(error), tripwire_triggered=True)
            tripped: Exception
            if error.result.name == "after_model_call":
                after = agents.OutputGuardrail(lambda *_: output, "hookbus")
                result = agents.OutputGuardrailResult(after, None, self._agent, output)
                tripped = agents.OutputGuardrailTripwireTriggered(result)
            else:
                before = agents.InputGuardrail(lambda *_: output, "hookbus")
                tripped = agents.InputGuardrailTripwireTriggered(agents.InputGuardrailResult(before, output))
            tripped.args = (output.output_info,)
            raise tripped from error


def _role(item: Any) -> object:
    return item.get("role") if isinstance(item, dict) else None


def _text_parts(output: list[Any]) -> list[Any]:
    messages = (item for item in output if item.type == "message")
    return [part for message in messages for part in message.content if part.type == "output_text"]


def _reply(output: list[Any]) -> str:
    return "\n".join(part.text for part in _text_parts(output))


def _change_reply(output: list[Any], text: Any) -> None:
    """The text goes into the last part, which is the one that the SDK makes the final output of."""
    if text != _reply(output) and (parts := _text_parts(output)):
        for part in parts:
            part.text, part.annotations = "", []
        parts[-1].text = "" if text is None else str(text)
