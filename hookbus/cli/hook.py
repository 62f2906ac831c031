"""`hookbus hook`, for its help and for completion. `__main__` sends real calls past click, which is slow."""

from __future__ import annotations

import sys

import click

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.hook import main
from hookbus.cli.fallback import judge
from hookbus.cli.options import Function
from hookbus.cli.output import note


def gateway_only(command: Function) -> Function:
    """Every command takes --url and --namespace. A coding agent reaches its bus through a gateway instead."""
    for flag in ("--url", "--namespace"):
        command = click.option(flag, hidden=True, expose_value=False, callback=_say_unused)(command)
    return command


def _say_unused(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    if value:
        note(
            f"--{param.name} has no effect here: the gateway (`install --gateway`) decides which bus is used."
        )


@click.command()
@click.argument("host", type=click.Choice(HOSTS), metavar="HOST")
@click.option("--event", metavar="NAME", help="The host's name for the event. Left out: the payload tells.")
@click.option("--settings", type=click.Path(), help="What `install` saved. Left out: the user's own.")
@click.option("--timeout", metavar="DURATION", help="How long a verdict may take. Left out: as saved, or 5s.")
@click.option("--review-wait", metavar="DURATION", help="How long to wait for a person. Left out: as saved.")
@click.option("--fail-open", is_flag=True, help="Let the call run when the gateway or the bus is down.")
@gateway_only
def hook(host: str, fail_open: bool, **options: str | None) -> None:
    """Answer one hook call of a coding agent.

    The host runs this, once `hookbus install` has told it to. It reads the host's payload on standard
    input, and prints a deny, a change, or nothing when there is no objection. Any failure is a deny.

    With --settings, it goes by what `install` saved there. Without, the gateway and the token are
    HOOKBUS_GATEWAY and HOOKBUS_TOKEN, else those that `install` saved, else those of `hookbus up`.

    \b
    Example:
      echo '{"toolName": "bash", "toolArgs": {"command": "ls"}}' | hookbus hook copilot
    """
    given = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value]
    sys.exit(main([host, *given, *["--fail-open"] * fail_open], judge))
