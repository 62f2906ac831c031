"""Ready-made deny rules. Each preset is a TOML file beside this one, with a `[[rule]]` for each hazard:

command   a rule, or a list of them, written as for `deny`
request   instead, HTTP requests: a method and a URL, where `*` stays within one name and `**` does not
when      a condition in `hazards` that must also hold
unless    options with which the command is harmless
judge     `spelling` or `loss`, if the rule holds only under that `judge`
why       the reason
next      what to do instead, if there is more to say than the preset's own `next`
stops     a line that the rule stops
passes    a line like it that the preset lets through
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, partial
from importlib.resources import files
from typing import Any, Literal, get_args

from hookbus.errors import ConfigError
from hookbus.handlers.shell import hazards
from hookbus.handlers.shell.commands import Command
from hookbus.handlers.shell.losses import Judge, Surroundings
from hookbus.handlers.shell.rules import Condition, Rule
from hookbus.handlers.shell.words import alternatives
from hookbus.handlers.toolkit.options import listed

PresetName = Literal[
    "git", "files", "databases", "containers", "cloud", "packages", "code_hosts", "secret_stores", "backups",
    "storage", "search", "messaging", "feature_flags", "dns", "system", "wipes", "tokens", "guard",
]  # fmt: skip
PRESETS: tuple[str, ...] = get_args(PresetName)
_HTTP_CLIENTS = "{curl,wget,http,https,xh,invoke-restmethod,invoke-webrequest,gh api,glab api}"


def entries_of(name: str) -> list[dict[str, Any]]:
    preset = tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))
    return [{"next": preset["next"]} | entry for entry in preset["rule"]]


@cache
def preset_rules(name: str, judge: Judge, verdict: str) -> list[Rule]:
    """`verdict` is the word for a stopped command, such as "denied"."""
    if name not in PRESETS:
        near = get_close_matches(name, PRESETS, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"There are {', '.join(PRESETS)}."
        raise ConfigError(f"{name!r} is not a preset. {hint}")
    entries = (entry for entry in entries_of(name) if entry.get("judge", judge) == judge)
    return [rule for entry in entries for rule in _rules_of(entry, verdict)]


def _rules_of(entry: dict[str, Any], verdict: str) -> Iterator[Rule]:
    condition = getattr(hazards, entry["when"]) if "when" in entry else None
    if "request" in entry:
        requests = [each for text in listed(entry["request"]) for each in alternatives(text)]
        condition = partial(_sends, re.compile("|".join(map(_request_pattern, requests)), re.IGNORECASE))
    for text in listed(entry.get("command", _HTTP_CLIENTS)):
        for each in alternatives(text):
            yield Rule(each, partial(_why, entry, condition, f"`{each}` is {verdict} here"))


def _why(
    entry: dict[str, Any],
    condition: Condition | None,
    opening: str,
    command: Command,
    surroundings: Surroundings,
) -> str | None:
    if not (found := condition(command, surroundings) if condition else True):
        return None
    if hazards.is_rehearsal(command.sorted) or command.sorted.has(*entry.get("unless", ())):
        return None
    return f"{opening}: {entry['why'].replace('{}', str(found))}. {entry['next']}"


def _request_pattern(request: str) -> str:
    method, url = request.split()
    host, slash, path = re.escape(url).partition("/")
    port = "" if ":" in host else r"(?::\d+)?"
    return f"{method} {host}{port}{slash}{path}".replace(r"\*\*", ".*").replace(r"\*", "[^/]*")


def _sends(pattern: re.Pattern[str], command: Command, surroundings: Surroundings) -> bool:
    method, urls = hazards.request_of(command)
    return any(pattern.fullmatch(f"{method} {url[:500]}") for url in urls)
