"""What `hookbus doctor` checks: each step from a host's settings to a worker's verdict."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.dialect import BEFORE
from hookbus.adapters.hosts.entries import command_line, entry_for
from hookbus.adapters.hosts.gateway import Gateway
from hookbus.adapters.hosts.hook import GRACE, longest_run
from hookbus.adapters.hosts.installing import Installation
from hookbus.adapters.hosts.link import HookError, Link, read_saved, saved_folder
from hookbus.adapters.hosts.settings_file import SettingsFile
from hookbus.errors import ConfigError

if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Json

PROBE = "hookbus_doctor"  # the tool and the session of the events that the checks publish
_SHELL = ["powershell", "-NoProfile", "-Command"] if os.name == "nt" else ["/bin/sh", "-c"]

Level = Literal["ok", "warning", "problem"]


class Finding(NamedTuple):
    subject: str
    check: str
    level: Level
    detail: str


def examine(host: str | None = None) -> Iterator[Finding]:
    """Every installation, or every one of this host."""
    hosts = (host,) if host else HOSTS
    paths = sorted(path for name in hosts for path in Path(saved_folder()).glob(f"{name}*.json"))
    found = []
    for path in paths:
        try:
            found.append(saved := read_saved(str(path)))
            yield from _examine_one(Installation(saved["host"], saved["project"], saved_path=str(path)))
        except (HookError, ConfigError) as error:
            yield Finding(path.stem, "settings", "problem", str(error))
    yield from _overlaps(found)
    if not paths:
        by_hand = "HOOKBUS_GATEWAY" in os.environ  # then the hook needs nothing that `install` saves
        remedy = f"Not installed. Run `hookbus install {host or 'HOST'}`."
        yield Finding(host or "any host", "settings", "warning" if by_hand else "problem", remedy)
        yield Finding(host or "any host", "bus", *check_bus(Link({})))


def _examine_one(installation: Installation) -> Iterator[Finding]:
    subject = _subject(saved := installation.saved)
    if installation.project and not os.path.isdir(installation.project):
        remedy = f"`hookbus uninstall {installation.arguments}` deletes its saved token."
        yield Finding(subject, "settings", "warning", f"The project is gone. {remedy}")
        return
    problems = _missing(installation) or installation.obstacles() + _obstacles_elsewhere(installation)
    for problem in dict.fromkeys(problems):
        yield Finding(subject, "settings", "problem", problem)
    if not problems:
        yield Finding(subject, "settings", "ok", f"The hook is in {installation.file.path}.")
    if saved["fail_open"]:
        yield Finding(subject, "settings", "warning", "It fails open: during an outage, calls run unchecked.")
    overriding = [name for name in ("HOOKBUS_GATEWAY", "HOOKBUS_TOKEN") if os.environ.get(name)]
    if variables := " and ".join(overriding):
        yield Finding(subject, "settings", "warning", f"In this shell, {variables} overrides what was saved.")
    yield (bus := Finding(subject, "bus", *check_bus(Link(saved))))
    if bus.level != "problem":
        yield Finding(subject, "command", *_check_command(installation))


def _subject(saved: Json) -> str:
    return f"{saved['host']} in {saved['project']}" if saved["project"] else str(saved["host"])


def _missing(installation: Installation) -> list[str]:
    dialect, hooks = installation.dialect, installation.file.document.value.get("hooks", {})
    events = [
        event
        for event in dialect.moments
        if not isinstance(hooks.get(event), list)
        or entry_for(dialect, event, installation.saved, installation.saved_path) not in hooks[event]
    ]
    where = f"In {installation.file.path}, the hook is missing or altered for {', '.join(events)}."
    return [f"{where} Run `hookbus install {installation.arguments}` again."] if events else []


def _obstacles_elsewhere(installation: Installation) -> list[str]:
    """The user's settings can switch off a project's hooks, and a project's can switch off the user's."""
    dialect, folder = installation.dialect, installation.project or os.getcwd()
    local = [os.path.join(folder, name) for name in (dialect.project_file, *dialect.other_project_files)]
    obstacles = []
    for path in (dialect.settings_path(None), *local):
        try:
            settings = SettingsFile(path).document.value
        except ConfigError:
            continue  # the host cannot read it either
        obstacles += dialect.obstacles({**settings, "hooks": {}}, path, None)
    return obstacles


def _overlaps(found: list[Json]) -> Iterator[Finding]:
    places = {(saved["host"], saved["project"]) for saved in found}
    for saved in found:
        host, project = saved["host"], saved["project"]
        if project and (host, None) in places:
            twice = "It is installed for the user too"
        elif project and host == "claude-code" and places & {("copilot", None), ("copilot", project)}:
            twice = "Copilot CLI runs this hook as well as its own"
        else:
            continue
        detail = f"{twice}, so a call counts twice and needs two approvals. Uninstall one."
        yield Finding(_subject(saved), "settings", "warning", detail)


def check_bus(link: Link) -> tuple[Level, str]:
    event = {"event_name": "before_tool_call", "session": PROBE, "timeout": link.timeout}
    try:
        gateway = Gateway(*link.address(), link.ca_file)
        data = {"tool": PROBE, "params": {}, "kind": "other"}
        verdict = gateway.publish({**event, "data": data}, link.timeout + GRACE)
    except HookError as error:
        return "problem", str(error)
    status, by = verdict.get("status"), verdict.get("blocked_by")
    where = f"through {gateway.url} as {verdict.get('source')}"
    if status == "allowed":
        return "ok", f"A test call went {where} and was allowed."
    if status in ("blocked", "pending"):
        return "warning", f"A test call went {where}, and {by} stopped it: {verdict.get('reason')}"
    reason = verdict.get("reason") or verdict.get("error")
    return "problem", f"The gateway is up, but a test call ended {status}: {reason}"


def _check_command(installation: Installation) -> tuple[Level, str]:
    """Runs the hook as the host would. The line is built afresh, since a settings file could hold any."""
    dialect, saved = installation.dialect, installation.saved
    remedy = f"Run `hookbus install {installation.arguments}` again."
    if not os.access(saved["program"][0], os.X_OK):
        return "problem", f"{saved['program'][0]} is gone. {remedy}"
    event = next(event for event, moment in dialect.moments.items() if moment == BEFORE)
    options = ["--settings", installation.saved_path, "--review-wait", "0"]
    line = command_line(dialect, saved, options, lenient=False)
    payload = {"hook_event_name": event, "session_id": PROBE, "tool_name": PROBE, "tool_input": {}}
    seconds = longest_run(saved["timeout"], 0) + 10
    try:
        run = subprocess.run(
            [*_SHELL, line], input=json.dumps(payload).encode(), capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return "problem", f"The hook's command gave no answer in {seconds:g} s. {remedy}"
    output, errors = (text.decode(errors="replace").strip() for text in (run.stdout, run.stderr))
    if run.returncode or "could not check" in output or "not checked" in errors:
        return "problem", f"The hook's command failed: {(output or errors)[-500:]}"
    if output and not (output.startswith('{"') and "\n" not in output):
        stray = f"Something prints {output.splitlines()[0][:80]!r} before the hook's answer"
        return "problem", f"{stray}, so the host would ignore a deny. Look in Python's start-up files."
    return "ok", f"The hook's command runs, and answers as {dialect.title} expects."
