"""The shapes that several routes share. Bodies are checked against theirs; answers' are for OpenAPI."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from hookbus.bus.message import LONGEST_TEXT
from hookbus.chain.result import ReviewState, Status, StepOutcome

Text = Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT)]
Time = Annotated[float, Field(description="Seconds since 1970, on the server's clock.")]


class Body(BaseModel):
    """A misspelt key is refused: to pass over `dta` would judge an event without its data."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Done(BaseModel):
    success: Literal[True]


class Error(BaseModel):
    success: Literal[False]
    error: str = Field(description="The cause, and the remedy.")


class BlockingError(Error):
    """There is no verdict, so the agent must not go ahead."""

    blocked: Literal[True]
    status: Literal["invalid", "expired", "unavailable"]
    reason: str
    retry_after: float | None = None


class Step(BaseModel):
    name: str
    outcome: StepOutcome
    milliseconds: float


class Result(BaseModel):
    """What became of an event. Go ahead only when `blocked` is false, and then with `data`."""

    id: str
    name: str
    status: Status
    blocked: bool
    blocked_by: str | None
    reason: str | None
    retry_after: float | None = Field(description="In how many seconds to try again.")
    data: dict[str, Any]
    retries: int
    error: str | None
    steps: list[Step]
    shadowed: list[str]
    notes: dict[str, str] = Field(description="By handler, the reasons and errors that did not decide.")
    duration_ms: float
    trace_id: str | None
    source: str | None
    session: str | None
    labels: dict[str, str]
    batch_id: str | None
    created_at: str | None = Field(description="ISO 8601.")
    policy: str | None
    review_id: str | None
    review: ReviewState | None
    ask: bool = Field(description="The pending review is one that the person at the keyboard may decide.")
    decided_by: str | None = Field(description="The token or account that decided the review.")
    owner: str | None = Field(description="Who owns the hook in `blocked_by`.")
    description: str | None = Field(description="What the hook in `blocked_by` is for.")
    exceptions: dict[str, str] = Field(description="By hook, why an exception dropped its stop or changes.")
    evidence: dict[str, list[dict[str, str]]] = Field(description="By hook, the facts behind its stop.")
    original: dict[str, Any] | None = Field(description="In a record: the data as published, if it changed.")
    truncated: bool = Field(description="In a record: the data was too large to keep whole.")
    position: str | None = Field(description="In a record: its place on the result stream.")
