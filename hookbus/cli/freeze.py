"""`hookbus freeze` and `unfreeze`: block one agent, or all, at once."""

from __future__ import annotations

import shlex

import click

from hookbus.bus import freezes
from hookbus.bus.acts import local_actor
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from hookbus.cli.options import bus_options, json_option
from hookbus.cli.output import note, print_json, safe


@click.command()
@click.argument("source", required=False)
@click.option("--reason", metavar="TEXT", help="What the blocked agent reads.")
@bus_options
@json_option
def freeze(
    source: str | None, reason: str | None, url: str | None, namespace: str | None, as_json: bool
) -> None:
    """Block every event of the agent SOURCE, or of all agents, until `hookbus unfreeze`.

    It holds on every worker within a second, and outlasts restarts.

    \b
    Examples:
      hookbus freeze billing-agent --reason "Refunds are paused"
      hookbus freeze
    """
    with Bus(url, namespace) as bus:
        frozen = freezes.freeze(bus, source, by=local_actor(), reason=reason)
        if not live_workers(bus):  # after a slip in the address, the real agents would go on
            note(f"Warning: no worker serves the namespace {bus.namespace}. Check --url and --namespace.")
    if as_json:
        print_json(frozen._asdict() | {"frozen": True})
    else:
        click.echo(safe(f"{_who_is(source)} frozen. `{_unfreeze_command(source)}` lifts that."))


@click.command()
@click.argument("source", required=False)
@bus_options
@json_option
def unfreeze(source: str | None, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Lift the freeze of the agent SOURCE, or the one of all agents. Other freezes stay.

    \b
    Example:
      hookbus unfreeze billing-agent
    """
    with Bus(url, namespace) as bus:
        was_frozen, remaining = freezes.unfreeze(bus, source, by=local_actor()), freezes.freezes(bus)
    if as_json:
        still = any(each.source in (None, source) for each in remaining)
        print_json({"source": source, "lifted": was_frozen, "frozen": still})
    else:
        which = "the freeze of " + ("all agents" if source is None else source)
        click.echo(safe(f"Lifted {which}." if was_frozen else f"Nothing to lift: {which} is not in force."))
    for each in remaining:
        note(f"{_who_is(each.source)} still frozen. `{_unfreeze_command(each.source)}` lifts that.")


def _who_is(source: str | None) -> str:
    return "All agents are" if source is None else f"{source} is"


def _unfreeze_command(source: str | None) -> str:
    return "hookbus unfreeze" if source is None else f"hookbus unfreeze {shlex.quote(source)}"
