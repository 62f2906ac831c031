"""The whole bus in Prometheus's text form. Of the agents, only a few noisy ones are named."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from hookbus.bus.bus import Bus
from hookbus.monitoring.lag import Lags
from hookbus.monitoring.metrics import OUTCOMES, Counts
from hookbus.monitoring.risks import find_risks
from hookbus.monitoring.status import Status, read_status

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_WORKER_STATES = ("serving", "stopping", "spare")
_NOISY_NAMED = 10


def metrics_text(bus: Bus) -> bytes:
    """Raises if the bus cannot be read: a failed scrape is the truth, where zeros would not be."""
    return generate_latest(_Collector(read_status(bus)))


class _Collector:
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield from _of_events(status.totals)
        yield from _of_handlers(status.totals)
        yield from _of_lanes(status)
        yield from _of_workers(status)
        yield from _of_load(status)
        yield from _of_lags(status.lags)
        yield from _for_people(status)


def _of_events(totals: Counts) -> Iterator[Metric]:
    yield _counter("events", "Events that ended, by status.", totals.statuses.items(), "status")
    yield _counter("retries", "Attempts that failed and were put off for another.", [(totals.retries,)])
    bounds = (floatToGoString(bound / 1000) for bound in totals.latencies)  # type: ignore[no-untyped-call]
    yield HistogramMetricFamily(
        "hookbus_verdict_latency_seconds",
        "From an awaited event's arrival on the bus to its verdict there.",
        buckets=[*zip(bounds, accumulate(totals.latencies.values()), strict=True)],
        sum_value=totals.latency_total_ms / 1000,
    )


def _of_handlers(totals: Counts) -> Iterator[Metric]:
    handlers = totals.handlers.items()
    runs = ((name, outcome, each.outcomes[outcome]) for name, each in handlers for outcome in OUTCOMES)
    errors = ((name, each.errors) for name, each in handlers)
    seconds = ((name, each.total_ms / 1000) for name, each in handlers)
    yield _counter("handler_runs", "A handler's runs, by how they ended.", runs, "handler", "outcome")
    yield _counter("handler_errors", "A handler's runs that raised or ran out of time.", errors, "handler")
    yield _counter("handler_seconds", "The time that a handler's runs took.", seconds, "handler")


def _of_lanes(status: Status) -> Iterator[Metric]:
    for name, field, meaning in (
        ("backlog_events", "backlog", "Events that no worker has taken yet."),
        ("backlog_age_seconds", "oldest_seconds", "The age of the oldest unfinished event."),
        ("backlog_bytes", "bytes", "The size of the unfinished events."),
        ("in_hand_events", "in_hand", "Events that workers are running."),
        ("retries_waiting", "retrying", "Events that wait for another attempt."),
    ):
        lanes = status.total.lanes.items()
        yield _gauge(name, meaning, ((lane, getattr(numbers, field)) for lane, numbers in lanes), "lane")


def _of_workers(status: Status) -> Iterator[Metric]:
    workers, on_host, memory = status.workers, Counter[str](), []
    for worker in workers:  # numbered on each host, as a pid would make a new series with each restart
        memory.append((worker.host, str(on_host[worker.host]), worker.memory_bytes))
        on_host[worker.host] += 1
    states = Counter(worker.state for worker in workers)
    stuck = sum(worker.stuck_threads for worker in workers)
    yield _gauge("workers", "Live worker processes.", ((s, states[s]) for s in _WORKER_STATES), "state")
    yield _gauge("worker_memory_bytes", "A worker process's resident memory.", memory, "host", "process")
    yield _gauge("stuck_handlers", "Handler calls that ran out of time and never returned.", [(stuck,)])
    yield _gauge("handlers", "Handlers that live workers run.", [(status.handler_count,)])


def _of_load(status: Status) -> Iterator[Metric]:
    caps = ((name, cap.fraction) for name, cap in status.usage.caps.items())
    noisy = [each for each in status.usage.sources if each.is_noisy][:_NOISY_NAMED]
    shares = ((each.source, max(each.caps.values(), default=0)) for each in noisy)
    deferred = ((each.source, each.deferred) for each in noisy)
    yield _gauge("cap_used_ratio", "How full a cap is, on the fullest shard.", caps, "cap")
    yield _gauge("noisy_agent_cap_ratio", "The most of any cap that a noisy agent holds.", shares, "source")
    yield _gauge("noisy_agent_deferred_events", "Its events that wait for their turn.", deferred, "source")


def _of_lags(lags: Lags) -> Iterator[Metric]:
    followers = [("archive", "", lags.archive), *(("reader", name, lag) for name, lag in lags.groups.items())]
    for name, field, meaning in (
        ("lag_results", "unseen", "Results that the archive or a reader group has yet to see."),
        ("lag_seconds", "seconds", "The age of the oldest of those."),
    ):
        rows = ((kind, group, getattr(lag, field)) for kind, group, lag in followers if lag)
        yield _gauge(name, meaning, rows, "follower", "group")


def _for_people(status: Status) -> Iterator[Metric]:
    warnings = Counter(risk.code for risk in find_risks(status))
    yield _gauge("dead_letters", "Dead letters that are kept now.", [(status.total.dead_letters,)])
    yield _gauge("reviews_waiting", "Calls that wait for a person.", [(status.reviews,)])
    yield _counter(
        "refused_tokens", "Requests refused for their token.", status.refused_tokens.items(), "reason"
    )
    yield _gauge("freezes", "Freezes in force.", [(len(status.freezes),)])
    yield _gauge("warnings", "The warnings of `hookbus status`, by code.", warnings.items(), "code")


Rows = Iterable[tuple[*tuple[str, ...], float]]  # each is its labels' values, then its own


def _counter(name: str, meaning: str, rows: Rows, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"hookbus_{name}", meaning, labels=labels), rows)


def _gauge(name: str, meaning: str, rows: Rows, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"hookbus_{name}", meaning, labels=labels), rows)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, rows: Rows) -> Metric:
    for row in rows:
        family.add_metric(row[:-1], row[-1])
    return family
