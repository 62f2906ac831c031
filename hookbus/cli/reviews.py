"""`hookbus reviews`: calls that wait for a person."""

from __future__ import annotations

from typing import Any

import click

from hookbus.bus.acts import local_actor
from hookbus.bus.bus import Bus
from hookbus.bus.reviews import Review, ReviewError, decide, find_review, waiting_reviews
from hookbus.cli.listing import brief, fields_of, local_time, print_fields
from hookbus.cli.options import Function, bus_options, json_option
from hookbus.cli.output import note, print_json, print_table, safe
from hookbus.text.durations import format_duration
from hookbus.text.printable import to_json

_OF_THE_CALL = ("name", "source", "session", "labels", "trace", "data", "data (cut)", "original")


@click.group()
def reviews() -> None:
    """List and decide the calls that a hook in `mode: review` holds for a person.

    \b
    Example:
      hookbus reviews list
    """


@reviews.command("list")
@bus_options
@json_option
def list_(url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show the reviews that wait. Those that lapse first come first.

    \b
    Example:
      hookbus reviews list --json
    """
    with Bus(url, namespace) as bus:
        waiting, now = waiting_reviews(bus), bus.now()
    if as_json:
        for review in waiting:
            print_json(review.to_dict())
    elif waiting:
        rows = [_row(review, now) for review in waiting]
        print_table(("review", "waiting", "source", "name", "asked by", "data"), rows)
        note("`hookbus reviews show ID` shows the whole call; `approve ID` and `reject ID` decide it.")
    else:
        note("No review is waiting.")


def _row(review: Review, now: float) -> tuple[object, ...]:
    call, waited = review.call, format_duration(max(round(now - review.asked_at), 1))
    data = call and brief(to_json(call.data))
    return review.id, waited, call and call.source, call and call.name, ", ".join(review.asking), data


@reviews.command()
@click.argument("review_id", metavar="ID")
@bus_options
@json_option
def show(review_id: str, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show a review's whole call, with secrets masked, and the decision if there is one.

    \b
    Example:
      hookbus reviews show 5f0c2e9a41b7d683
    """
    with Bus(url, namespace) as bus:
        review = find_review(bus, review_id)
    if review is None:
        raise ReviewError(f"There is no review {review_id!r}. `hookbus reviews list` shows those that wait.")
    if as_json:
        print_json(review.to_dict())
        return
    of_call = fields_of(review.call) if review.call else {}
    print_fields(
        {
            "review": review.id,
            "status": review.state,
            "asked": local_time(review.asked_at),
            "asked by": [f"{hook}: {why}" if why else hook for hook, why in review.asking.items()],
            "lapses": local_time(review.lapses_at),
            "decided": review.decided_at and f"{local_time(review.decided_at)} by {review.decided_by}",
            "note": review.note,
            **{name: of_call.get(name) for name in _OF_THE_CALL},
        }
    )


def _decision_options(command: Function) -> Function:
    with_note = click.option("--note", "words", metavar="TEXT", help="A note that the agent reads.")
    return click.argument("review_id", metavar="ID")(with_note(bus_options(json_option(command))))


@reviews.command()
@_decision_options
def approve(**options: Any) -> None:
    """Let that exact call through, once. Every other hook still judges it.

    \b
    Example:
      hookbus reviews approve 5f0c2e9a41b7d683
    """
    _decide(approve=True, **options)


@reviews.command()
@_decision_options
def reject(**options: Any) -> None:
    """Block that call until its review lapses.

    \b
    Example:
      hookbus reviews reject 5f0c2e9a41b7d683 --note "Offer a voucher instead"
    """
    _decide(approve=False, **options)


def _decide(
    review_id: str, approve: bool, words: str | None, url: str | None, namespace: str | None, as_json: bool
) -> None:
    with Bus(url, namespace) as bus:
        review = decide(bus, review_id, approve=approve, by=local_actor(), note=words)
    if as_json:
        print_json(review.to_dict())
    else:
        what = f": {review.call.name} from {review.call.source or 'an unnamed agent'}" if review.call else ""
        click.echo(safe(f"{'Approved' if approve else 'Rejected'} {review.id}{what}."))
