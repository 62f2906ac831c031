"""The hooks that workers run, and those that an admin adds to them."""

from __future__ import annotations

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from hookbus.bus.acts import do_act, pack_act
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from hookbus.bus.scripts import Script
from hookbus.gateway.responses import HttpError
from hookbus.gateway.routing import HttpCall, Routes
from hookbus.gateway.shapes import Body, Done, Text
from hookbus.masking.kinds import SECRETS
from hookbus.masking.masker import Masker
from hookbus.policy.format import HOOK
from hookbus.policy.registered import REGISTRABLE, check_registration

routes = Routes("Hooks")

MOST_REGISTERED = 200
MOST_REGISTERED_BYTES = 1 << 20  # every worker reads them all, several times a second

_REGISTER = Script(__file__, "register_hook", uses=["acts"])
_EXAMPLE: dict[str, Any] = {
    "name": "no-refunds",
    "event_name": "before_tool_call",
    "match": {"data.tool": "pay_refund"},
    "use": "block",
}


def _describe_other_keys(schema: dict[str, Any]) -> None:
    """They are checked as a policy's are, so they are described by what a policy knows of them."""
    for name, key in HOOK.keys.items():
        if name not in ("event", *schema["properties"]):
            schema["properties"][name] = TypeAdapter(key.annotation).json_schema() | {
                "description": key.description
            }
    schema |= {"additionalProperties": False, "examples": [_EXAMPLE]}


class Registration(Body):
    """A hook as a policy has it, with `event_name` for `event`."""

    model_config = ConfigDict(extra="allow", json_schema_extra=_describe_other_keys)

    name: Text
    event_name: Text | list[Text] = Field(description="A name, a glob, or a list of them.")
    use: str = Field("audit", json_schema_extra={"enum": list(REGISTRABLE)})


class Registered(Done):
    name: str


class RunningHandler(BaseModel):
    name: str
    priority: float
    mode: str
    on_error: str
    timeout: float | None
    matcher: str
    can_stop: bool = Field(True, description="Whether it can stop an event.")
    keeps_state: bool = Field(False, description="Whether it keeps state in Redis.")
    owner: str | None = None
    description: str | None = None
    reviewers: dict[str, Any] | None = None
    registered: bool = Field(description="It was added over HTTP, and can be removed that way.")
    workers: int = Field(description="How many live workers run it.")


class Handlers(Done):
    handler_count: int
    handlers: list[RunningHandler]
    registered: list[dict[str, Any]] = Field(description="The registered hooks, with secrets masked.")


@routes.add("GET", "/api/hook/handlers", "admin", answer=Handlers)
def list_handlers(call: HttpCall) -> dict[str, Any]:
    """List the hooks that live workers run."""
    bus, handlers = call.bus, _running(call.bus)
    stored = map(json.loads, bus.call(bus.keys, "HVALS", bus.keys.registered))
    masked = map(Masker(bus.mask_key, kinds=SECRETS).value, stored)
    registered = sorted(masked, key=lambda hook: str(hook.get("name")))
    return {"success": True, "handler_count": len(handlers), "handlers": handlers, "registered": registered}


@routes.add(
    "POST",
    "/api/hook/register",
    "admin",
    body=Registration,
    answer=Registered,
    codes={409: "The name is in use, or the bus has all the registered hooks that it takes."},
)
def register_hook(call: HttpCall, body: Registration) -> dict[str, Any]:
    """Add a hook to every worker's own.

    It takes only built-ins that run no code, read no file and call no URL. The hook is kept on the bus,
    and is in force within two seconds.
    """
    bus, fields = call.bus, body.model_extra or {}
    if "event" in fields:
        raise HttpError(400, "The body cannot have 'event'. Give the event as 'event_name'.")
    hook = check_registration(fields | {"name": body.name, "event": body.event_name, "use": body.use})
    if _is_workers_own(bus, name := hook["name"]):
        raise HttpError(409, f"{name!r} is one of the workers' own hooks. Choose another name.")
    act = pack_act(bus, call.token.name, "register", name=name, hook=hook)
    match bus.run(_REGISTER, bus.keys, act, name, json.dumps(hook), MOST_REGISTERED, MOST_REGISTERED_BYTES):
        case b"taken":
            raise HttpError(
                409, f"A hook named {name!r} is registered. Delete it first, or choose another name."
            )
        case b"full":
            raise HttpError(
                409,
                f"The bus takes {MOST_REGISTERED} registered hooks, "
                f"of {MOST_REGISTERED_BYTES >> 20} MiB in all. Delete some, or move them to the policy.",
            )
    return {"success": True, "name": name}


@routes.add(
    "DELETE",
    "/api/hook/handlers/{name}",
    "admin",
    answer=Done,
    codes={404: "No such hook is registered.", 409: "It is one of the workers' own."},
)
def delete_hook(call: HttpCall, name: str) -> dict[str, Any]:
    """Remove a registered hook."""
    bus = call.bus
    act = pack_act(bus, call.token.name, "deregister", name=name)
    if not do_act(bus, act, "HDEL", bus.keys.registered, name):
        if _is_workers_own(bus, name):
            raise HttpError(
                409, f"{name!r} is one of the workers' own hooks. Only their policy can remove it."
            )
        raise HttpError(404, "No hook of that name is registered. GET /api/hook/handlers lists them.")
    return {"success": True}


def _running(bus: Bus) -> list[dict[str, Any]]:
    handlers: dict[str, dict[str, Any]] = {}
    for worker in live_workers(bus):
        for handler in worker.handlers:
            is_registered = handler["name"].removesuffix(" (registered)") in worker.registered
            if f"{handler['name']} (registered)" in (each["name"] for each in worker.handlers):
                is_registered = False  # a worker's own, which made a registered one take another name
            listed = handlers.setdefault(
                handler["name"],
                dict.fromkeys(("owner", "description", "reviewers"))
                | handler
                | {"registered": is_registered, "workers": 0},
            )
            listed["workers"] += 1
    return list(handlers.values())


def _is_workers_own(bus: Bus, name: str) -> bool:
    return any(each["name"] == name and not each["registered"] for each in _running(bus))
