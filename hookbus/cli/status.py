"""`hookbus status`: workers, load and risks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import click

from hookbus.bus.keys import EMITTED, WAITING
from hookbus.bus.limits import format_bytes
from hookbus.cli.options import client_options, json_option
from hookbus.cli.output import note, print_fields, print_json, print_table, safe
from hookbus.monitoring.status import RECENT_MINUTES
from hookbus.operations.client import Client
from hookbus.operations.status import show_status
from hookbus.text.amounts import counted, format_amount
from hookbus.text.durations import format_duration, format_period

_HANDLERS_SHOWN, _AGENTS_SHOWN = 50, 10

Fields = dict[str, Any]  # a part of what --json prints


@click.command()
@client_options
@json_option
def status(url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show the workers and their handlers, the traffic, the busiest agents, and what needs attention.

    \b
    Examples:
      hookbus status
      hookbus status --json | jq .warnings
    """
    with Client(url, namespace) as client:
        found = client.run(show_status)
    if as_json:
        print_json(found)
        return
    _print_headlines(found)
    _print_workers(found)
    _print_handlers(found)
    _print_agents(found["agents"])
    _print_spending(found["spending"])
    _print_warnings(found)


def _print_headlines(found: Fields) -> None:
    shards = f", {found['shards']} shards" if found["shards"] > 1 else ""
    sender = found["alerts"]["sender"]
    print_fields(
        {
            "bus": f"{found['address']}, namespace {found['namespace']}{shards}",
            "server": [*map(_server, found["servers"])],
            "policy": found["policy"] and _policy(found["policy"], found["now"]),
            "workers": f"{len(found['workers']):,}",
            "handlers": f"{found['handler_count']:,}",
            "events in all": _events(found["totals"]),
            f"last {RECENT_MINUTES} minutes": [*_recent(found["recent"])],
            "awaited events": _lane(found["lanes"][WAITING]),
            "emitted events": _lane(found["lanes"][EMITTED]),
            "dead letters": f"{found['dead_letters']:,}",
            "waiting reviews": f"{found['reviews_waiting']:,}",
            "results kept": f"{found['results']:,}",
            "archive": found["lag"]["archive"] and _lag(found["lag"]["archive"]),
            "reader groups": [f"{name}: {_lag(lag)}" for name, lag in found["lag"]["groups"].items()],
            "refused tokens": _joined(*(n and f"{n:,} {why}" for why, n in found["refused_tokens"].items())),
            "alerts": f"sent by {sender}" if sender else "off",
        }
    )


def _server(server: Fields) -> str:
    memory = server["memory_bytes"] and f"{format_bytes(server['memory_bytes'])} in use"
    aof = server["aof"] and f"AOF {server['fsync'] or 'on'}"
    return _joined(server["version"] or "unknown", memory, aof, server["eviction"])


def _policy(policy: Fields, now: float) -> str:
    in_shadow = sum(bool(file["shadow"]) for file in policy["files"])
    exceptions = sum(each["until"] > now for each in policy["exceptions"])
    return _joined(
        policy["name"] or policy["hooks"],
        len(policy["files"]) > 1 and counted(len(policy["files"]), "file"),
        in_shadow and f"{counted(in_shadow, 'file')} in shadow",
        exceptions and counted(exceptions, "exception"),
        policy["warnings"] and f"{counted(len(policy['warnings']), 'warning')} from `hookbus check`",
    )


def _events(counts: Fields) -> str:
    statuses = _joined(*(count and f"{count:,} {status}" for status, count in counts["statuses"].items()))
    retries = f"; retries: {counts['retries']:,}" if counts["retries"] else ""
    return (f"{counts['events']:,}: {statuses}" if statuses else "none") + retries


def _recent(recent: Fields) -> Iterator[str]:
    rate, latency = recent["rate"], recent["latency_ms"]
    yield _events(recent)
    if recent["block_rate"] is not None:
        pace = f"{rate:,.1f} a second" if rate >= 1 else f"{rate * 60:.1f} a minute"
        yield f"{pace}, {recent['block_rate']:.1%} not allowed"
    if latency["p50"] is not None:
        yield "half of the verdicts within about {p50:,.1f} ms, 99% within {p99:,.1f} ms".format(**latency)


