import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from hookbus import AsyncProducer, CallableMatcher, Event, HookManager, Producer
from hookbus.chain import spans
from tests.support.gateways import start_gateway

HOOKS = f"{Path(__file__).with_name('hooks.py')}:hooks"
KEY = "AKIA" + "Q7RT2XWLM4ZP9HVB"


@pytest.fixture
def traced(monkeypatch):
    """A provider for one test. OpenTelemetry's own way sets it for the life of the process."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.setattr(spans, "_tracer", provider.get_tracer("hookbus"))
    provider.span = provider.get_tracer("agent").start_as_current_span
    provider.ended = lambda: {span.name: span for span in exporter.get_finished_spans()}
    return provider


def parents(ended):
    names = {span.context.span_id: name for name, span in ended.items()}
    return {name: span.parent and names[span.parent.span_id] for name, span in ended.items()}


@pytest.mark.parametrize("way", ["publish", "apublish", "publish_batch"])
def test_each_handler_that_runs_is_a_span_and_its_own_spans_are_under_it(traced, way):
    hooks, event = HookManager(), Event("call")

    @hooks.on("call")
    def plain(event):
        with traced.span("query"):
            pass

    @hooks.on(CallableMatcher(lambda event: False))
    def passed_by(event):
        pass

    @hooks.on("call")
    async def awaited(event):
        await asyncio.sleep(0)
        with traced.span("request"):
            event.stop("no")

    with traced.span("agent") as agent:
        called = getattr(hooks, way)([event] if way == "publish_batch" else event)
        if way == "apublish":
            asyncio.run(called)
        assert trace.get_current_span() is agent
    ended = traced.ended()
    assert parents(ended) == {
        "agent": None,
        "event call": "agent",
        "handler plain": "event call",
        "query": "handler plain",
        "handler awaited": "event call",
        "request": "handler awaited",
    }
    assert ended["handler awaited"].attributes["hookbus.outcome"] == "blocked"
    assert ended["event call"].attributes["hookbus.blocked_by"] == "awaited"
    assert event.trace_id == f"{agent.get_span_context().trace_id:032x}"


def test_a_trace_id_of_the_users_own_is_kept(traced):
    events = [Event("call", trace_id="mine"), Event("call", {"trace_id": "mine"})]
    assert [HookManager().publish(event).trace_id for event in events] == ["mine", "mine"]


def test_errors_and_timeouts_are_marked_and_no_span_holds_a_secret(traced):
    hooks, gate = HookManager(), threading.Event()

    def fail(event):
        raise ValueError(KEY)

    hooks.on(CallableMatcher(fail), name="matcher", on_error="continue")(print)
    hooks.on("call", name="hung", on_error="continue", timeout=0.01)(lambda event: gate.wait())
    hooks.on("call", name="trial", mode="shadow")(lambda event: event.stop(KEY))
    hooks.on("call")(fail)
    with pytest.raises(ValueError):
        hooks.publish(Event("call", {"key": KEY}, session=KEY, labels={"key": KEY}))
    gate.set()
    ended = traced.ended()
    assert {name: span.attributes.get("hookbus.outcome") for name, span in ended.items()} == {
        "handler matcher": "error",
        "handler hung": "timeout",
        "handler trial": "shadowed",
        "handler fail": "error",
        "event call": None,
    }
    assert ended["handler fail"].attributes["error.type"] == "ValueError"
    assert ended["event call"].status.status_code is StatusCode.ERROR
    assert not any(KEY in span.to_json() for span in ended.values())


@pytest.mark.parametrize("method", ["on_start", "on_end"])
def test_a_broken_tracer_changes_no_verdict(traced, method):
    broken = type("Broken", (SpanProcessor,), {method: lambda *arguments, **keywords: 1 / 0})
    traced.add_span_processor(broken())
    hooks = HookManager()
    hooks.on("call", name="guard", on_error="continue")(lambda event: event.stop("no"))
    assert hooks.publish(Event("call")).blocked_by == "guard"


def test_a_workers_spans_join_the_agents_trace_by_every_way_in(
    traced, bus, producer, start_worker, receiver, tmp_path
):
    worker = start_worker(HOOKS, "--retries", 1, env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url})
    callers = {}

    def as_agent(name, send):
        with traced.span(name) as span:
            callers[f"event {name}"] = context = span.get_span_context()
            return send(Event(name, {"key": KEY, "raise": KEY * (name == "failing")}), context)

    async def from_async(event):
        async with AsyncProducer(bus.url, namespace=bus.namespace, timeout=30) as client:
            return await client.publish(event)

    with start_gateway(bus, tmp_path) as gateway:
        token = gateway.token()

        def post(name, traceparent):
            body = {"event_name": name, "timeout": 30}
            return gateway.client(token).post(
                "/api/hook/publish", json=body, headers={"traceparent": traceparent}
            )

        as_agent("emitted", lambda event, _: producer.emit(event))
        as_agent("failing", lambda event, _: producer.publish(event))
        as_agent("batch", lambda event, _: producer.publish_batch([event]))
        as_agent("async", lambda event, _: asyncio.run(from_async(event)))
        as_agent("http", lambda _, span: post("http", f"00-{span.trace_id:032x}-{span.span_id:016x}-01"))
        with Producer(gateway.url, token=token, timeout=30) as remote:
            result = as_agent("gateway", lambda event, _: remote.publish(event))
        assert result.trace_id == f"{callers['event gateway'].trace_id:032x}"
        assert post("untraced", "not a traceparent").json()["status"] == "allowed"
    assert worker.terminate() == 0

    exported = [
        span
        for each in receiver.posts
        for resource in ExportTraceServiceRequest.FromString(each.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    events = {span.span_id: span for span in exported if span.name.startswith("event ")}
    assert {
        span.name: (int.from_bytes(span.trace_id), int.from_bytes(span.parent_span_id))
        for span in events.values()
        if span.parent_span_id
    } == {name: (context.trace_id, context.span_id) for name, context in callers.items()}
    guarded = [events[span.parent_span_id].name for span in exported if span.name == "handler guard"]
    assert sorted(guarded) == sorted([*callers, "event failing", "event untraced"])  # one for each attempt
    assert not any(KEY.encode() in each.body for each in receiver.posts)
    assert b"hookbus-worker" in receiver.posts[0].body


def test_a_worker_with_an_unknown_exporter_warns_and_serves(producer, start_worker):
    worker = start_worker(HOOKS, env={"OTEL_TRACES_EXPORTER": "misspelt"})
    assert producer.publish(Event("call")).status == "allowed"
    assert any("misspelt is not installed" in line.get("error", "") for line in worker.log())


def test_without_opentelemetry_in_use_none_of_it_is_imported(bus):
    program = """
import sys
from hookbus import Event, HookManager, Producer
HookManager().publish_batch([Event("call")])
Producer().emit(Event("call"))
assert "opentelemetry" not in sys.modules
import opentelemetry.trace
HookManager().publish_batch([Event("call")])
assert "hookbus.chain.spans" not in sys.modules
"""
    env = os.environ | {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace}
    subprocess.run([sys.executable, "-P", "-c", program], env=env, check=True, timeout=60)
