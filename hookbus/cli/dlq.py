"""`hookbus dlq`: events that failed for good."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

import click

from hookbus.bus import dead_letters
from hookbus.bus.acts import local_actor
from hookbus.bus.bus import Bus
from hookbus.bus.dead_letters import DeadLetter
from hookbus.cli.listing import RunningTable, fields_of, gist, local_time, print_fields
from hookbus.cli.options import Function, bus_options, json_option
from hookbus.cli.output import note, print_json, safe
from hookbus.errors import ConfigError


@click.group()
def dlq() -> None:
    """List, retry and drop dead letters: events that used up their retries.

    \b
    Example:
      hookbus dlq list && hookbus dlq retry --all
    """


def _common_options(command: Function) -> Function:
    source = click.option("--source", metavar="NAME", help="Only this agent's.")
    return source(bus_options(json_option(command)))


def _ids_or_all(command: Function) -> Function:
    everything = click.option("--all", "everything", is_flag=True, help="All that there are now.")
    return click.argument("ids", metavar="[ID]...", nargs=-1)(everything(_common_options(command)))


@dlq.command("list")
@click.option("--all", is_flag=True, hidden=True, expose_value=False)  # it lists all anyway
@_common_options
def list_(source: str | None, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show the dead letters, oldest first.

    \b
    Example:
      hookbus dlq list --source billing-agent
    """
    table = RunningTable("failed", "id", "name", "source", "attempts", "error")
    with Bus(url, namespace) as bus:
        letters = _chosen(bus, (), source)
        while some := [*islice(letters, 200)]:
            if as_json:
                for letter in some:
                    print_json(letter.to_dict())
            else:
                table.add(map(_row, some))
    if table.is_empty and not as_json:
        note("There are no dead letters.")


def _row(letter: DeadLetter) -> Sequence[object]:
    result = letter.result
    return (
        local_time(letter.failed_at),
        result.id,
        result.name,
        result.source,
        result.retries + 1,
        gist(result),
    )


@dlq.command()
@click.argument("event_id", metavar="ID")
@_common_options
def show(event_id: str, source: str | None, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show one dead letter in full, masked, with each attempt's error.

    \b
    Example:
      hookbus dlq show order-1042
    """
    with Bus(url, namespace) as bus:
        for number, letter in enumerate(_chosen(bus, [event_id], source)):
            if as_json:
                print_json(letter.to_dict())
                continue
            click.echo("\n" if number else "", nl=False)
            attempts = [_attempt(count, attempt) for count, attempt in enumerate(letter.attempts, 1)]
            print_fields(
                {"time": local_time(letter.failed_at), **fields_of(letter.result), "attempts": attempts}
            )


def _attempt(number: int, attempt: dict[str, Any]) -> str:
    handler = f"{attempt['handler']}: " if attempt.get("handler") else ""
    when = local_time(datetime.fromisoformat(attempt["at"]).timestamp())
    return f"{number}. {when}  {handler}{attempt['error']}"


@dlq.command()
@_ids_or_all
def retry(**options: Any) -> None:
    """Run dead letters again, from their original data. Each gets one more result.

    \b
    Example:
      hookbus dlq retry order-1042 order-1043
    """
    _act(dead_letters.retry, "retried", **options)


@dlq.command()
@_ids_or_all
def drop(**options: Any) -> None:
    """Delete dead letters for good. Who dropped what stays on record.

    \b
    Example:
      hookbus dlq drop --all --source load-test
    """
    _act(dead_letters.drop, "dropped", **options)


def _act(
    action: Callable[..., Any],
    done: str,
    ids: Sequence[str],
    everything: bool,
    source: str | None,
    url: str | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    if bool(ids) == everything:
        raise click.UsageError("Give either the events' ids or --all.")
    count, actor = 0, local_actor()
    with Bus(url, namespace) as bus:
        if ids and source is None:
            _refuse_shared_ids(bus, set(ids))
        for letter in _chosen(bus, ids, source):
            if action(bus, letter, by=actor):
                count, result = count + 1, letter.result
                if as_json:
                    print_json({"id": result.id, "name": result.name, "source": result.source, done: True})
                else:
                    click.echo(safe(f"{done.capitalize()} {result.id} ({result.name})."))
    if everything:
        note(f"{count:,} {done}." if count else "There are no dead letters.")


def _refuse_shared_ids(bus: Bus, ids: set[str]) -> None:
    """Each agent chooses its own ids, so another's dead letter may have the same one."""
    sources: dict[str, str | None] = {}
    for result in (letter.result for letter in dead_letters.dead_letters(bus)):
        if result.id in ids and sources.setdefault(result.id, result.source) != result.source:
            raise ConfigError(
                f"Several agents have a dead letter with the id {result.id}. Name one with --source."
            )


def _chosen(bus: Bus, ids: Sequence[str], source: str | None) -> Iterator[DeadLetter]:
    """Those with one of the ids, or all. An id that has none is an error, but only after the others."""
    wanted, missing = set(ids), dict.fromkeys(ids)
    for letter in dead_letters.dead_letters(bus):
        if (not wanted or letter.result.id in wanted) and source in (None, letter.result.source):
            missing.pop(letter.result.id, None)
            yield letter
    if missing:
        raise ConfigError(f"No dead letter has the id {', '.join(missing)}. `hookbus dlq list` shows them.")
