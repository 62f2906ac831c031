"""`hookbus explain`: why each handler ran on one event, or did not."""

from __future__ import annotations

import reprlib
import sys
from contextlib import ExitStack
from dataclasses import asdict
from time import monotonic
from typing import Any

import click

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.chain.event import Event
from hookbus.chain.explain import Explanation
from hookbus.cli.options import bus_options, event_options, json_option
from hookbus.cli.output import BLOCKED, note, print_json, safe, style_status
from hookbus.errors import HookbusError
from hookbus.policy.builder import Builder
from hookbus.policy.offline import quietly, scratch_bus, status_on_a_bus
from hookbus.policy.registered import join
from hookbus.policy.sources import import_hooks, is_python

_REACH_SECONDS = 2.0
_brief = reprlib.Repr()
_brief.maxstring = 120


@click.command()
@click.argument("hooks")
@click.argument("name")
@event_options
@json_option
@bus_options
def explain(hooks: str, as_json: bool, url: str | None, namespace: str | None, **event: Any) -> None:
    """Show what each handler in HOOKS does with an event called NAME, or why it does not run.

    HOOKS is a policy file or folder, module:attribute or file.py:attribute. If the bus can be reached, its
    counters are read and its registered hooks join in. Nothing is counted, recorded or posted.
    Your own handlers do run.

    \b
    Example:
      hookbus explain hooks.yaml before_tool_call --data '{"command": "git reset --hard"}'
    """
    with quietly():
        found, notes = _explain(hooks, Event(**event), url, namespace)
    for text in notes:
        note(text)
    print_json(_as_dict(found)) if as_json else _print(found)
    if found.blocked:
        sys.exit(BLOCKED)


def _explain(
    hooks: str, event: Event, url: str | None, namespace: str | None
) -> tuple[Explanation, list[str]]:
    """The explanation, and notes on how it could differ from what the live bus would say."""
    policy, notes = None, []
    if not is_python(hooks):
        from hookbus.policy.policy import Policy  # needs the `server` extra

        policy = Policy(hooks)
    with ExitStack() as closing:
        try:
            bus = closing.enter_context(Bus(url, namespace))
            stored = bus.call(bus.keys, "HGETALL", bus.keys.registered, deadline=monotonic() + _REACH_SECONDS)
        except HookbusError as error:
            needs_redis = policy is not None and policy.may_need_redis
            bus, stored = closing.enter_context(scratch_bus(needs_redis)), {}
            if url:
                notes.append(f"Counters are taken as empty, and registered hooks left out. {error}")
            elif needs_redis:
                notes.append("No bus is running, so counters are taken as empty.")
        builder = closing.enter_context(Builder(bus, dry_run=True))
        own = policy.build(builder) if policy else closing.enter_context(import_hooks(hooks))
        registered = {name.decode(): hook.decode() for name, hook in as_dict(stored).items()}
        joined, problems = join(own, registered, builder)
        found = joined.explain(event)
    outcomes = {each.name: each.outcome for each in found.handlers}
    found.status = status_on_a_bus(found.status, found.blocked_by, outcomes)
    return found, notes + problems


def _as_dict(found: Explanation) -> dict[str, Any]:
    return {
        "name": found.event.name,
        "status": found.status,
        "blocked": found.blocked,
        "blocked_by": found.blocked_by,
        "reason": found.reason,
        "data": found.event.data,
        "handlers": [
            asdict(report) | {"changes": [change._asdict() for change in report.changes]}
            for report in found.handlers
        ],
    }


def _print(found: Explanation) -> None:
    """Not a table that is cut to fit: the reasons are what the reader came for."""
    width = max((len(safe(report.name)) for report in found.handlers), default=0)
    for report in found.handlers:
        outcome = style_status(f"{report.outcome:11}")
        line = f"{safe(report.name):{width}}  {outcome}  {safe(report.why or '')}".rstrip()
        click.echo(line if report.matched else click.style(line, dim=True))
        for field, before, after in report.changes:
            click.echo(safe(f"{'':{width}}  {field}: {_brief.repr(before)} -> {_brief.repr(after)}"))
    verdict = f" by {found.blocked_by}" if found.blocked_by else ""
    verdict += f": {found.reason}" if found.reason else ""
    click.echo(f"\n{style_status(found.status)}{safe(verdict)}")
