"""`hookbus token`: who may use the gateway."""

from __future__ import annotations

import re

import click

from hookbus.access.activity import Heard, last_heard
from hookbus.access.roles import ROLES, Role
from hookbus.access.sign_in import LINK_MINUTES, LOCAL_ADMIN, sign_in_link
from hookbus.access.tokens import Token, create_token, find_token, list_tokens, revoke_tokens
from hookbus.access.up_file import gateway_of_up
from hookbus.bus.acts import local_actor
from hookbus.bus.bus import Bus
from hookbus.cli.options import DURATION, bus_options, json_option, read_labels
from hookbus.cli.output import local_time, note, print_json, print_table
from hookbus.errors import ConfigError
from hookbus.gateway.settings import DEFAULT_PORT


@click.group()
def token() -> None:
    """Create, list and revoke the gateway's tokens.

    \b
    Example:
      hookbus token create billing-agent --role agent --label team=finance
    """


def _labels(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    labels, keys = read_labels(ctx, param, pairs), [pair.partition("=")[0] for pair in pairs]
    if twice := next((key for key in labels if keys.count(key) > 1), None):
        raise click.BadParameter(f"{twice!r} is given twice.")
    return labels


@token.command()
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), default="agent", show_default=True, help="What it may do.")
@click.option("--label", "labels", metavar="KEY=VALUE", multiple=True, callback=_labels, help="A label.")
@click.option("--expires", type=DURATION, help="How long it lasts, such as 90d. Left out: until revoked.")
@click.option("--additional", is_flag=True, help="Add a token to a name that has one, to replace it later.")
@bus_options
@json_option
def create(
    name: str,
    role: Role,
    labels: dict[str, str],
    expires: float | None,
    additional: bool,
    url: str | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    """Make a token and print it. It cannot be shown again.

    NAME and the labels are the source and labels of all that the token publishes. An agent publishes
    and reads its own results. A viewer reads results, acts and metrics. A reviewer decides reviews. An
    admin does everything.

    \b
    Example:
      export HOOKBUS_TOKEN=$(hookbus token create billing-agent --label team=finance)
    """
    with Bus(url, namespace) as bus:
        secret = create_token(
            bus, name, role, labels, by=local_actor(), additional=additional, seconds=expires
        )
        if as_json and (made := find_token(bus, secret)):
            print_json(made.to_dict() | {"token": secret})
        else:
            click.echo(secret)
    note(f"Made a token for {name} ({role}). Keep it now: the bus stores only its hash.")


@token.command()
@click.argument("name", default=LOCAL_ADMIN)
@click.option(
    "--gateway", metavar="URL", help="The gateway, as the browser reaches it. Left out: the local one."
)
@bus_options
@json_option
def link(name: str, gateway: str | None, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Print a link that signs one browser in to the console.

    It works once, within 15 minutes, and gives the rights of the token NAME, which cannot be an agent's.
    With no NAME it is for local-admin, which is made if need be.

    \b
    Examples:
      hookbus token link
      hookbus token link on-call --gateway https://hookbus.example.com
    """
    gateway = gateway or gateway_of_up() or f"http://127.0.0.1:{DEFAULT_PORT}"
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~/-]*)?", gateway):
        raise ConfigError("--gateway is an address such as https://hookbus.example.com.")
    with Bus(url, namespace) as bus:
        made = sign_in_link(bus, gateway, name, by=local_actor())
    if as_json:
        print_json({"link": made})
    else:
        click.echo(made)
    note(f"It signs one browser in, within {LINK_MINUTES} minutes.")


@token.command("list")
@bus_options
@json_option
def list_(url: str | None, namespace: str | None, as_json: bool) -> None:
    """Show each token, and when a gateway last heard from it.

    For a coding agent's token, it also shows which agent that was, and its version of hookbus.

    \b
    Example:
      hookbus token list
    """
    with Bus(url, namespace) as bus:
        tokens, heard = list_tokens(bus), last_heard(bus)
    if as_json:
        for each in tokens:
            at, host, version = heard.get(each.digest) or (None, None, None)
            print_json(each.to_dict() | {"last_heard": at, "host": host, "version": version})
    elif not tokens:
        note("There are no tokens. Make one with `hookbus token create NAME`.")
    else:
        headings = ("id", "name", "role", "created", "expires", "last heard", "host", "version", "labels")
        print_table(headings, (_row(each, heard.get(each.digest)) for each in tokens))


def _row(token: Token, heard: Heard | None) -> tuple[object, ...]:
    expires = "expired" if token.has_expired else token.expires_at and local_time(token.expires_at)[:10]
    seen = (local_time(heard.at)[:16], heard.host, heard.version) if heard else ("never", None, None)
    labels = " ".join(f"{key}={value}" for key, value in token.labels.items()) or None
    return token.id, token.name, token.role, local_time(token.created_at)[:16], expires, *seen, labels


@token.command()
@click.argument("name")
@bus_options
@json_option
def revoke(name: str, url: str | None, namespace: str | None, as_json: bool) -> None:
    """Revoke all tokens of a NAME, or one by its id. When this returns, no gateway takes them.

    \b
    Example:
      hookbus token revoke billing-agent
    """
    with Bus(url, namespace) as bus:
        revoked = revoke_tokens(bus, name, by=local_actor())
    if not revoked:  # what was typed is not repeated, as it may be a token of another bus
        raise ConfigError("No token has that name or id. `hookbus token list` shows them.")
    for each in revoked:
        if as_json:
            print_json(each.to_dict())
        note(f"Revoked {each.name} ({each.role}, id {each.id}).")
