"""`hookbus acknowledge`: accept a warning that cannot be cleared."""

from __future__ import annotations

import click

from hookbus.cli.options import client_options, json_option
from hookbus.cli.output import print_json
from hookbus.monitoring.acknowledgements import CODES
from hookbus.operations.client import Client
from hookbus.operations.status import acknowledge_warning, withdraw_acknowledgement


@click.command(epilog=f"CODE is one of {', '.join(CODES)}.")
@click.argument("code", type=click.Choice(CODES), metavar="CODE")
@click.option("--why", metavar="TEXT", help="Why it is acceptable. `hookbus status` shows this.")
@click.option("--undo", is_flag=True, help="Let the warning count again.")
@client_options
@json_option
def acknowledge(
    code: str, why: str | None, undo: bool, url: str | None, namespace: str | None, as_json: bool
) -> None:
    """Accept a warning of `hookbus status`, so that the metrics and the console leave it out.

    \b
    Example:
      hookbus acknowledge no_persistence --why "The provider keeps a replica in another zone"
    """
    if undo == bool(why):
        raise click.UsageError("Give either --why, with your reason, or --undo.")
    with Client(url, namespace) as client:
        if why:
            client.run(acknowledge_warning, code=code, why=why)
        else:
            client.run(withdraw_acknowledgement, code=code)
    if as_json:
        print_json({"code": code, "acknowledged": not undo})
    else:
        click.echo(f"{code} counts as a warning again." if undo else f"{code} is acknowledged.")
