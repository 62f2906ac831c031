"""What `hookbus doctor` checks: each step from a host's settings to a worker's verdict."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.config import HookConfig, HookError, managed_path, read_saved, saved_folder
from hookbus.adapters.hosts.dialect import BEFORE
from hookbus.adapters.hosts.edits import command_line, host_timeout
from hookbus.adapters.hosts.hook import PROBE
from hookbus.adapters.hosts.installation import Installation
from hookbus.adapters.hosts.layers import Layers
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.spool import Spool
from hookbus.adapters.hosts.verdicts import GRACE, GatewayClient
from hookbus.errors import ConfigError, HookbusError
from hookbus.network.http import VARIABLES

_SHELL = ["powershell", "-NoProfile", "-Command"] if os.name == "nt" else ["/bin/sh", "-c"]

Level = Literal["ok", "warning", "problem"]
Outcome = tuple[Level, str]


class Finding(NamedTuple):
    subject: str
    check: str
    level: Level
    detail: str


def examine(host: str | None, check_policy: Callable[[str], None]) -> Iterator[Finding]:
    """Every installation, or every one of this host. `check_policy` raises for a broken fallback."""
    hosts = (host,) if host else HOSTS
    paths = sorted(path for name in hosts for path in Path(saved_folder()).glob(f"{name}*.json"))
    paths += filter(os.path.lexists, map(Path, map(managed_path, hosts)))
    found = []
    for path in paths:
        try:
            found.append(saved := read_saved(str(path)))
            installation = Installation(
                saved["host"], saved["project"], managed=bool(saved.get("managed")), saved_path=str(path)
            )
            for check, outcome in _examine_one(installation, check_policy):
                yield Finding(_subject(saved), check, *outcome)
        except (HookError, ConfigError) as error:
            yield Finding(path.stem, "settings", "problem", str(error))
    yield from _overlaps(found)
    if not paths:
        by_hand = "HOOKBUS_GATEWAY" in os.environ  # then the hook needs nothing that `install` saves
        remedy = f"Not installed. Run `hookbus install {host or 'HOST'}`."
        yield Finding(host or "any host", "settings", "warning" if by_hand else "problem", remedy)
        yield Finding(host or "any host", "bus", *_check_bus(HookConfig({}), host or "doctor"))


def _examine_one(
    installation: Installation, check_policy: Callable[[str], None]
) -> Iterator[tuple[str, Outcome]]:
    if installation.project and not os.path.isdir(installation.project):
        remedy = f"`hookbus uninstall {installation.arguments}` deletes its saved token."
        yield "settings", ("warning", f"The project is gone. {remedy}")
        return
    layers, config = Layers(installation), HookConfig(installation.saved, installed=True)
    outcomes: list[Outcome] = [("problem", each) for each in installation.missing() or layers.obstacles()]
    outcomes += [*_check_variables(layers, config), *(("warning", each) for each in layers.warnings())]
    if all(level != "problem" for level, _ in outcomes):
        outcomes.insert(0, ("ok", f"The hook is in {installation.path}."))
    if installation.saved["fail_open"]:
        outcomes.append(("warning", "It fails open: during an outage, calls run unchecked."))
    yield from (("settings", outcome) for outcome in outcomes)
    yield "bus", (bus := _check_bus(config, installation.dialect.name))
    if bus[0] != "problem":
        yield "command", _check_command(installation)
    if policy := installation.saved.get("fallback"):
        yield "fallback", _check_fallback(policy, Spool(installation.saved_path, config), check_policy)


def _subject(saved: Json) -> str:
    if saved.get("managed"):
        return f"{saved['host']}, managed"
    return f"{saved['host']} in {saved['project']}" if saved["project"] else str(saved["host"])


def _check_variables(layers: Layers, config: HookConfig) -> Iterator[Outcome]:
    """Values are never shown: they may hold a token or a proxy's password."""
    again = f"Run `hookbus install {layers.installation.arguments}` again"
    shell, *files = layers.variables()
    saved = {"HOOKBUS_GATEWAY": config.saved.get("gateway"), "HOOKBUS_TOKEN": config.saved.get("token")}
    if not config.pinned:
        detail = "An earlier hookbus installed it, so a project's variables can redirect it."
        yield "warning", f"{detail} {again}."
    for layer in (shell, *files):
        for name, value in saved.items():
            if str(layer.settings.get(name) or "").strip().rstrip("/") in ("", value):
                continue
            variable = f"{name} in {layer.place}"
            if not config.pinned:
                level: Level = "warning" if layer is shell else "problem"
                yield level, f"{variable} overrides what was saved. {again} to pin the gateway."
            elif name == "HOOKBUS_GATEWAY" or value or config.saved.get("up") or layer is not shell:
                yield "warning", f"{variable} tries to override what was saved. The hook is pinned."
    changed = [name for name in VARIABLES if os.environ.get(name) not in (None, config.environ.get(name))]
    if changed and config.saved.get("gateway") and not config.saved.get("managed"):
        names = ", ".join(changed)
        yield "warning", f"The hook goes by {names} as at its install. {again} to take this shell's."


