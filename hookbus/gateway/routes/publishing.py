"""An agent's routes: publish an event or a batch, and fetch a result."""

from __future__ import annotations

import asyncio
from time import monotonic
from typing import Annotated, Any

from pydantic import ConfigDict, Field, SkipValidation

from hookbus.bus.message import checked_traceparent
from hookbus.bus.records import masked_words
from hookbus.bus.reviews import put_to_keyboard
from hookbus.chain.event import Event, new_id
from hookbus.chain.result import Result
from hookbus.gateway import shapes
from hookbus.gateway.bodies import checked
from hookbus.gateway.responses import DataResponse, HttpError
from hookbus.gateway.routing import HttpCall, Routes
from hookbus.gateway.settings import LONGEST_REVIEW_WAIT, LONGEST_TIMEOUT, SHORTEST_TIMEOUT
from hookbus.gateway.shapes import Body, Done, Query, Text
from hookbus.masking.masker import Masker
from hookbus.producer.producer import wait_for_review

routes = Routes("Publishing")

EVENT_BYTES = 4096  # about what one waiting event of a batch costs beside its data
_CHECK_SECONDS = 0.5
_NO_VERDICT = {"expired": 504, "unavailable": 503, "invalid": 409}
_EXAMPLE: dict[str, Any] = {
    "event_name": "before_tool_call",
    "data": {"tool": "search", "params": {"q": "tea"}},
}

Timeout = Annotated[
    float, Field(ge=SHORTEST_TIMEOUT, le=LONGEST_TIMEOUT, description="Seconds to wait for a verdict.")
]


class EventBody(Body):
    event_name: Text
    data: dict[str, Any] = Field(default_factory=dict)
    id: Text | None = Field(None, description="With the same id and content, a resend is the same event.")
    session: Annotated[str, Field(max_length=512)] | None = None
    trace_id: Text | None = None
    order_key: Text | None = Field(
        None, description="Your events with the same key run one at a time, in order."
    )
    source: Any = Field(None, description="Ignored: the token's name is the source.")
    labels: Any = Field(None, description="Ignored: the token's labels are the labels.")

    def as_event(self, call: HttpCall, batch_id: str | None = None) -> Event:
        event = Event(
            self.event_name,
            self.data,
            id=self.id,
            trace_id=self.trace_id,
            session=self.session,
            order_key=self.order_key,
            batch_id=batch_id,
            source=call.token.name,
            labels=call.token.labels,
        )
        event.traceparent = checked_traceparent(call.headers.get("traceparent"))
        return event


class PublishBody(EventBody):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    timeout: Timeout = 5.0
    review_wait: float = Field(0, ge=0, le=LONGEST_REVIEW_WAIT, description="More seconds, for a reviewer.")
    wait: bool = Field(True, description="If false, answer 202 as soon as the bus has the event.")


class BatchBody(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"events": [_EXAMPLE]}]})

    events: list[SkipValidation[EventBody | Any]] = Field(description="A bad one gets an `invalid` result.")
    timeout: Timeout = 5.0


class ResultQuery(Query):
    wait: float = Field(0, ge=0, le=LONGEST_TIMEOUT, description="Seconds to wait for the event to end.")
    source: Text | None = Field(None, description="For any role but an agent's: whose event it is.")


class Verdict(shapes.Result):
    """What became of an event. Go ahead only when `blocked` is false, and then with `data`."""

    success: bool = Field(
        description="Whether there is a verdict. It does not say that the event is allowed."
    )
    event_name: str


class Accepted(Done):
    """The bus has the event. There is no verdict yet."""

    id: str
    event_name: str
    trace_id: str


class Verdicts(Done):
    batch_id: str
    results: list[Verdict] = Field(description="In the events' order.")


@routes.add(
    "POST",
    "/api/hook/publish",
    "publisher",
    body=PublishBody,
    answer=Verdict,
    blocks=True,
    codes={
        202: Accepted,
        409: "The id was used for other content a moment ago.",
        504: "The timeout passed with no verdict.",
    },
)
async def publish(call: HttpCall, body: PublishBody) -> DataResponse:
    """Publish an event, and get its verdict.

    Any verdict is a 200, a block included. Go ahead only when `blocked` is false, and then with `data`.

    With the header `Hookbus-Can-Ask: 1`, you put a pending call that says `ask` to your own user, and it
    leaves the reviewers' queue.
    """
    event = body.as_event(call)
    if not body.wait:
        await _emit(call, event, body.timeout)
        accepted = {"success": True, "id": event.id, "event_name": event.name, "trace_id": event.trace_id}
        return DataResponse(accepted, 202, call.media_type)
    result = await call.services.producer.publish(event, timeout=body.timeout)
    if body.review_wait and result.status == "pending":
        result = await _await_review(call, body, result)
    if result.ask and result.review_id and call.headers.get("hookbus-can-ask") == "1":
        result.ask = await asyncio.to_thread(put_to_keyboard, call.bus, result.review_id)
    return DataResponse(verdict_fields(result), _NO_VERDICT.get(result.status, 200), call.media_type)


