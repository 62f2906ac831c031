"""`hookbus freeze` and `unfreeze`: block one agent, or all, at once."""

from __future__ import annotations

import shlex
from contextlib import suppress

import click

from hookbus.cli.options import client_options, json_option
from hookbus.cli.output import note, print_json, safe
from hookbus.errors import HookbusError
from hookbus.operations import freezes, results
from hookbus.operations.client import Client
from hookbus.operations.operation import ConflictError


@click.command()
@click.argument("source", required=False)
@click.option("--reason", metavar="TEXT", help="What the blocked agent reads.")
@client_options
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
    with Client(url, namespace) as client:
        frozen = client.run(freezes.freeze, source=source, reason=reason)
        is_unknown = source is not None and _has_no_results(client, source)
    if frozen.pop("workers", None) == 0:  # after a slip in the address, the real agents would go on
        which = f"the namespace {client.bus.namespace}" if client.bus else "this gateway's bus"
        note(f"Warning: no worker serves {which}. Check --url and --namespace.")
    elif is_unknown:
        note(f"Warning: no event of {source} is on record. Check the name against `hookbus results`.")
    if as_json:
        print_json(frozen | {"frozen": True})
    else:
        click.echo(safe(f"{_who_is(source)} frozen. `{_unfreeze_command(source)}` lifts that."))


@click.command()
@click.argument("source", required=False)
@client_options
@json_option
def unfreeze(source: str | None, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Lift the freeze of the agent SOURCE, or the one of all agents. Other freezes stay.

    \b
    Example:
      hookbus unfreeze billing-agent
    """
    with Client(url, namespace) as client:
        try:
            client.run(freezes.unfreeze, source=source)
            was_frozen = True
        except ConflictError:
            was_frozen = False
        remaining = [each["source"] for each in client.run(freezes.list_freezes)["freezes"]]
    if as_json:
        still = any(each in (None, source) for each in remaining)
        print_json({"source": source, "lifted": was_frozen, "frozen": still})
    else:
        which = "the freeze of " + ("all agents" if source is None else source)
        click.echo(safe(f"Lifted {which}." if was_frozen else f"Nothing to lift: {which} is not in force."))
    for each in remaining:
        note(f"{_who_is(each)} still frozen. `{_unfreeze_command(each)}` lifts that.")


def _has_no_results(client: Client, source: str) -> bool:
    """The freeze is in force by now, so a search that fails or runs out of time is no error."""
    with suppress(HookbusError):
        found = client.run(results.list_results, where=[f"source={source}"], limit=1)
        return not (found["results"] or found["beyond"])
    return False


def _who_is(source: str | None) -> str:
    return "All agents are" if source is None else f"{source} is"


def _unfreeze_command(source: str | None) -> str:
    return "hookbus unfreeze" if source is None else f"hookbus unfreeze {shlex.quote(source)}"