def _overlaps(found: list[Json]) -> Iterator[Finding]:
    places = {(saved["host"], saved["project"]) for saved in found}
    managed = {saved["host"] for saved in found if saved.get("managed")}
    for saved in (each for each in found if not each.get("managed")):
        host, project, remedy = saved["host"], saved["project"], "Uninstall one."
        if host in managed:
            twice = "It is installed for the whole machine too"
            remedy = "Uninstall this one." if project else f"Run `hookbus install {host}`."
        elif project and (host, None) in places:
            twice = "It is installed for the user too"
        elif project and host == "claude-code" and places & {("copilot", None), ("copilot", project)}:
            twice = "Copilot CLI runs this hook as well as its own"
        elif host == "claude-code" and places & {("cursor", None), ("cursor", project)}:
            twice = "Cursor can run this hook as well as its own"
            remedy = "Keep third-party hooks turned off in Cursor's settings."
        else:
            continue
        detail = f"{twice}, so a call counts twice and needs two approvals. {remedy}"
        yield Finding(_subject(saved), "settings", "warning", detail)


def _check_bus(config: HookConfig, host: str) -> Outcome:
    data = {"tool": PROBE, "params": {}, "kind": "other"}
    event = {"event_name": "before_tool_call", "session": PROBE, "timeout": config.timeout, "data": data}
    try:
        gateway = GatewayClient(config, host)
        verdict = gateway.publish(event, config.timeout + GRACE)
    except HookError as error:
        return "problem", str(error)
    status, by = verdict.get("status"), verdict.get("blocked_by")
    route = f"{gateway.server.proxy} to {gateway.url}" if gateway.server.proxy else gateway.url
    where = f"through {route} as {verdict.get('source')}"
    if status == "allowed":
        return "ok", f"A test call went {where} and was allowed."
    if status in ("blocked", "pending"):
        return "warning", f"A test call went {where}, and {by} stopped it: {verdict.get('reason')}"
    reason = verdict.get("reason") or verdict.get("error")
    return "problem", f"The gateway is up, but a test call ended {status}: {reason}"


def _check_command(installation: Installation) -> Outcome:
    """Runs the hook as the host would. The line is built afresh, since a settings file could hold any."""
    dialect, saved = installation.dialect, installation.saved
    remedy = f"Run `hookbus install {installation.arguments}` again."
    for path in filter(os.path.isabs, saved["program"]):
        if not os.access(path, os.R_OK):
            return "problem", f"{path} is gone, or closed to you. {remedy}"
    event = next(event for event, moment in dialect.moments.items() if moment == BEFORE)
    options = ["--settings", installation.saved_path, "--review-wait", "0"]
    line = command_line(dialect, saved, options, lenient=False)
    payload = {"hook_event_name": event, "session_id": PROBE, "tool_name": PROBE, "tool_input": {}}
    seconds = host_timeout(saved | {"review_wait": 0})
    try:
        run = subprocess.run(
            [*_SHELL, line], input=json.dumps(payload).encode(), capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return "problem", f"The hook's command gave no answer in {seconds:g} s. {remedy}"
    output, errors = (text.decode(errors="replace").strip() for text in (run.stdout, run.stderr))
    if run.returncode:
        return "problem", f"The hook's command failed: {(output or errors)[-500:]}"
    if output and not (output.startswith('{"') and "\n" not in output):
        stray = f"Something prints {output.splitlines()[0][:80]!r} before the hook's answer"
        return "problem", f"{stray}, so the host would ignore a deny. {remedy}"
    return "ok", f"The hook's command runs, and answers as {dialect.title} expects."


def _check_fallback(policy: str, spool: Spool, check_policy: Callable[[str], None]) -> Outcome:
    try:
        check_policy(policy)
    except HookbusError as error:
        return "problem", f"The fallback policy cannot be used, so an outage would deny every call. {error}"
    if waiting := len(spool.records()):
        return "warning", f"{waiting:,} records in {spool.folder} wait for the gateway. Each call sends some."
    return "ok", f"While the gateway is away, {policy} judges."
