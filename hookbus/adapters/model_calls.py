"""Publishes what the user said and each model call, for the frameworks' guards and for direct use."""

from __future__ import annotations

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, Self

from hookbus.adapters.changes import with_changes
from hookbus.adapters.checkpoint import AnyBus, Caller, Checkpoint, Session, no_verdict
from hookbus.adapters.refusals import why
from hookbus.adapters.tool_calls import in_tool
from hookbus.bus.values import tool_value
from hookbus.chain.event import Event
from hookbus.chain.matchers import look_up
from hookbus.chain.result import Result
from hookbus.errors import BlockedError, ConfigError, describe

WITHHELD_MESSAGE = "[This message was withheld by hookbus.]"
_MESSAGES_REMEMBERED = 20_000

# Where providers and frameworks report each count: the first that is present holds. "+" adds a part that
# is left out of it: Anthropic's input lacks the cached tokens, and Google's output lacks the thinking.
_USAGE = {
    "input_tokens": (
        "prompt_tokens",
        "input_tokens+cache_read_input_tokens+cache_creation_input_tokens",
        "prompt_token_count+tool_use_prompt_token_count",
    ),
    "output_tokens": ("completion_tokens", "output_tokens", "candidates_token_count+thoughts_token_count"),
    "cached_tokens": (
        *("cached_tokens", "prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
        *("cache_read_input_tokens", "cached_content_token_count"),
        *("input_token_details.cache_read", "cache_read_tokens"),
    ),
}


class ModelGuard:
    """Puts the user's messages and the model's calls before the hooks, around a provider's own SDK.

    Whatever the hooks stop raises `BlockedError`.
    """

    def __init__(
        self, bus: AnyBus, *, session: Session = None, user: Any = None, review_wait: float = 0
    ) -> None:
        self._checkpoint = Checkpoint(bus, session, user, None, review_wait)

    def message(self, text: str) -> str:
        """What the user said, as the hooks left it."""
        return _text_in(self._checkpoint.publish(self._message_event(text)), text)

    async def amessage(self, text: str) -> str:
        return _text_in(await self._checkpoint.apublish(self._message_event(text)), text)

    def call(self, model: str) -> ModelCall:
        """For `with` or `async with`, around one request to the provider."""
        return ModelCall(self._checkpoint, model)

    def _message_event(self, text: str) -> Event:
        return _caller(self._checkpoint, None, None).event("message_received", {"content": tool_value(text)})


class ModelCall:
    """Asks on entering, and publishes the `report` on leaving. `content` is then as the hooks left it."""

    _caller: Caller

    def __init__(
        self, checkpoint: Checkpoint, model: str, context: Any = None, session: object = None
    ) -> None:
        self.content: Any = None
        self._checkpoint, self._model, self._context, self._session = checkpoint, str(model), context, session
        self._usage: dict[str, int] | None = None

    def report(self, content: Any, usage: Any = None) -> None:
        """`usage` is the provider's own object or a dict. Report again as a stream goes on, if you like."""
        self.content = content
        if usage is not None:
            self._usage = _read_usage(usage, self._usage or {})

    def __enter__(self) -> Self:
        self._checkpoint.publish(self._before_event()).raise_for_status()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._take(self._checkpoint.publish(self._after_event(error)), error)

    async def __aenter__(self) -> Self:
        (await self._checkpoint.apublish(self._before_event())).raise_for_status()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Shielded, because a call that is cancelled has been paid for too.
        self._take(await asyncio.shield(self._checkpoint.apublish(self._after_event(error))), error)

    def _before_event(self) -> Event:
        self._caller = _caller(self._checkpoint, self._context, self._session)
        self.content = self._usage = None  # a framework may enter again, to continue an answer
        return self._caller.event("before_model_call", {"model": self._model})

    def _after_event(self, error: BaseException | None) -> Event:
        outcome = {"error": describe(error)} if error else {"content": self.content}
        usage = {} if error and not self._usage else {"usage": self._usage or dict.fromkeys(_USAGE, 0)}
        return self._caller.event("after_model_call", tool_value({"model": self._model, **usage, **outcome}))

    def _take(self, verdict: Result, error: BaseException | None) -> None:
        if error is None:  # else the error goes on its way, whatever the verdict
            content, self.content = self.content, None
            verdict.raise_for_status()
            self.content = with_changes(content, tool_value(content), verdict.data.get("content"))


class UserMessages:
    """Checks the user's messages in a framework's requests, each of which repeats the whole conversation.

    What the hooks made of an earlier message is remembered, and done to it again. So a secret stays masked
    on later turns, and a message that was blocked never reaches the provider from the history.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._outcomes: OrderedDict[bytes, str | None] = OrderedDict()  # None: it passed unchanged
        self._lock = threading.Lock()

    def check(self, texts: Sequence[str], new: int, context: Any, session: object) -> list[str]:
        """The texts to send in their place. The last `new` of them are those that have no answer yet."""
        checked, caller = list(texts), _caller(self._checkpoint, context, session)
        for index, event in self._events_for(checked, new, caller):
            self._take(checked, index, new, caller, self._checkpoint.publish(event))
        return checked

    async def acheck(self, texts: Sequence[str], new: int, context: Any, session: object) -> list[str]:
        checked, caller = list(texts), _caller(self._checkpoint, context, session)
        for index, event in self._events_for(checked, new, caller):
            self._take(checked, index, new, caller, await self._checkpoint.apublish(event))
        return checked

    def _events_for(self, texts: list[str], new: int, caller: Caller) -> Iterator[tuple[int, Event]]:
        """Replaces in place each text whose outcome is known, and yields an event for each of the others."""
        for index, text in enumerate([] if in_tool.get() else texts):
            outcome = self._recall(text, caller)
            is_old = index < len(texts) - new
            is_given_up = outcome == WITHHELD_MESSAGE and index < len(texts) - 1
            if outcome is not None and (is_old or is_given_up):
                texts[index] = outcome
            elif text:
                yield index, caller.event("message_received", {"content": tool_value(text)})

    def _take(self, texts: list[str], index: int, new: int, caller: Caller, verdict: Result) -> None:
        text = texts[index]
        if verdict.status in ("blocked", "pending"):
            self._remember(_key(text, caller.user, caller.session), WITHHELD_MESSAGE)
            if index < len(texts) - new:
                texts[index] = WITHHELD_MESSAGE
                return
        texts[index] = _text_in(verdict, text)
        # Also for any session, as a framework may give each turn of one conversation a new one.
        for key in (_key(text, caller.user, caller.session), _key(text, caller.user)):
            self._remember(key, None if texts[index] == text else texts[index])

    def _recall(self, text: str, caller: Caller) -> str | None:
        with self._lock:
            for key in (_key(text, caller.user, caller.session), _key(text, caller.user)):
                if key in self._outcomes:
                    self._outcomes.move_to_end(key)
                    return text if self._outcomes[key] is None else self._outcomes[key]
        return None

    def _remember(self, key: bytes, outcome: str | None) -> None:
        with self._lock:
            self._outcomes[key] = outcome
            if len(self._outcomes) > _MESSAGES_REMEMBERED:
                self._outcomes.popitem(last=False)


def stop_reason(error: BlockedError) -> str:
    """What a run ends with."""
    return f"The run was stopped: {why(error.result.to_dict())}"


def text_of(content: Any) -> str:
    """The text of a message's content, which is text or a list of blocks as providers' APIs have them."""
    blocks = [content] if isinstance(content, str) else filter(_is_text, content or ())
    return "\n".join(block if isinstance(block, str) else block["text"] for block in blocks)


def with_text(content: Any, text: Any) -> Any:
    """`content` with `text` in its first block of text, and no other. Images and the like stay."""
    text = "" if text is None else str(text)
    if text == text_of(content):
        return content
    if isinstance(content, str):
        return text
    if not any(map(_is_text, content or ())):
        return [*(content or ()), text]
    first = next(index for index, block in enumerate(content) if _is_text(block))
    changed = text if isinstance(content[first], str) else content[first] | {"text": text}
    return [*content[:first], changed, *(block for block in content[first:] if not _is_text(block))]


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or (isinstance(block, dict) and isinstance(block.get("text"), str))


def _read_usage(usage: Any, earlier: dict[str, int]) -> dict[str, int]:
    """A count that it lacks stays as it was: Anthropic's stream gives the input first and the output last."""
    given = tool_value(usage)
    if isinstance(given, str):  # an object of no kind that `tool_value` opens
        given = tool_value(getattr(usage, "__dict__", {}))
    counts = {name: _count(given, places) for name, places in _USAGE.items()}
    if counts["input_tokens"] is None and not earlier:
        raise ConfigError("This usage has no count of input tokens. Give {input_tokens, output_tokens}.")
    return {name: count or earlier.get(name, 0) for name, count in counts.items()}


def _count(usage: Any, places: tuple[str, ...]) -> int | None:
    for place in places:
        parts = (look_up(usage, path) for path in place.split("+"))
        if counts := [part for part in parts if type(part) in (int, float)]:
            return int(sum(counts))
    return None


def _caller(checkpoint: Checkpoint, context: Any, session: object) -> Caller:
    try:
        return checkpoint.caller(context, session)
    except Exception as error:
        raise BlockedError(no_verdict(Event("before_model_call"), error)) from error


def _text_in(verdict: Result, text: str) -> str:
    verdict.raise_for_status()
    content = verdict.data.get("content")
    return text if content == tool_value(text) else "" if content is None else str(content)


def _key(text: str, *whose: object) -> bytes:
    return blake2b(ascii(whose).encode() + text.encode(errors="surrogatepass"), digest_size=16).digest()
