"""`hookbus reviews`: calls that wait for a person."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from hookbus.bus.reviews import check_terms
from hookbus.chain.result import Result
from hookbus.cli.listing import fields_of
from hookbus.cli.options import DURATION, client_options, json_option, together
from hookbus.cli.output import RunningTable, brief, local_time, note, print_fields, print_json, safe
from hookbus.handlers.conditions.reviewers import describe_reviewers
from hookbus.operations import reviews as operations
from hookbus.operations.client import Client
from hookbus.operations.operation import Answer, ConflictError, Operation
from hookbus.text.amounts import counted
from hookbus.text.durations import format_duration, format_period
from hookbus.text.printable import to_json

_OF_THE_CALL = (
    *("owner", "about", "evidence", "name", "source", "session", "labels", "trace"),
    *("data", "data (cut)", "original"),
)
_filters = together(
    click.option("--source", metavar="NAME", help="Only this agent's."),
    click.option("--hook", metavar="NAME", help="Only those that this hook asks for."),
    client_options,
    json_option,
)
_decision_options = together(
    click.argument("ids", metavar="[ID]...", nargs=-1),
    click.option("--note", "words", metavar="TEXT", help="A note that the agent reads."),
    click.option("--all", "everything", is_flag=True, help="All that wait, and are yours to decide."),
    _filters,
)


@click.group()
def reviews() -> None:
    """List and decide the calls that a hook in `mode: review` or `mode: ask` holds for a person.

    \b
    Example:
      hookbus reviews list
    """


@reviews.command("list")
@click.option("--mine", is_flag=True, help="Only those that your token may decide.")
@click.option("--decided", is_flag=True, help="The latest that were decided, newest first.")
@_filters
def list_(url: str | None, namespace: str | None, as_json: bool, **filters: Any) -> None:
    """Show the reviews that wait. Those that lapse first come first.

    \b
    Example:
      hookbus reviews list --source billing-agent
    """
    are_decided = filters["decided"]
    table = RunningTable(
        "review", "decision" if are_decided else "waiting", "source", "name", "asked by", "data"
    )
    with Client(url, namespace) as client:
        for page in client.pages(operations.list_reviews, **filters):
            if as_json:
                for review in page["reviews"]:
                    print_json(review)
            else:
                table.add(_row(review, page["now"]) for review in page["reviews"])
    if table.is_empty and not as_json:
        note("No review was decided lately." if are_decided else "No review is waiting.")
    elif not (as_json or are_decided):
        note("`hookbus reviews show ID` shows the whole call; `approve ID` and `reject ID` decide it.")


def _row(review: Answer, now: float) -> tuple[object, ...]:
    waited = format_period(now - review["asked_at"])
    state = f"{review['review']} by {review['decided_by']}" if review["decided_by"] else waited
    call = review.get("source"), review.get("name"), ", ".join(review["asking"])
    return review["review_id"], state, *call, brief(to_json(review.get("data")))


@reviews.command()
@click.argument("review_id", metavar="ID")
@client_options
@json_option
def show(review_id: str, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show a review's whole call and its decision. Secrets are masked.

    \b
    Example:
      hookbus reviews show 5f0c2e9a41b7d683
    """
    with Client(url, namespace) as client:
        review = client.run(operations.show_review, review_id=review_id)
    if as_json:
        print_json(review)
        return
    of_call = fields_of(Result.from_dict(review)) if "id" in review else {}
    print_fields(
        {
            "review": review["review_id"],
            "status": review["review"],
            "asked": local_time(review["asked_at"]),
            "asked by": [f"{hook}: {why}" if why else hook for hook, why in review["asking"].items()],
            "reviewers": describe_reviewers(review["reviewers"]),
            "approved": [f"for {hook} by {name}" for hook, name in review["signed"].items()],
            "lapses": local_time(review["lapses_at"]),
            "decided": review["decided_at"]
            and f"{local_time(review['decided_at'])} by {review['decided_by']}",
            "note": review["note"],
            "used": review["used_at"] and f"{local_time(review['used_at'])} by the event {review['used_as']}",
            **{name: of_call.get(name) for name in _OF_THE_CALL},
        }
    )


@reviews.command()
@click.option("--for", "seconds", type=DURATION, help="Let it through any number of times, for this long.")
@_decision_options
def approve(**options: Any) -> None:
    """Let that call through, once or --for a while. Every other hook still judges it.

    \b
    Examples:
      hookbus reviews approve 5f0c2e9a41b7d683
      hookbus reviews approve 5f0c2e9a41b7d683 --for 1h
    """
    _decide(operations.approve_review, operations.approve_reviews, "approved", **options)


@reviews.command()
@_decision_options
def reject(**options: Any) -> None:
    """Block that call until its review lapses. This also withdraws an approval that was given --for a while.

    \b
    Examples:
      hookbus reviews reject 5f0c2e9a41b7d683 --note "Offer a voucher instead"
      hookbus reviews reject --all --source load-test
    """
    _decide(operations.reject_review, operations.reject_reviews, "rejected", **options)


def _decide(
    one: Operation[...],
    many: Operation[...],
    done: str,
    ids: Sequence[str],
    everything: bool,
    source: str | None,
    hook: str | None,
    words: str | None,
    url: str | None,
    namespace: str | None,
    as_json: bool,
    **terms: float | None,
) -> None:
    if bool(ids) == everything or (ids and (source or hook)):
        raise click.UsageError("Give either the reviews' ids, or --all with any --source and --hook.")
    check_terms(words, terms.get("seconds"))
    with Client(url, namespace) as client:
        if len(ids) == 1:
            answer = client.run(one, review_id=ids[0], note=words, **terms)
        else:
            answer = client.run(
                many, ids=[*ids], all=everything, source=source, hook=hook, note=words, **terms
            )
    seconds = terms.get("seconds")
    if answer.get("review") == "approved":  # another team may have approved it for less
        seconds = answer["repeats"] and round(answer["lapses_at"] - answer["decided_at"])
    period = f" for {format_duration(seconds)}" if seconds else ""
    if as_json:
        print_json(answer)
    elif len(ids) == 1:
        whose = answer.get("source") or "an unnamed agent"
        click.echo(safe(f"{done.capitalize()} {ids[0]}{period}: {answer.get('name')} from {whose}."))
    else:
        click.echo(f"{done.capitalize()} {counted(answer['count'], 'review')}{period}.")
    if len(ids) == 1 and answer["review"] == "pending":
        others = {hook: rule for hook, rule in answer["reviewers"].items() if hook not in answer["signed"]}
        note(f"It still waits for other reviewers: {describe_reviewers(others)}.")
    elif unfinished := answer.get("waiting_for_others"):
        note(f"Other reviewers have yet to approve {len(unfinished):,} of them.")
    if len(ids) > 1 and (late := [each for each in ids if each not in answer["ids"]]):
        raise ConflictError(f"These were decided already, or have lapsed: {', '.join(late)}.")
