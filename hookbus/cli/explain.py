"""`hookbus explain`: why each handler ran on one event, or did not."""

from __future__ import annotations

import reprlib
import sys
from dataclasses import asdict
from typing import Any

import click

from hookbus.chain.event import Event
from hookbus.chain.explain import Explanation
from hookbus.cli.event_options import event_options
from hookbus.cli.options import bus_options, json_option
from hookbus.cli.output import BLOCKED, note, print_json, safe, style_status
from hookbus.policy.explaining import explain_event
from hookbus.policy.offline import quietly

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
        found, notes = explain_event(hooks, Event(**event), url, namespace)
    for text in notes:
        note(text)
    print_json(_as_dict(found)) if as_json else _print(found)
    if found.blocked:
        sys.exit(BLOCKED)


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
        line = (
            f"{safe(report.name):{width}}  {style_status(f'{report.outcome:11}')}  {safe(report.why or '')}"
        )
        click.echo(line.rstrip() if report.matched else click.style(line.rstrip(), dim=True))
        for field, before, after in report.changes:
            click.echo(safe(f"{'':{width}}  {field}: {_brief.repr(before)} -> {_brief.repr(after)}"))
    verdict = f" by {found.blocked_by}" if found.blocked_by else ""
    verdict += f": {found.reason}" if found.reason else ""
    click.echo(f"\n{style_status(found.status)}{safe(verdict)}")
