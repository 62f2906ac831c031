"""`hookbus status`: workers, backlog and risks."""

from __future__ import annotations

from typing import Any

import click

from hookbus.bus.bus import Bus
from hookbus.bus.fleet import WorkerInfo
from hookbus.bus.keys import EMITTED, WAITING
from hookbus.bus.limits import format_bytes
from hookbus.cli.listing import print_fields
from hookbus.cli.options import bus_options, json_option
from hookbus.cli.output import note, print_json, print_table, safe
from hookbus.monitoring.metrics import Counts, HandlerCounts
from hookbus.monitoring.risks import find_risks
from hookbus.monitoring.servers import Server
from hookbus.monitoring.status import RECENT_MINUTES, Lane, Status, read_status
from hookbus.text.durations import format_duration

_HANDLERS_SHOWN = 50


@click.command()
@bus_options
@json_option
def status(url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show the workers and their handlers, the traffic, the backlog, and what needs attention.

    \b
    Examples:
      hookbus status
      hookbus status --json | jq .warnings
    """
    with Bus(url, namespace) as bus:
        found = read_status(bus)
    risks = find_risks(found)
    if as_json:
        print_json(found.to_dict() | {"warnings": [risk._asdict() for risk in risks]})
        return
    _print_headlines(found)
    if found.workers:
        _print_workers(found)
        _print_handlers(found.workers, found.totals)
    click.echo("\n" if risks else "", nl=False)
    for risk in risks:
        lines = "\n  ".join(map(safe, risk.message.split("\n")))
        click.echo(f"{click.style('Warning:', fg='yellow')} {lines}")


def _print_headlines(found: Status) -> None:
    total, shards = found.total, f", {len(found.shards)} shards" if len(found.shards) > 1 else ""
    print_fields(
        {
            "bus": f"{found.address}, namespace {found.namespace}{shards}",
            "server": [*map(_server, found.servers)],
            "workers": f"{len(found.workers):,}",
            "handlers": f"{found.handler_count:,}",
            "events in all": _events(found.totals),
            f"last {RECENT_MINUTES} minutes": _recent(found),
            "awaited events": _lane(total.lanes[WAITING]),
            "emitted events": _lane(total.lanes[EMITTED]),
            "dead letters": f"{total.dead_letters:,}",
            "waiting reviews": f"{found.reviews:,}",
            "results kept": f"{total.results:,}",
            "alerts": f"sent by {found.alerts.sender}" if found.alerts.sender else "off",
        }
    )


def _events(counts: Counts) -> str:
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.statuses.items() if count)
    retries = f"; retries: {counts.retries:,}" if counts.retries else ""
    return (f"{counts.events:,}: {statuses}" if statuses else "none") + retries


def _recent(found: Status) -> list[str]:
    rate, counts = found.recent.rate, found.recent.counts
    lines = [_events(counts)]
    if counts.block_rate is not None:
        pace = f"{rate:,.1f} a second" if rate >= 1 else f"{rate * 60:.1f} a minute"
        lines.append(f"{pace}, {counts.block_rate:.1%} not allowed")
    median, slowest = counts.latency_ms(0.5), counts.latency_ms(0.99)
    if median is not None:
        lines.append(f"half of the verdicts within about {median:,.1f} ms, 99% within {slowest:,.1f} ms")
    return lines


def _server(server: Server) -> str:
    memory = server.memory_bytes and f"{format_bytes(server.memory_bytes)} in use"
    aof = server.aof and f"AOF {server.fsync or 'on'}"
    return ", ".join(part for part in (server.version or "unknown", memory, aof, server.eviction) if part)


def _lane(lane: Lane) -> str:
    oldest = f"; the oldest came {format_duration(lane.oldest_seconds)} ago" if lane.unfinished else ""
    return f"{lane.backlog:,} in the backlog, {lane.in_hand:,} in hand, {lane.retrying:,} to retry{oldest}"


def _print_workers(found: Status) -> None:
    click.echo()
    rows = [
        (
            worker.host,
            worker.pid,
            worker.state,
            format_duration(max(round(found.now - worker.started_at), 1)),
            f"{worker.in_hand}/{worker.concurrency}",
            format_bytes(worker.memory_bytes),
            worker.hooks,
            worker.policy,
        )
        for worker in found.workers
    ]
    print_table(("host", "pid", "state", "up", "in hand", "memory", "hooks", "policy"), rows)


def _print_handlers(workers: list[WorkerInfo], totals: Counts) -> None:
    """Those of all workers, each once."""
    rows = [*dict.fromkeys(_handler(handler, totals) for worker in workers for handler in worker.handlers)]
    click.echo()
    headings = ("handler", "priority", "mode", "on error", "runs", "errors", "mean ms", "applies to")
    print_table(headings, rows[:_HANDLERS_SHOWN])
    if len(rows) > _HANDLERS_SHOWN:
        note(f"And {len(rows) - _HANDLERS_SHOWN:,} more, which --json lists.")


def _handler(about: dict[str, Any], totals: Counts) -> tuple[object, ...]:
    counts = totals.handlers.get(about["name"], HandlerCounts())
    numbers = f"{counts.runs:,}", f"{counts.errors:,}", f"{counts.mean_ms:,.2f}" if counts.runs else None
    return (
        *(about.get(key) for key in ("name", "priority", "mode", "on_error")),
        *numbers,
        about.get("matcher"),
    )
