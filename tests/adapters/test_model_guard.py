"""The helper for programs that call a provider's SDK themselves."""

import asyncio
from types import SimpleNamespace

import pytest

from hookbus import BlockedError, ConfigError
from hookbus.adapters import ModelGuard
from hookbus.adapters.model_calls import text_of, with_text
from tests.adapters.model_runs import USAGE


@pytest.mark.parametrize(
    "usage",
    [
        USAGE,
        {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}},
        {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}},
        SimpleNamespace(
            input_tokens=1, cache_creation_input_tokens=5, cache_read_input_tokens=4, output_tokens=5
        ),
        {
            "prompt_token_count": 10,
            "candidates_token_count": 2,
            "thoughts_token_count": 3,
            "cached_content_token_count": 4,
        },
        # A router gives one count under the names of several providers.
        {
            "prompt_tokens": 10,
            "completion_tokens": 5,
            "cache_read_input_tokens": 4,
            "prompt_tokens_details": {"cached_tokens": 4},
        },
    ],
)
def test_each_providers_usage_is_read_with_cached_tokens_as_part_of_the_input(hooks, events, usage):
    with ModelGuard(hooks, session="chat").call("m") as call:
        call.report("hello", usage)
    before, after = events
    assert (before.data, after.data) == ({"model": "m"}, {"model": "m", "content": "hello", "usage": USAGE})
    assert (after.session, after.trace_id) == ("chat", before.trace_id)


def test_a_stream_may_report_its_usage_in_parts(hooks, events):
    with ModelGuard(hooks).call("m") as call:
        call.report("", {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 1})
        call.report("hello", {"input_tokens": None, "output_tokens": 5})
    assert events[-1].data["usage"] == USAGE


def test_a_blocked_call_is_never_made_and_a_blocked_answer_is_gone(hooks):
    models = ModelGuard(hooks)
    hooks.on("after_model_call", name="late")(lambda event: event.stop("rude"))
    with pytest.raises(BlockedError, match="rude"), models.call("m") as call:
        call.report("hello", USAGE)
    assert call.content is None
    hooks.on("before_model_call", name="early")(lambda event: event.stop("spent"))
    with pytest.raises(BlockedError, match="spent"), models.call("m"):
        pytest.fail("the provider was called")


def test_changes_reach_the_program_in_plain_and_in_async_code(hooks):
    hooks.on("*", name="shout")(lambda event: event.set("content", event.get("content", "").upper()))
    models = ModelGuard(hooks)

    async def talk():
        async with models.call("m") as call:
            call.report("answer", USAGE)
        return await models.amessage("question"), call.content

    assert (models.message("hi"), *asyncio.run(talk())) == ("HI", "QUESTION", "ANSWER")


def test_a_cancelled_stream_is_published_with_the_usage_that_it_had_reported(hooks, events):
    async def stream():
        async with ModelGuard(hooks).call("m") as call:
            call.report("half", USAGE)
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(stream())
    assert events[-1].data == {"model": "m", "error": "CancelledError", "usage": USAGE}


def test_usage_of_an_unknown_shape_is_refused(hooks):
    with pytest.raises(ConfigError, match="input_tokens"), ModelGuard(hooks).call("m") as call:
        call.report("hello", {"tokens": 5})


def test_a_changed_message_keeps_its_images():
    image = {"type": "image", "url": "a.png"}
    content = [image, {"type": "text", "text": "one"}, "two"]
    assert text_of(content) == "one\ntwo" and with_text(content, "one\ntwo") is content
    assert with_text(content, "***") == [image, {"type": "text", "text": "***"}]
