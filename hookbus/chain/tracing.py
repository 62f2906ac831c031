"""Whether this process uses OpenTelemetry. Until it has imported that itself, nothing here does."""

from __future__ import annotations

import re
from sys import modules

from hookbus.chain.event import Event
from hookbus.chain.index import Chain
from hookbus.chain.run import Run

_API = "opentelemetry.trace"
_TRACEPARENT = r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"


def is_tracing() -> bool:
    """Whether a tracer provider has been set. Many libraries import the API and never set one."""
    # The public way to ask costs a microsecond. Should the name change, spans are made in any case.
    return _API in modules and getattr(modules[_API], "_TRACER_PROVIDER", True) is not None


def start_run(chain: Chain, event: Event, traceparent: str | None = None) -> Run:
    """Any spans go under the current one. A worker gives the event's `traceparent`, or "" if it has none."""
    if not is_tracing():
        return Run(chain, event)
    from hookbus.chain.spans import TracedRun

    return TracedRun(chain, event, traceparent)


def checked_traceparent(text: str | None) -> str | None:
    """A malformed one is passed over, as the specification says."""
    return text if text and re.fullmatch(_TRACEPARENT, text) else None
