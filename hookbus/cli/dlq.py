"""`hookbus dlq`: events that failed for good."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click

from hookbus.chain.result import Result
from hookbus.cli.listing import fields_of, gist
from hookbus.cli.options import client_options, json_option, together
from hookbus.cli.output import RunningTable, local_time, note, print_fields, print_json, safe
from hookbus.operations.client import Client
from hookbus.operations.dead_letters import drop_dead_letters, list_dead_letters, retry_dead_letters
from hookbus.operations.operation import NotFoundError, Operation

_common_options = together(
    click.option("--source", metavar="NAME", help="Only this agent's."), client_options, json_option
)
_ids_or_all = together(
    click.argument("ids", metavar="[ID]...", nargs=-1),
    click.option("--all", "everything", is_flag=True, help="All that there are now."),
    _common_options,
)


@click.group()
def dlq() -> None:
    """List, retry and drop dead letters: events that used up their retries.

    \b
    Example:
      hookbus dlq list && hookbus dlq retry --all
    """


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
    with Client(url, namespace) as client:
        for page in client.pages(list_dead_letters, source=source):
            if as_json:
                for letter in page["dead_letters"]:
                    print_json(letter)
            else:
                table.add(map(_row, page["dead_letters"]))
    if table.is_empty and not as_json:
        note("There are no dead letters.")


def _row(letter: dict[str, Any]) -> Sequence[object]:
    call = Result.from_dict(letter)
    return local_time(letter["failed_at"]), call.id, call.name, call.source, call.retries + 1, gist(call)


@dlq.command()
@click.argument("event_id", metavar="ID")
@_common_options
def show(event_id: str, source: str | None, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show one dead letter in full, masked, with each attempt's error.

    \b
    Example:
      hookbus dlq show order-1042
    """
    with Client(url, namespace) as client:
        letters = client.run(list_dead_letters, ids=[event_id], source=source)["dead_letters"]
    _refuse_missing([event_id], letters)
    for number, letter in enumerate(letters):
        if as_json:
            print_json(letter)
            continue
        click.echo("\n" if number else "", nl=False)
        attempts = [_attempt(count, attempt) for count, attempt in enumerate(letter["attempts"], 1)]
        fields = fields_of(Result.from_dict(letter))
        print_fields({"time": local_time(letter["failed_at"]), **fields, "attempts": attempts})


def _attempt(number: int, attempt: dict[str, Any]) -> str:
    handler = f"{attempt['handler']}: " if attempt.get("handler") else ""
    when = local_time(datetime.fromisoformat(attempt["at"]).timestamp())
    place = f" ({attempt['place']})" if attempt.get("place") else ""
    return f"{number}. {when}  {handler}{attempt['error']}{place}"


@dlq.command()
@_ids_or_all
def retry(**options: Any) -> None:
    """Run dead letters again, from their original data. Each gets one more result.

    \b
    Example:
      hookbus dlq retry order-1042 order-1043
    """
    _act(retry_dead_letters, "retried", **options)


@dlq.command()
@_ids_or_all
def drop(**options: Any) -> None:
    """Delete dead letters for good. Who dropped what stays on record.

    \b
    Example:
      hookbus dlq drop --all --source load-test
    """
    _act(drop_dead_letters, "dropped", **options)


def _act(
    action: Operation[...],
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
    with Client(url, namespace) as client:
        events = client.run(action, ids=[*ids], all=everything, source=source)["events"]
    for event in events:
        if as_json:
            print_json(event | {done: True})
        else:
            click.echo(safe(f"{done.capitalize()} {event['id']} ({event['name']})."))
    if everything:
        note(f"{len(events):,} {done}." if events else "There are no dead letters.")
    _refuse_missing(ids, events)


def _refuse_missing(ids: Sequence[str], events: Iterable[dict[str, Any]]) -> None:
    found = {event["id"] for event in events}
    if missing := ", ".join(each for each in dict.fromkeys(ids) if each not in found):
        raise NotFoundError(f"No dead letter has the id {missing}. `hookbus dlq list` shows them.")
