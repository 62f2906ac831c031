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

POLICY = Shape(
    "A policy",
    {
        "version": Key(Literal[1], "The format of this file. Write `version: 1`.", required=True),
        "hooks": Key(list[Any], "The list of hooks.", required=True),
        "shadow": Key(bool, "Puts every hook in shadow: it is recorded, and stops nothing."),
        "records": Key(dict[str, Any], "How results are recorded."),
        "tests": Key(list[Any], "Examples for `hookbus test`."),
    },
    hints={"examples": "Did you mean 'tests'?", "rules": "Did you mean 'hooks'?"},
)

RECORDS = Shape(
    "records",
    {
        "keep": Key(list[str], "Fields that records leave unmasked."),
        "patterns": Key(
            list[str], "More things for records to mask, as regular expressions in RE2's syntax."
        ),
    },
)

HOOK = Shape(
    "A hook",
    {
        "name": Key(str, "Results and counters go by this name.", required=True),
        "event": Key(str | list[str], 'An event name, a glob such as "*", or a list of them.', required=True),
        "use": Key(str, "A built-in such as block, or module:name for your own code.", required=True),
        "with": Key(dict[str, Any] | None, "The options of what `use` names."),
        "match": Key(Fields, "By field: a value, a glob, {regex: …} or a list of these. All must match."),
        "unless": Key(Fields, "Like `match`, but exempts the event. A missing field never exempts."),
        "when": Key(str | bool, "A CEL condition over name, data, source, session and labels."),
        "mode": Key(Mode, "What a stop does: block (enforce), ask a person (review) or be noted (shadow)."),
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
    "match": Key(Fields, "Fields as the hooks must leave them, in the shape of a hook's `match`."),
    "repeat": Key(Annotated[int, Field(ge=1, le=100_000)], "How many times to publish it."),
}
_NAME = {"name": Key(str, "What this example shows.", required=True)}
_STEPS = {"steps": Key(list[Any], "Events in order, and `advance` to move the clock.", required=True)}

EXAMPLE = Shape("An example", _NAME | _EVENT | _EXPECTATIONS)
STORY = Shape("An example with steps", _NAME | _STEPS | _EVENT)
STEP = Shape("A step", _EVENT | _EXPECTATIONS, hints={"name": "An event's name goes under 'event'."})
ADVANCE = Shape("A step with advance", {"advance": Key(Duration, "How far the clock moves.", required=True)})
