"""`hookbus install` and `hookbus uninstall`."""

from __future__ import annotations

import os
from typing import Any

import click

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.gateway import Gateway
from hookbus.adapters.hosts.installing import Installation
from hookbus.adapters.hosts.link import DEFAULT_TIMEOUT, HookError, read_up, up_path
from hookbus.cli.hook import gateway_only
from hookbus.cli.options import DURATION, setting
from hookbus.cli.output import note, safe
from hookbus.errors import ConfigError
from hookbus.gateway.settings import LONGEST_REVIEW_WAIT, LONGEST_TIMEOUT, is_loopback
from hookbus.text.durations import parse_duration

_host = click.argument("host", type=click.Choice(HOSTS), metavar="HOST")
_project = click.option(
    "--project",
    type=click.Path(file_okay=False),
    is_flag=False,
    flag_value=".",
    metavar="[DIR]",
    help="For one project (the working folder, if none is named). Left out: for the user.",
)
_dry_run = click.option("--dry-run", is_flag=True, help="Show the change and write nothing.")


@click.command()
@_host
@setting("--gateway", metavar="URL", help="Left out: that of `hookbus up`, wherever it runs at the time.")
@setting("--token", metavar="TOKEN", help="An agent's token, from `hookbus token create`.")
@click.option("--ca-file", type=click.Path(exists=True, dir_okay=False), help="A private authority to trust.")
@click.option("--timeout", type=DURATION, default=DEFAULT_TIMEOUT, help="For each verdict. Left out: 5s.")
@click.option("--review-wait", default="0", metavar="DURATION", help="Hold a call this long for a person.")
@click.option("--fail-open", is_flag=True, help="Let calls run while the gateway or the bus is down.")
@_project
@_dry_run
@gateway_only
def install(
    host: str,
    gateway: str | None,
    token: str | None,
    ca_file: str | None,
    timeout: float,
    review_wait: str,
    fail_open: bool,
    project: str | None,
    dry_run: bool,
) -> None:
    """Guard a coding agent: claude-code, codex, gemini or copilot.

    Adds the hook to the host's settings and changes nothing else there. The token goes into a private file
    of hookbus's own. Run it again to change the options; the gateway and the token stay unless given anew.

    \b
    Examples:
      hookbus install claude-code
      hookbus install codex --project --gateway https://hookbus.example.com --token "$TOKEN"
    """
    if project and not os.path.isdir(project):
        raise ConfigError(f"There is no folder {project}. Give --project one that exists.")
    installation = Installation(host, project)
    earlier = installation.saved
    if earlier.get("gateway") and (gateway or earlier["gateway"]).rstrip("/") == earlier["gateway"]:
        gateway, token, ca_file = earlier["gateway"], token or earlier["token"], ca_file or earlier["ca_file"]
    ca_file = ca_file and os.path.abspath(ca_file)
    wait = 0 if review_wait == "0" else parse_duration(review_wait)
    if timeout > LONGEST_TIMEOUT or wait > LONGEST_REVIEW_WAIT:
        limits = f"--timeout up to {LONGEST_TIMEOUT}s and --review-wait up to {LONGEST_REVIEW_WAIT}s"
        raise ConfigError(f"A gateway takes {limits}. Give a shorter one.")
    terms = {"ca_file": ca_file, "timeout": timeout, "review_wait": wait, "fail_open": fail_open}
    installation.add(_address(gateway, token) | terms)
    if dry_run:
        _show(installation)
    else:
        installation.save()
        done = "Added the hook to" if installation.difference() else "The hook is already in"
        click.echo(f"{done} {safe(installation.file.path)}.")
        click.echo(f"Calls go to {installation.saved.get('gateway') or 'the gateway of `hookbus up`'}.")
        click.echo(f"Restart {installation.dialect.title}, then check with `hookbus doctor`.")
    _say_what_is_left_to_do(installation)


@click.command()
@_host
@_project
@_dry_run
@gateway_only
def uninstall(host: str, project: str | None, dry_run: bool) -> None:
    """Take the hook out of a coding agent's settings, and delete the saved token.

    \b
    Example:
      hookbus uninstall claude-code
    """
    installation = Installation(host, project)
    installation.remove()
    if dry_run:
        _show(installation)
        return
    installation.forget()
    done = "Removed the hook from" if installation.difference() else "There is no hook in"
    click.echo(f"{done} {safe(installation.file.path)}.")


def _address(url: str | None, token: str | None) -> dict[str, Any]:
    token = token and token.strip()
    try:
        local = {} if url and token else read_up()
        if not url and not local:
            raise HookError("There is no gateway to use. Start `hookbus up`, or give --gateway and --token.")
        gateway = Gateway(url or local["gateway"], token)
    except HookError as error:
        raise ConfigError(str(error)) from None
    if not token and gateway.url == local.get("gateway"):
        return {"up": up_path()}
    if not gateway.secure and not is_loopback(gateway.host):
        note(f"Calls and the token will cross the network to {gateway.url} unencrypted. Prefer https.")
    return {"gateway": gateway.url, "token": token}


def _show(installation: Installation) -> None:
    for line in installation.difference() or [f"Nothing would change in {installation.file.path}."]:
        click.secho(safe(line.expandtabs(4)), fg={"+": "green", "-": "red"}.get(line[0]))


def _say_what_is_left_to_do(installation: Installation) -> None:
    dialect = installation.dialect
    for obstacle in installation.obstacles():
        note(f"Not guarded yet. {obstacle}")
    trust = dialect.trust_for_project if installation.project else dialect.trust_for_user
    if trust and not dialect.shows_trust:
        note(trust)
    if installation.project:
        note(f"{dialect.project_file} names paths on this machine, so keep it out of version control.")
