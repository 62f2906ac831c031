"""`hookbus publish`: one event, or a file of them."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable
from time import monotonic
from typing import Any

import click

from hookbus.chain.event import Event
from hookbus.cli.listing import fields_of, gist
from hookbus.cli.options import DURATION, bus_options, event_options, json_option, setting
from hookbus.cli.output import (
    BLOCKED,
    NO_BUS,
    WRONG_USE,
    ProgressBar,
    RunningTable,
    note,
    print_fields,
    print_json,
    safe,
)
from hookbus.event_files.publishing import NO_VERDICT, LineResult, publish_entries
from hookbus.event_files.reading import EventFile
from hookbus.producer.producer import Producer
from hookbus.text.amounts import counted
from hookbus.text.durations import format_duration

_EXIT_STATUSES = {"allowed": 0, "emitted": 0, "invalid": WRONG_USE} | dict.fromkeys(NO_VERDICT, NO_BUS)


@click.command()
@click.argument("name", required=False)
@event_options
@click.option("--id", "event_id", help="Makes it safe to send the same event again, within two minutes.")
@click.option("--order-key", help="A source's events with the same key run one at a time, in order.")
@click.option(
    "--file", "path", type=click.Path(allow_dash=True), help="JSON Lines or a JSON array. - is stdin."
)
@click.option("--in-order", is_flag=True, help="With --file: wait for each verdict before sending the next.")
@click.option("--no-wait", is_flag=True, help="Hand over, and do not wait for a verdict.")
@click.option("--timeout", type=DURATION, default="5s", show_default=True, help="The time for a verdict.")
@click.option("--review-wait", type=DURATION, help="Wait this much longer for a person's decision.")
@setting("--token", help="For a gateway's URL.")
@bus_options
@json_option
def publish(
    name: str | None,
    data: dict[str, Any] | None,
    session: str | None,
    event_id: str | None,
    order_key: str | None,
    path: str | None,
    in_order: bool,
    no_wait: bool,
    review_wait: float | None,
    as_json: bool,
    **producer_options: Any,
) -> None:
    """Publish an event called NAME and show its verdict, or publish a --file of events as one batch.

    In a file, an event has `name` (or `event_name`) and `data`, and may have id, source, session, labels,
    trace_id, batch_id, order_key and created_at. The results come in the file's order. A bad line costs
    only itself.

    The exit status is that of the worst result: 0 allowed, 1 blocked, 2 invalid, 3 no verdict.

    \b
    Examples:
      hookbus publish before_tool_call --data '{"tool": "search", "params": {"q": "refunds"}}'
      hookbus publish --file calls.jsonl --source support-agent
    """
    if (name is None) == (path is None):
        raise click.UsageError("Give either an event's NAME or a --file.")
    if path is not None and (data is not None or event_id or review_wait):
        raise click.UsageError("--data, --id and --review-wait are for one event, not for a --file.")
    if no_wait and (in_order or review_wait):
        raise click.UsageError("--in-order and --review-wait need verdicts, so they exclude --no-wait.")
    with Producer(**producer_options) as producer:
        if path is not None:
            with EventFile(path) as file:
                rounds = publish_entries(
                    producer, file, wait=not no_wait, in_order=in_order, session=session, order_key=order_key
                )
                statuses = _report(file, rounds, as_json)
        else:
            event = Event(name or "", data, id=event_id, session=session, order_key=order_key)
            statuses = [
                _emit(producer, event, as_json) if no_wait else _ask(producer, event, review_wait, as_json)
            ]
    sys.exit(max((_EXIT_STATUSES.get(status, BLOCKED) for status in statuses), default=0))


def _emit(producer: Producer, event: Event, as_json: bool) -> str:
    event_id = producer.emit(event)
    print_json({"id": event_id, "name": event.name}) if as_json else click.echo(safe(event_id))
    return "emitted"


def _ask(producer: Producer, event: Event, review_wait: float | None, as_json: bool) -> str:
    result = producer.publish(event, review_wait=review_wait or 0)
    print_json(result.to_dict()) if as_json else print_fields(fields_of(result))
    if as_json and result.status in (*NO_VERDICT, "invalid"):
        note(result.reason or result.status)
    elif not as_json and result.status == "allowed" and not result.steps:
        note("No hook applies to this event. If one should, `hookbus explain` says why it does not.")
    return result.status


def _report(file: EventFile, rounds: Iterable[list[LineResult]], as_json: bool) -> list[str]:
    statuses, started = Counter[str](), monotonic()
    table, trouble = RunningTable("line", "status  ", "name", "detail"), None
    with ProgressBar(lambda: file.progress) as progress:
        for outcomes in rounds:
            progress.hide()
            statuses.update(each.status for each in outcomes)
            if as_json:
                for each in outcomes:
                    print_json(each.to_dict())
            else:
                table.add((o.line, o.status, o.name or None, _detail(o)) for o in outcomes)
            for line, _, _, result in outcomes:
                if result and result.status == "invalid" and (as_json or not sys.stdout.isatty()):
                    note(f"{file.name}, line {line}: {result.reason}")
                elif result and result.status in NO_VERDICT:
                    trouble = trouble or f"{file.name}, line {line}: {result.reason}"
            progress.show(statuses.total())
    if trouble:
        note(trouble)
    for text in file.notes:
        note(text)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    total, took = counted(statuses.total(), "event"), format_duration(monotonic() - started)
    note(f"{total} in {took}: {counts}." if counts else f"{file.name} is empty.")
    return list(statuses)


def _detail(outcome: LineResult) -> str:
    """An allowed event's data is left out: it is the caller's own, and not masked."""
    if outcome.result is None:
        return outcome.id
    if outcome.status != "allowed":
        return gist(outcome.result)
    return f"would be stopped by {', '.join(outcome.result.shadowed)}" if outcome.result.shadowed else ""