def _lane(lane: Fields) -> str:
    counts = lane["backlog"], lane["in_hand"], lane["retrying"]
    oldest = f"; the oldest came {format_duration(lane['oldest_seconds'])} ago" if any(counts) else ""
    return "{:,} in the backlog, {:,} in hand, {:,} to retry".format(*counts) + oldest


def _lag(lag: Fields) -> str:
    if not lag["unseen"]:
        return "up to date"
    return f"{counted(lag['unseen'], 'result')} and {format_period(lag['seconds'])} behind"


def _print_workers(found: Fields) -> None:
    rows = [
        (
            *(worker[key] for key in ("host", "pid", "state")),
            format_period(found["now"] - worker["started_at"]),
            f"{worker['in_hand']}/{worker['concurrency']}",
            format_bytes(worker["memory_bytes"]),
            *(worker[key] for key in ("hooks", "policy")),
        )
        for worker in found["workers"]
    ]
    _print_section(("host", "pid", "state", "up", "in hand", "memory", "hooks", "policy"), rows)


def _print_handlers(found: Fields) -> None:
    """Those of all workers, each once."""
    counts = found["totals"]["handlers"]
    rows = (_handler(each, counts.get(each["name"])) for one in found["workers"] for each in one["handlers"])
    headings = ("handler", "priority", "mode", "on error", "runs", "errors", "mean ms", "applies to")
    _print_section(headings, [*dict.fromkeys(rows)], _HANDLERS_SHOWN)


def _handler(about: Fields, counts: Fields | None) -> tuple[object, ...]:
    numbers: tuple[object, ...] = 0, 0, None
    if counts and counts["runs"]:
        numbers = (
            f"{counts['runs']:,}",
            f"{counts['error'] + counts['timeout']:,}",
            f"{counts['mean_ms']:,.2f}",
        )
    return (*map(about.get, ("name", "priority", "mode", "on_error")), *numbers, about.get("matcher"))


def _print_agents(agents: list[Fields]) -> None:
    rows = [
        (
            agent["source"] or None,
            f"{agent['worker_share']:.0%}",
            f"{agent['deferred']:,}",
            _joined(*(f"{part:.0%} of {cap}" for cap, part in agent["caps"].items() if part >= 0.01)) or None,
        )
        for agent in agents
    ]
    _print_section(("agent", "workers' time", "waiting its turn", "holds"), rows, _AGENTS_SHOWN)


def _print_spending(spending: list[Fields]) -> None:
    def amount(row: Fields, key: str) -> str:
        return format_amount(row[key], row["unit"])

    rows = [
        (
            row["hook"],
            row["source"] or None,
            amount(row, "spent"),
            amount(row, "left"),
            f"{amount(row, 'limit')} per {row['per']}",
        )
        for row in spending
    ]
    _print_section(("budget", "agent", "spent", "left", "of"), rows, _HANDLERS_SHOWN)


def _print_warnings(found: Fields) -> None:
    click.echo("\n" if found["warnings"] or found["acknowledged"] else "", nl=False)
    for risk in found["warnings"]:
        lines = "\n  ".join(map(safe, risk["message"].split("\n")))
        code = click.style(safe(f"[{risk['code']}]"), dim=True)
        click.echo(f"{click.style('Warning:', fg='yellow')} {lines} {code}")
    for risk in found["acknowledged"]:
        click.secho(safe(f"Acknowledged by {risk['by']}: {risk['code']} ({risk['why']})"), dim=True)


def _print_section(
    headings: Sequence[str], rows: Sequence[Sequence[object]], most: int | None = None
) -> None:
    if not rows:
        return
    click.echo()
    print_table(headings, rows[:most])
    if most and len(rows) > most:
        note(f"And {len(rows) - most:,} more, which --json lists.")


def _joined(*parts: Any) -> str:
    return ", ".join(filter(None, parts))
