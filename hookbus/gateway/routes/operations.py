"""A route for each operation in hookbus.operations, with the shapes of their answers for OpenAPI."""

from __future__ import annotations

from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, Field, create_model

from hookbus.gateway.routing import HttpCall, Route
from hookbus.gateway.shapes import Body, Done, Query, Result, Time
from hookbus.operations import acts, dead_letters, freezes, results, reviews, status
from hookbus.operations.operation import Actor, Operation


class Review(Result):
    """A call under review. Secrets are masked, and so is personal data unless you may decide it."""

    asked_at: Time
    lapses_at: Time
    decided_at: Time | None
    note: str | None
    asking: dict[str, str] = Field(description="The handlers that ask for the review, and why.")
    reviewers: dict[str, Any] = Field(description="By handler, what the deciding token must match.")
    signed: dict[str, str] = Field(description="By such a handler, who has approved for it.")
    repeats: bool = Field(description="The approval is good any number of times, until `lapses_at`.")
    used_at: Time | None = Field(description="When the approval last let the call through.")
    used_as: str | None = Field(description="The id of the event that it then let through.")
    may_decide: bool = Field(description="Whether your token is one that may decide it.")


class OneReview(Review, Done):
    pass


class Reviews(Done):
    count: int = Field(description="How many wait in all.")
    reviews: list[Review]
    more: bool = Field(description="Whether others follow these.")
    next: str | None = Field(description="To get them, give this as `after`.")
    now: Time


class Decided(Done):
    count: int
    ids: list[str] = Field(description="The reviews that could still be decided.")
    waiting_for_others: list[str] = Field(description="Those of them that another team has yet to approve.")


class FreezeInForce(BaseModel):
    source: str | None = Field(description="Null for all agents.")
    by: str
    at: Time
    reason: str | None


class Frozen(FreezeInForce, Done):
    workers: int = Field(description="How many live workers enforce it.")


class Freezes(Done):
    freezes: list[FreezeInForce]


class Attempt(BaseModel):
    at: str = Field(description="ISO 8601.")
    handler: str | None = None
    error: str
    place: str | None = Field(None, description="The file and line of the error, in the handler's code.")
    rerun: bool = Field(False, description="It was made after an operator had retried the dead letter.")


class DeadLetter(Result):
    """All of it is masked. The event itself never leaves Redis."""

    attempts: list[Attempt]
    failed_at: Time


class DeadLetters(Done):
    dead_letters: list[DeadLetter]
    more: bool = Field(description="Whether others follow these.")
    next: str | None = Field(description="To get them, give this as `after`.")


class Taken(Done):
    count: int = Field(description="How many dead letters were taken.")
    events: list[dict[str, str | None]] = Field(description="The `id`, `name` and `source` of each.")


class Act(BaseModel):
    id: str
    at: Time
    actor: str = Field(description="A token's name, or the account and machine of a command.")
    action: str
    details: dict[str, Any]


class Acts(Done):
    acts: list[Act]
    before: str | None = Field(description="Send it back for the next page. Null when the search is over.")


class Results(Done):
    results: list[Result]
    beyond: str | None = Field(description="Send it back for the next page. Null when the search is over.")


class NewResults(Done):
    results: list[Result]
    end: str = Field(description="Send it back as `after`.")
    more: bool = Field(description="Whether others are there already.")
    now: Time


_OPERATIONS: dict[Operation[...], type[BaseModel]] = {  # each with the shape of its answer
    acts.list_acts: Acts,
    dead_letters.list_dead_letters: DeadLetters,
    dead_letters.retry_dead_letter: Taken,
    dead_letters.drop_dead_letter: Taken,
    dead_letters.retry_dead_letters: Taken,
    dead_letters.drop_dead_letters: Taken,
    freezes.list_freezes: Freezes,
    freezes.freeze: Frozen,
    freezes.unfreeze: Done,
    results.list_results: Results,
    results.new_results: NewResults,
    reviews.list_reviews: Reviews,
    reviews.show_review: OneReview,
    reviews.approve_review: OneReview,
    reviews.reject_review: OneReview,
    reviews.approve_reviews: Decided,
    reviews.reject_reviews: Decided,
    status.show_status: Done,
    status.acknowledge_warning: Done,
    status.withdraw_acknowledgement: Done,
}


def _route(operation: Operation[...], answer: type[BaseModel]) -> Route:
    @wraps(operation.function)
    def serve(call: HttpCall, body: Any = (), query: Any = (), **parts: str) -> dict[str, Any]:
        keywords = dict(body or query) | parts
        return {"success": True} | operation(call.bus, Actor.of(call.token), **keywords)

    _, _, *keywords = signature(operation.function, eval_str=True).parameters.values()
    fields: Any = {each.name: _field(each) for each in keywords if f"{{{each.name}}}" not in operation.path}
    title = operation.function.__name__.title().replace("_", "")
    model = create_model(title, __base__=Body if operation.has_body else Query, **fields)
    return Route(
        method=operation.method,
        path=operation.path,
        need=operation.need,
        function=serve,
        tag=operation.function.__module__.rpartition(".")[2].replace("_", " ").capitalize(),
        body=model if operation.has_body else None,
        query=model if fields and not operation.has_body else None,
        answer=answer,
        codes={**operation.codes},
    )


def _field(keyword: Parameter) -> tuple[Any, Any]:
    default = ... if keyword.default is Parameter.empty else keyword.default
    if get_origin(keyword.annotation) is not Annotated:
        return keyword.annotation, default
    kind, about = get_args(keyword.annotation)
    return kind, Field(default, description=about.description, **about.bounds)


routes = [_route(operation, answer) for operation, answer in _OPERATIONS.items()]
