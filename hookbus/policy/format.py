"""Every key of a policy file."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from hookbus.chain.handler import Mode, OnError
from hookbus.extras import needing_extra
from hookbus.policy.shapes import Key, Shape

with needing_extra("server", "A policy file"):
    from pydantic import Field

VERSION = 1

Duration = str | float
Fields = dict[str, Any]

Right = Literal["set", "keep", "drop", "code"]
RIGHTS = {
    "set": "set data",
    "keep": "keep a field unmasked",
    "drop": "drop a field from records",
    "code": "run code, call a URL or read a file outside the policy's folder",
}

POLICY = Shape(
    "A policy",
    {
        "version": Key(Literal[1], "The format of this file. Write `version: 1`.", required=True),
        "hooks": Key(list[Any], "The list of hooks.", required=True),
        "name": Key(str, "The policy's identity. A bus refuses workers whose policy has another."),
        "owner": Key(str, "Told to whoever a hook of this file stops."),
        "scope": Key(Fields, "Makes this a team's file, for these agents: `match` over source and labels."),
        "shadow": Key(bool, "Puts every hook of this file in shadow: it is recorded, and stops nothing."),
        "exceptions": Key(list[Any], "Events that a hook of this file lets through, until a date."),
        "tools": Key(dict[str, Any], "By a tool's name or glob: its kind, or {kind, command, paths, urls}."),
        "teams": Key(dict[str, Any], "By the name or glob of a team's file: its rights and its scope."),
        "records": Key(dict[str, Any], "How results are recorded."),
        "tests": Key(list[Any], "Examples for `hookbus test`."),
    },
    hints={"examples": "Did you mean 'tests'?", "rules": "Did you mean 'hooks'?"},
)

RECORDS = Shape(
    "records",
    {
        "keep": Key(list[str], "Fields that records leave unmasked."),
        "drop": Key(list[str], "Fields that records leave out."),
        "patterns": Key(
            list[str], "More things for records to mask, as regular expressions in RE2's syntax."
        ),
    },
)

TEAM = Shape(
    "A team",
    {
        "may": Key(list[Right], "What its file may do besides stopping and masking."),
        "scope": Key(Fields, "Its hooks see only these agents, whatever its own scope says."),
    },
    hints={"allow": "Did you mean 'may'?"},
)

EXCEPTION = Shape(
    "An exception",
    {
        "hook": Key(str, "The name of a hook in this file.", required=True),
        "match": Key(Fields, "The events that it covers. A missing field never matches.", required=True),
        "until": Key(
            str, "When it ends: a time, or a date such as 2027-03-01 (at 00:00 UTC).", required=True
        ),
        "why": Key(str, "The reason, which each result that it changes shows.", required=True),
    },
    hints={"expires": "Did you mean 'until'?", "reason": "Did you mean 'why'?"},
)

HOOK = Shape(
    "A hook",
    {
        "name": Key(str, "Results and counters go by this name.", required=True),
        "description": Key(str, "What it is for, as reviewers and whoever it stops will read."),
        "owner": Key(str, "Told to whoever it stops. By default, the file's owner."),
        "event": Key(str | list[str], 'An event name, a glob such as "*", or a list of them.', required=True),
        "use": Key(str, "A built-in such as block, or module:name for your own code.", required=True),
        "with": Key(dict[str, Any] | None, "The options of what `use` names."),
        "match": Key(Fields, "By field: a value, a glob, {regex: …} or a list of these. All must match."),
        "unless": Key(Fields, "Like `match`, but exempts the event. A missing field never exempts."),
        "when": Key(str | bool, "A CEL condition over name, data, source, session and labels."),
        "mode": Key(
            Mode,
            "A stop blocks (enforce), needs a reviewer (review) or the user (ask), or is noted.",
        ),
        "reviewers": Key(Fields, "Who may decide its reviews: `match` over a token's source and labels."),
        "priority": Key(float, "Lower runs first; ties run in the file's order. 0 if left out."),
        "on_error": Key(OnError, "What an error or a timeout does: retry (raise), block or continue."),
        "timeout": Key(Duration, "The time that the hook may take, such as 500ms."),
    },
    hints={"if": "Did you mean 'when'?"},
)

_EVENT = {
    "event": Key(str, "The event's name. before_tool_call if left out."),
    "data": Key(dict[str, Any], "The event's data."),
    "source": Key(str, "The agent that publishes it."),
    "session": Key(str, "The conversation that it belongs to."),
    "labels": Key(dict[str, str], "The agent's labels."),
}
_EXPECTATIONS = {
    "expect": Key(Literal["allowed", "blocked", "pending", "failed"], "The status it must end with.", True),
    "blocked_by": Key(str, "The hook that must stop it."),
    "reason": Key(str, "Text that the reason must hold."),
    "shadowed": Key(list[str], "Exactly the hooks in shadow that would have stopped it."),
    "excepted": Key(list[str], "Exactly the hooks that let it through as an exception."),
    "match": Key(Fields, "Fields as the hooks must leave them, in the shape of a hook's `match`."),
    "repeat": Key(Annotated[int, Field(ge=1, le=100_000)], "How many times to publish it."),
}
_NAME = {"name": Key(str, "What this example shows.", required=True)}
_STEPS = {"steps": Key(list[Any], "Events in order, and `advance` to move the clock.", required=True)}

EXAMPLE = Shape("An example", _NAME | _EVENT | _EXPECTATIONS)
STORY = Shape("An example with steps", _NAME | _STEPS | _EVENT)
STEP = Shape("A step", _EVENT | _EXPECTATIONS, hints={"name": "An event's name goes under 'event'."})
ADVANCE = Shape("A step with advance", {"advance": Key(Duration, "How far the clock moves.", required=True)})


def missing_right(right: str, file: str) -> str:
    grant = f"teams: {{{file}: {{may: [{right}]}}}}"
    return f"A file with a scope cannot {RIGHTS[right]}, unless a file without one says `{grant}`."
