"""Sends a worker's spans where OpenTelemetry's own variables say, unless the hooks have set that up."""

from __future__ import annotations

import os
from typing import Any

import structlog

from hookbus.chain.run import is_tracing
from hookbus.errors import describe

_ASKING = ("OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_FLUSH_SECONDS = 3

log = structlog.get_logger()


def start_exporting() -> None:
    """Platforms set these variables for every program, so trouble is a warning and the worker serves."""
    names = _exporter_names()
    if is_tracing() or not names:
        return
    try:
        _set_provider(names)
    except ModuleNotFoundError:
        log.warning("No spans are exported. That needs the otel extra: pip install 'hookbus[otel]'")
    except Exception as error:
        log.warning("No spans are exported. Check the OTEL_* variables", error=describe(error))


def flush_spans() -> None:
    """A worker's way out skips the exit handlers that would do this."""
    if not is_tracing():
        return
    from concurrent.futures import wait

    from opentelemetry import trace

    from hookbus.chain.drivers import in_thread

    if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        wait([in_thread(flush)], _FLUSH_SECONDS)  # with its collector down, an exporter retries for long


def _exporter_names() -> list[str]:
    variable = os.environ.get
    if not any(map(variable, _ASKING)) or variable("OTEL_SDK_DISABLED", "").lower() == "true":
        return []
    protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    otlp = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    names = map(str.strip, (variable("OTEL_TRACES_EXPORTER") or "otlp").split(","))
    return [otlp if name == "otlp" else name for name in names if name != "none"]


def _set_provider(exporter_names: list[str]) -> None:
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "hookbus-worker"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for name in exporter_names:
        provider.add_span_processor(BatchSpanProcessor(_exporter(name)))
    trace.set_tracer_provider(provider)


def _exporter(name: str) -> Any:
    from importlib.metadata import entry_points

    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        return found.load()()
    raise ModuleNotFoundError if name == "otlp_proto_http" else LookupError(f"{name} is not installed")
