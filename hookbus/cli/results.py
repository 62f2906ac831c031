"""`hookbus results`: the result stream."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, get_args

import click

from hookbus.bus.bus import Bus
from hookbus.bus.records import entry_time
from hookbus.chain.result import Result, Status
from hookbus.cli.listing import RunningTable, fields_of, gist, local_time, print_fields
from hookbus.cli.options import bus_options, json_option, moment
from hookbus.cli.output import note, print_json
from hookbus.errors import UnavailableError
from hookbus.search.results import Filters, Tail

_POLL_SECONDS = 0.1
_ROWS_AT_ONCE = 200


@click.command()
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0, 10**9),
    default=50,
    metavar="N",
    help="The newest N (50). 0 is all.",
)
@click.option("--follow", "-f", is_flag=True, help="Go on with new results as they come.")
@click.option("--id", metavar="ID", help="One event, in full.")
@click.option(
    "--status", type=click.Choice(get_args(Status)), multiple=True, help="May be given several times."
)
@click.option("--name", metavar="GLOB", help="The event's name.")
@click.option("--source", metavar="NAME", help="The agent that published it.")
@click.option("--session", metavar="ID", help="Its conversation.")
@click.option("--trace", "trace_id", metavar="ID", help="Its trace.")
@click.option("--batch", "batch_id", metavar="ID", help="Its batch.")
@click.option("--blocked-by", metavar="HOOK", help="The hook that stopped it.")
@click.option("--shadowed", is_flag=True, help="A hook in shadow would have stopped it.")
@click.option(
    "--since", metavar="WHEN", help="How long ago, such as 2h, or a time such as '2026-01-05 09:30'."
)
@click.option("--until", metavar="WHEN", help="Likewise. A time that names no zone is local.")
@click.option("--text", metavar="TEXT", help="Anywhere in the result, in any case.")
@bus_options
@json_option
def results(
    limit: int, follow: bool, url: str | None, namespace: str | None, as_json: bool, **wanted: Any
) -> None:
    """Show what became of events, oldest first, with secrets and personal data masked.

    \b
    Examples:
      hookbus results --status blocked --since 1h
      hookbus results --follow --source billing-agent
      hookbus results --limit 0 --json > results.jsonl
    """
    with Bus(url, namespace) as bus:
        wanted |= {end: moment(end, wanted[end], bus.now) for end in ("since", "until")}
        filters = Filters(**wanted)
        tail, printer = Tail(bus, filters), _Printer(as_json, in_full=filters.id is not None)
        if limit:
            newest = [*tail.earlier(limit + 1)]
            printer.print(newest[-limit:])
            if len(newest) > limit and not follow:
                note(f"These are the newest {limit:,}. --limit 0 shows all.")
        else:
            printer.print(tail.earlier())
        if follow:
            with suppress(KeyboardInterrupt):
                _follow(tail, printer)
        elif not printer.count:
            note("There are no results yet." if filters == Filters() else "No result meets these filters.")


class _Printer:
    def __init__(self, as_json: bool, in_full: bool) -> None:
        self._as_json, self._in_full = as_json, in_full
        self._table = RunningTable("time", "status ", "name", "source", "id", "detail")
        self.count = 0

    def print(self, found: Iterable[Result]) -> None:
        remaining = iter(found)
        while some := [*islice(remaining, _ROWS_AT_ONCE)]:
            if self._as_json:
                for result in some:
                    print_json(result.to_dict())
            elif self._in_full:
                for number, result in enumerate(some, self.count):
                    click.echo("\n" if number else "", nl=False)
                    print_fields({"time": _time(result)} | fields_of(result))
            else:
                self._table.add((_time(r), r.status, r.name, r.source, r.id, gist(r)) for r in some)
            self.count += len(some)


def _time(result: Result) -> str:
    return local_time(entry_time(result.position or "0"))


def _follow(tail: Tail, printer: _Printer) -> None:
    is_cut_off = False
    while True:
        try:
            printer.print(tail.poll())
            is_cut_off = False
        except UnavailableError as error:
            if not is_cut_off:
                note(f"{error} Still trying.")
            is_cut_off = True
        if is_cut_off or not tail.is_behind:
            time.sleep(_POLL_SECONDS)
