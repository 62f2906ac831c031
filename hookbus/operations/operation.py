"""An operation: one declaration gives its route, who may call it, its OpenAPI entry and its client.

    @operation("GET", "/api/freezes", "viewer")
    def list_freezes(bus: Bus, actor: Actor, *, limit: Limit = 100) -> Answer:
        '''The docstring's first line is the summary.'''

The keywords are the parts of the path, and the query of a GET or DELETE or the body of a POST. They and
the answer hold only what JSON can. Operations need no extra, so they describe keywords with `About`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate, Generic, NamedTuple, ParamSpec

from hookbus.access.roles import Need
from hookbus.access.tokens import Token
from hookbus.bus.bus import Bus
from hookbus.bus.message import LONGEST_TEXT
from hookbus.errors import HookbusError

Keywords = ParamSpec("Keywords")
Answer = dict[str, Any]


class NotFoundError(HookbusError):
    """What was asked for does not exist."""


class ConflictError(HookbusError):
    """What was asked for cannot be done as things stand."""


class ForbiddenError(HookbusError):
    """The token has the role, but this one thing is not for it to do."""


class Actor(NamedTuple):
    """Who acts. With no token, it is an account that holds Redis's password, and so may do anything."""

    name: str
    token: Token | None = None

    @classmethod
    def of(cls, token: Token) -> Actor:
        return cls(token.name, token)


class About:
    """A keyword's description, and the bounds that a gateway holds it to, named as in pydantic's `Field`."""

    def __init__(self, description: str, **bounds: Any) -> None:
        self.description, self.bounds = description, bounds


def about_text(description: str) -> About:
    return About(description, min_length=1, max_length=LONGEST_TEXT)


Limit = Annotated[int, About("The most items to give.", ge=1, le=1000)]
Offset = Annotated[int, About("How many to skip.", ge=0, le=1 << 40)]
After = Annotated[
    str | None,
    About("Go on from here: the `next` of the page before.", pattern=r"^[0-9]{15}-[0-9a-f-]{1,60}$"),
]
Source = Annotated[str | None, about_text("Only this agent's.")]


@dataclass(frozen=True, eq=False)
class Operation(Generic[Keywords]):
    method: str
    path: str  # "{name}" stands for the keyword of that name
    need: Need
    function: Callable[Concatenate[Bus, Actor, Keywords], Answer]
    has_body: bool
    codes: Mapping[int, str]  # the meanings of its own errors, for OpenAPI

    def __call__(self, bus: Bus, actor: Actor, *args: Keywords.args, **keywords: Keywords.kwargs) -> Answer:
        return self.function(bus, actor, *args, **keywords)


def operation(
    method: str, path: str, need: Need, *, codes: Mapping[int, str] | None = None, in_query: bool = False
) -> Callable[[Callable[Concatenate[Bus, Actor, Keywords], Answer]], Operation[Keywords]]:
    """`in_query` is for a POST that takes no body."""
    has_body = method == "POST" and not in_query
    return lambda function: Operation(method, path, need, function, has_body, codes or {})
