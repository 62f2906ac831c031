"""`hookbus doctor`."""

from __future__ import annotations

import sys

import click

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.checks import examine
from hookbus.cli.fallback import check_policy
from hookbus.cli.hook import gateway_only
from hookbus.cli.options import json_option
from hookbus.cli.output import BLOCKED, print_json, safe

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@click.argument("host", type=click.Choice(HOSTS), metavar="[HOST]", required=False)
@json_option
@gateway_only
def doctor(host: str | None, as_json: bool) -> None:
    """Check each coding agent's whole path to the bus, and name what is wrong.

    Reads every layer of the host's settings that applies in this folder, publishes a real call of a tool
    named hookbus_doctor, and runs the hook's command as the host would.
    The exit status is 1 if there is a problem.

    \b
    Example:
      hookbus doctor
    """
    subject, healthy = None, True
    for finding in examine(host, check_policy):
        healthy &= finding.level != "problem"
        if as_json:
            print_json(finding._asdict())
            continue
        if finding.subject != subject:
            click.secho(safe(subject := finding.subject), bold=True)
        level = click.style(finding.level.ljust(7), fg=_COLOURS[finding.level])
        click.echo(f"  {level}  {finding.check:8}  {safe(finding.detail)}")
    sys.exit(0 if healthy else BLOCKED)
