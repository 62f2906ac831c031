"""What `results` and `acts` share: their filters, and printing what they find."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar, get_args

import click
from click import option
from click.core import ParameterSource

from hookbus.bus.address import default_url, is_gateway
from hookbus.bus.bus import Bus
from hookbus.chain.result import Status
from hookbus.cli.options import client_options, json_option, moment, read_labels, together
from hookbus.cli.output import RunningTable, note, print_fields, print_json
from hookbus.errors import ConfigError
from hookbus.search.filters import Filters
from hookbus.text.spreadsheets import BYTE_ORDER_MARK, csv_row

PAGE = 200
_USUAL_LIMIT = 50

Item = TypeVar("Item")


def _labels(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if len(labels := read_labels(ctx, param, pairs)) < len(set(pairs)):
        raise click.BadParameter("an event has one value for each label, so give each key once.")
    return labels


# Gives the command the keywords of `SearchRun`.
search_options = together(
    option(
        "--limit",
        "-n",
        type=click.IntRange(0, 10**9),
        default=_USUAL_LIMIT,
        metavar="N",
        help=f"The newest N; 0 is all. Left out: {_USUAL_LIMIT}, or all with --csv or --archive.",
    ),
    option("--id", metavar="ID", help="One event, in full. The first 8 characters will do."),
    option("--status", type=click.Choice(get_args(Status)), multiple=True, help="May be repeated."),
    option("--name", metavar="GLOB", help="The event's name."),
    option("--tool", metavar="GLOB", help="The tool that it calls."),
    option("--source", metavar="NAME", help="The agent that published it."),
    option("--label", "labels", metavar="K=V", multiple=True, callback=_labels, help="May be repeated."),
    option("--session", metavar="ID", help="Its conversation."),
    option("--trace", "trace_id", metavar="ID", help="Its trace."),
    option("--batch", "batch_id", metavar="ID", help="Its batch."),
    option("--blocked-by", metavar="HOOK", help="The hook that stopped it."),
    option("--review", "review_id", metavar="ID", help="Its review."),
    option("--by", "decided_by", metavar="NAME", help="The token or account that decided or acted."),
    option("--policy", metavar="DIGEST", help="The policy that was in force."),
    option("--shadowed", is_flag=True, help="A hook in shadow would have stopped it."),
    option("--since", metavar="WHEN", help="How long ago, such as 2h, or a time: '2026-01-05 09:30'."),
    option("--until", metavar="WHEN", help="Likewise. A time that names no zone is local."),
    option("--text", metavar="WORDS", help="Each of these words, anywhere and in any case."),
    option("--archive", metavar="DIR", help="Read this archive in the place of the bus."),
    client_options,
    json_option,
    option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet."),
)


@dataclass(frozen=True, kw_only=True)
class Layout(Generic[Item]):
    """How one kind of item is printed in each form."""

    plural: str
    headings: Sequence[str]
    row: Callable[[Item], Sequence[object]]
    fields: Callable[[Item], dict[str, Any]]
    json: Callable[[Item], dict[str, Any]]
    columns: dict[str, Callable[[Item], Any]]  # of the CSV


class SearchRun(Generic[Item]):
    """One run of a command that searches."""

    def __init__(
        self,
        layout: Layout[Item],
        *,
        limit: int,
        archive: str | None,
        url: str | None,
        namespace: str | None,
        as_json: bool,
        as_csv: bool,
        **wanted: Any,
    ) -> None:
        if as_json and as_csv:
            raise click.UsageError("Give either --json or --csv.")
        self.archive, self.url, self.namespace = archive, url, namespace
        is_given = click.get_current_context().get_parameter_source("limit") != ParameterSource.DEFAULT
        self.limit = limit if is_given or not (as_csv or archive) else 0  # an auditor needs all
        self._layout, self._wanted, self._as_json, self._as_csv = layout, wanted, as_json, as_csv
        self._table, self._count = RunningTable(*layout.headings), 0

    def filters(self, now: Callable[[], float]) -> Filters:
        times: dict[str, Any] = {end: moment(end, self._wanted[end], now) for end in ("since", "until")}
        return Filters(**self._wanted | times)

    def mask_key(self) -> bytes:
        """An archive does not hold it, so only a filter with a masked value needs the bus."""
        if is_gateway(default_url(self.url)):
            raise ConfigError("The archive masks that value. Search for its tag, or give Redis as --url.")
        with Bus(self.url, self.namespace) as bus:
            return bus.mask_key

    def show_newest(self, newest_first: Iterable[Item], *, tell_of_more: bool = True) -> None:
        found = [*islice(newest_first, self.limit + 1 if self.limit else None)]
        self.show(reversed(found[: self.limit or None]))
        if tell_of_more and len(found) > self.limit > 0:
            note(f"These are the newest {self.limit:,}. --limit 0 shows all.")

    def show_archived(self, oldest_first: Iterable[Item]) -> None:
        if self.limit:
            self.show_newest(reversed(deque(oldest_first, maxlen=self.limit + 1)))
        else:
            self.show(oldest_first)

    def show(self, items: Iterable[Item]) -> None:
        layout, remaining = self._layout, iter(items)
        while page := [*islice(remaining, PAGE)]:
            if self._as_json:
                for item in page:
                    print_json(layout.json(item))
            elif self._as_csv:
                self._print_csv(page)
            elif self._wanted["id"] is not None:
                for number, item in enumerate(page, self._count):
                    click.echo("\n" if number else "", nl=False)
                    print_fields(layout.fields(item))
            else:
                self._table.add(map(layout.row, page))
            self._count += len(page)

    def finish(self, *, is_filtered: bool = False) -> None:
        if self._count:
            return
        if self._as_csv:
            self._print_csv([])
        plural = self._layout.plural
        is_filtered = is_filtered or any(self._wanted.values())
        note(f"No {plural[:-1]} meets these filters." if is_filtered else f"There are no {plural} yet.")

    def _print_csv(self, items: list[Item]) -> None:
        columns = self._layout.columns
        heading = "" if self._count else BYTE_ORDER_MARK + csv_row(columns)
        rows = (csv_row(value(item) for value in columns.values()) for item in items)
        click.echo((heading + "".join(rows)).encode(), nl=False)