@routes.add("POST", "/api/hook/batch", "publisher", body=BatchBody, answer=Verdicts, blocks=True)
async def publish_batch(call: HttpCall, body: BatchBody) -> dict[str, Any]:
    """Publish several events, and get their verdicts.

    The results are in the events' order; the runs are not. One bad event costs only itself.
    """
    admit_batch(call, len(body.events))
    batch_id = new_id()
    read = [_read_event(call, fields, batch_id) for fields in body.events]
    events = [each for each in read if isinstance(each, Event)]
    verdicts = iter(await call.services.producer.publish_batch(events, timeout=body.timeout))
    results = [next(verdicts) if isinstance(each, Event) else each for each in read]
    return {"success": True, "batch_id": batch_id, "results": [verdict_fields(each) for each in results]}


@routes.add(
    "GET",
    "/api/hook/results/{id}",
    "any token",
    query=ResultQuery,
    answer=Verdict,
    codes={404: "The event has not ended, or is no longer remembered."},
)
async def get_result(call: HttpCall, id: str, query: ResultQuery) -> dict[str, Any]:
    """Fetch the masked record of one of your own events.

    It can be fetched for as long as the bus's `remember` limit says: two minutes, unless that was raised.
    """
    if (result := await find_result(call, id, query.source, query.wait)) is None:
        raise HttpError(
            404, "You have no recent result with that id. If the event has not ended, add ?wait=5."
        )
    return verdict_fields(result) | {"success": True}


def verdict_fields(result: Result) -> dict[str, Any]:
    fields = {"success": result.status not in _NO_VERDICT, "event_name": result.name} | result.to_dict()
    if not fields["success"]:
        fields["error"] = result.error or result.reason or result.status
        fields["reason"] = result.reason or fields["error"]
    return fields


def admit_batch(call: HttpCall, count: int) -> None:
    if count > (most := call.services.settings.max_batch):
        remedy = "Split it, or raise the gateway's --max-batch."
        raise HttpError(413, f"A batch has up to {most:,} events. {remedy}")
    if count > 1:
        call.allowance.spend(count, paid=1)
        call.hold.add(count * EVENT_BYTES)


async def _emit(call: HttpCall, event: Event, timeout: float) -> None:
    try:
        async with asyncio.timeout(timeout):
            await call.services.producer.emit(event)
    except TimeoutError:
        problem = "Redis did not confirm the event in time. Send it again with the same id."
        raise HttpError(503, problem, id=event.id) from None


async def find_result(call: HttpCall, event_id: str, source: str | None, wait: float) -> Result | None:
    if not call.token.digest:
        raise HttpError(401, "Reading results needs a token. `hookbus token create` makes one.")
    if call.token.role == "agent" and source not in (None, call.token.name):
        raise HttpError(403, "An agent can read only its own results.")
    result = await call.services.producer.result(event_id, wait=wait, source=source or call.token.name)
    if wait:
        await call.should_stop_waiting()  # refuses a token that was revoked meanwhile
    if result and result.position is None:  # its record was trimmed, and this is the verdict as it was sent
        await asyncio.to_thread(_mask_words, result, call)
    return result


def _mask_words(result: Result, call: HttpCall) -> None:
    masker = Masker(call.bus.mask_key)
    for name in ("reason", "error", "notes"):
        if words := getattr(result, name):
            setattr(result, name, masked_words(words, masker))


async def _await_review(call: HttpCall, body: PublishBody, pending: Result) -> Result:
    until = monotonic() + body.review_wait

    async def await_decision(review_id: str) -> dict[str, Any]:
        while monotonic() < until:
            check_at = min(monotonic() + _CHECK_SECONDS, until)
            decision = await call.services.transport.decision(review_id, check_at)
            if await call.should_stop_waiting() or decision:
                return decision
        return {}

    async def publish_again() -> Result | None:
        if await call.should_stop_waiting():
            return None  # the approval is kept for the agent's next try
        again = body.as_event(call)
        again.id, again.trace_id = new_id(), pending.trace_id or again.trace_id
        result = await call.services.producer.publish(again, timeout=body.timeout)
        return None if result.status in _NO_VERDICT else result

    return await wait_for_review(pending, await_decision, publish_again)


def _read_event(call: HttpCall, fields: Any, batch_id: str) -> Event | Result:
    try:
        return checked(EventBody, fields, "An event").as_event(call, batch_id)
    except HttpError as refusal:
        given = fields if isinstance(fields, dict) else {}
        texts = {key: value for key, value in given.items() if isinstance(value, str)}
        return Result(
            id=texts.get("id") or new_id(),
            name=texts.get("event_name", ""),
            status="invalid",
            blocked=True,
            reason=str(refusal),
            source=call.token.name,
            batch_id=batch_id,
        )
