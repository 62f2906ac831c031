"""`hookbus install` and `hookbus uninstall`."""

from __future__ import annotations

import compileall
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.config import (
    DEFAULT_TIMEOUT,
    LOCAL_VARIABLES,
    VERSION,
    HookConfig,
    HookError,
    managed_path,
    read_saved,
    read_token,
    read_up,
    token_path,
    up_path,
    variables,
)
from hookbus.adapters.hosts.installation import Installation
from hookbus.adapters.hosts.layers import Layers
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.settings_file import write_file
from hookbus.adapters.hosts.verdicts import GatewayClient
from hookbus.cli.fallback import check_policy
from hookbus.cli.hook import gateway_only
from hookbus.cli.options import DURATION, setting
from hookbus.cli.output import note, safe
from hookbus.errors import ConfigError
from hookbus.gateway.settings import LONGEST_REVIEW_WAIT, LONGEST_TIMEOUT, is_loopback
from hookbus.network.http import VARIABLES
from hookbus.places import state_dir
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
_managed = click.option("--managed", is_flag=True, help="For every user of this machine. It needs root.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the change and write nothing.")


@click.command()
@_host
@setting("--gateway", metavar="URL", help="Left out: that of `hookbus up`, wherever it runs at the time.")
@setting("--token", metavar="TOKEN", help="An agent's token, from `hookbus token create`.")
@click.option("--ca-file", type=click.Path(exists=True, dir_okay=False), help="A private authority to trust.")
@click.option("--timeout", type=DURATION, default=DEFAULT_TIMEOUT, help="For each verdict. Left out: 5s.")
@click.option("--review-wait", default="0", metavar="DURATION", help="Hold a call this long for a person.")
@click.option(
    "--fallback",
    type=click.Path(exists=True),
    metavar="HOOKS",
    help="A policy to judge by on this machine while the gateway is away.",
)
@click.option("--fail-open", is_flag=True, help="Let calls run while the gateway or the bus is down.")
@_project
@_managed
@_dry_run
@gateway_only
def install(
    host: str,
    gateway: str | None,
    token: str | None,
    ca_file: str | None,
    project: str | None,
    managed: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Guard a coding agent: claude-code, codex, gemini, copilot, opencode, qwen or cursor.

    Adds the hook to the host's settings and changes nothing else there. The token goes into a private file
    of hookbus's own, with this shell's proxy and certificate variables. Run it again to change the options;
    the gateway and the token stay unless given anew.

    Where an administrator has installed the hook with --managed, it saves only your token.

    \b
    Examples:
      hookbus install claude-code
      hookbus install codex --project --gateway https://hookbus.example.com --token "$TOKEN"
      sudo hookbus install gemini --managed --gateway https://hookbus.example.com
    """
    if project and not os.path.isdir(project):
        raise ConfigError(f"There is no folder {project}. Give --project one that exists.")
    installation, options = _installation(host, project, managed, dry_run), _checked_options(**options)
    for_everyone = {} if managed or project else _saved(read_saved, managed_path(host))
    if for_everyone and _is_same_gateway(gateway, for_everyone):
        _save_token(installation, for_everyone["gateway"], token, dry_run)
        return
    earlier = installation.saved or ({} if managed else _saved(read_token, host))
    if _is_same_gateway(gateway, earlier):
        gateway, token = earlier["gateway"], token or earlier.get("token")
        ca_file = ca_file or earlier.get("ca_file")
    address = _for_the_machine(gateway, token) if managed else _address(gateway, token) | _surroundings()
    installation.add(address | {"ca_file": ca_file and os.path.abspath(ca_file)} | options)
    if dry_run and managed:
        for path, text in installation.files().items():
            click.echo(f"==> {safe(path)} <==\n{text.rstrip()}\n")
    elif dry_run:
        _show(installation)
    else:
        _save(installation)
    _say_what_is_left_to_do(installation)


@click.command()
@_host
@_project
@_managed
@_dry_run
@gateway_only
def uninstall(host: str, project: str | None, managed: bool, dry_run: bool) -> None:
    """Take the hook out of a coding agent's settings, and delete the saved token.

    \b
    Example:
      hookbus uninstall claude-code
    """
    installation = _installation(host, project, managed, dry_run)
    installation.remove()
    if dry_run:
        _show(installation)
        return
    installation.forget()
    done = "Removed the hook from" if installation.difference() else "There is no hook in"
    click.echo(f"{done} {safe(installation.path)}.")
    if not managed and not project:
        Path(token_path(host)).unlink(missing_ok=True)
        if os.path.exists(managed_path(host)):
            note("The managed hook stays, and has no token of yours now. An administrator can remove it.")


def _installation(host: str, project: str | None, managed: bool, dry_run: bool) -> Installation:
    if managed and project:
        raise ConfigError("--managed is for the whole machine. Leave out --project.")
    folder = next(filter(os.path.exists, Path(managed_path(host)).parents))
    if managed and not dry_run and not os.access(folder, os.W_OK):
        raise ConfigError(f"--managed writes in {folder}, which you may not. Run it as root.")
    return Installation(host, project, managed=managed)


def _checked_options(timeout: float, review_wait: str, fallback: str | None, fail_open: bool) -> Json:
    wait = 0 if review_wait == "0" else parse_duration(review_wait)
    if timeout > LONGEST_TIMEOUT or wait > LONGEST_REVIEW_WAIT:
        limits = f"--timeout up to {LONGEST_TIMEOUT}s and --review-wait up to {LONGEST_REVIEW_WAIT}s"
        raise ConfigError(f"A gateway takes {limits}. Give a shorter one.")
    if fallback and fail_open:
        raise ConfigError("--fallback and --fail-open both say what happens in an outage. Give one.")
    if fallback:
        check_policy(fallback := os.path.abspath(fallback))
    return {"timeout": timeout, "review_wait": wait, "fallback": fallback, "fail_open": fail_open}


def _saved(read: Callable[[str], Json], name: str) -> Json:
    with suppress(HookError):  # installing again is the remedy for a damaged file
        return read(name)
    return {}


def _is_same_gateway(given: str | None, saved: Json) -> bool:
    return bool(saved.get("gateway")) and (given or saved["gateway"]).rstrip("/") == saved["gateway"]


def _address(url: str | None, token: str | None) -> Json:
    token = token and token.strip()
    try:
        local = {} if url and token else read_up()
        if not url and not local:
            raise HookError("There is no gateway to use. Start `hookbus up`, or give --gateway and --token.")
        address = {"gateway": url or local["gateway"], "token": token}
        server = GatewayClient(HookConfig(address | {"environ": {}}, installed=True), "").server
    except HookError as error:
        raise ConfigError(str(error)) from None
    if not token and server.url == local.get("gateway"):
        return {"up": up_path()}
    if server.scheme != "https" and not is_loopback(server.host):
        note(f"Calls and the token will cross the network to {server.url} unencrypted. Prefer https.")
    return {"gateway": server.url, "token": token}


def _surroundings() -> Json:
    """What the hook would otherwise take from variables, which a project can set."""
    return {"state": state_dir(), "environ": variables(LOCAL_VARIABLES + VARIABLES)}


def _for_the_machine(gateway: str | None, token: str | None) -> Json:
    """Everyone can read what is saved for the machine, so it gets neither a token nor a proxy's password."""
    if not gateway:
        raise ConfigError("--managed needs the team's gateway. Give --gateway.")
    if token:
        note("The token is not saved: each developer gives their own.")
    environ = {name: re.sub(r"(?<=//).*@|^[^/]*@", "", value) for name, value in variables(VARIABLES).items()}
    return {"gateway": _address(gateway, "none")["gateway"], "environ": environ}


def _save(installation: Installation) -> None:
    # Every user must be able to read a managed hook's files, whatever root's habits are.
    umask = os.umask(0o022) if installation.managed else None
    try:
        installation.save()
        # The hook may run where it cannot write bytecode, and would then compile itself at every call.
        package = Path(installation.saved["program"][-1]).parent
        for folder, depth in ((package, 0), (package / "adapters", 1), (package / "network", 0)):
            compileall.compile_dir(folder, maxlevels=depth, quiet=2)
    finally:
        if umask is not None:
            os.umask(umask)
    dialect = installation.dialect
    done = "Added the hook to" if installation.difference() else "The hook is already in"
    click.echo(f"{done} {safe(installation.path)}.")
    click.echo(f"Calls go to {installation.saved.get('gateway') or 'the gateway of `hookbus up`'}.")
    if installation.managed:
        click.echo(f"Each developer now runs `hookbus install {dialect.name} --token TOKEN`.")
    else:
        click.echo(f"Restart {dialect.title}, then check with `hookbus doctor`.")


def _save_token(own: Installation, gateway: str, token: str | None, dry_run: bool) -> None:
    """For the managed hook. The user's own hook goes, or each call would count twice."""
    host = own.dialect.name
    earlier = [each for each in (_saved(read_token, host), own.saved) if each.get("gateway") == gateway]
    if not (token := token or next((each["token"] for each in earlier if each["token"]), None)):
        raise ConfigError(
            f"The hook is managed on this machine, and needs your token for {gateway}. Give --token."
        )
    saved = {"v": VERSION, **_address(gateway, token), **_surroundings()}
    own.remove()
    if dry_run:
        _show(own)
        return
    write_file(Path(token_path(host)), json.dumps(saved, indent=2).encode(), private=True)
    own.forget()
    if own.difference():
        click.echo(f"Removed your own hook from {safe(own.path)}.")
    click.echo(f"The hook is managed on this machine, and its options apply. Saved your token for {gateway}.")
    click.echo(f"Restart {own.dialect.title}, then check with `hookbus doctor`.")


def _show(installation: Installation) -> None:
    for line in installation.difference() or [f"Nothing would change in {installation.path}."]:
        click.secho(safe(line.expandtabs(4)), fg={"+": "green", "-": "red"}.get(line[0]))


def _say_what_is_left_to_do(installation: Installation) -> None:
    dialect = installation.dialect
    for obstacle in (layers := Layers(installation)).obstacles():
        note(f"Not guarded yet. {obstacle}")
    for warning in layers.warnings():
        note(warning)
    trust = dialect.trust_for_project if installation.project else dialect.trust_for_user
    if caveat := (installation.managed and dialect.managed_limit) or trust:
        note(caveat)
    if installation.project:
        note(f"{dialect.project_file} names paths on this machine, so keep it out of version control.")
