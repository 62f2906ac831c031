"""A run as OpenTelemetry spans: one for the event, and under it one for each handler that ran.

Spans hold names, ids and outcomes. Data, sessions, labels, reasons and errors' texts can hold secrets, so
they stay out. Trouble in a tracer is logged and changes no verdict.
"""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import time_ns
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from hookbus.chain.event import Event
from hookbus.chain.handler import Handler, HandlerFunction

_LONGEST_NAME = 100
_TROUBLE = ("failed", "expired", "retrying")

_tracer = trace.get_tracer("hookbus")
_propagator = TraceContextTextMapPropagator()
log = logging.getLogger("hookbus")


class Spans:
    def __init__(self, event: Event, traceparent: str | None) -> None:
        is_remote = traceparent is not None
        self._span: Span = INVALID_SPAN
        self._open: dict[Handler, Span] = {}
        with _harmless():
            parent = _propagator.extract({"traceparent": traceparent or ""}, Context()) if is_remote else None
            kind = SpanKind.CONSUMER if is_remote else SpanKind.INTERNAL
            self._span = span = _tracer.start_span(f"event {event.name[:_LONGEST_NAME]}", parent, kind)
            if not is_remote and (context := span.get_span_context()).is_valid:
                event.join_trace(f"{context.trace_id:032x}")
            about = {"id": event.id, "name": event.name, "source": event.source, "retries": event.retries}
            span.set_attributes({f"hookbus.event.{k}": v for k, v in about.items() if v is not None})

    def around(self, handler: Handler) -> HandlerFunction:
        """Its function, run with its span as the current one, so that its own spans are the children."""

        def call_in_span(event: Event) -> Any:
            span = self._open[handler] = self._start(handler, 0)
            with _current(span):
                returned = handler.func(event)
            return _awaited_in(span, returned) if hasattr(returned, "__await__") else returned

        return call_in_span

    def end_step(self, handler: Handler, outcome: str, error: BaseException | None, seconds: float) -> None:
        span = self._open.pop(handler, None) or self._start(handler, seconds)  # a failed matcher has none yet
        with _harmless():
            span.set_attribute("hookbus.outcome", outcome)
            if error is not None:
                span.set_attribute("error.type", type(error).__qualname__)
                span.set_status(StatusCode.ERROR)
            span.end()

    def end(self, status: str, blocked_by: str | None) -> None:
        with _harmless():
            self._span.set_attribute("hookbus.status", status)
            if blocked_by:
                self._span.set_attribute("hookbus.blocked_by", blocked_by)
            if status in _TROUBLE:
                self._span.set_status(StatusCode.ERROR)
            self._span.end()

    def _start(self, handler: Handler, seconds_ago: float) -> Span:
        with _harmless():
            return _tracer.start_span(
                f"handler {handler.name[:_LONGEST_NAME]}",
                trace.set_span_in_context(self._span),
                attributes={"hookbus.handler": handler.name, "hookbus.mode": handler.mode},
                start_time=time_ns() - int(seconds_ago * 1e9),
            )
        return INVALID_SPAN


async def _awaited_in(span: Span, awaitable: Awaitable[Any]) -> Any:
    with _current(span):
        return await awaitable


def _current(span: Span) -> AbstractContextManager[Span]:
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.warning("OpenTelemetry failed, and a span is lost", exc_info=True)
