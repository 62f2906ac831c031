"""Hooks that an admin adds over HTTP. They are kept on the bus, and join every worker's own."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hookbus.bus.policies import RecordRules
from hookbus.chain.event import Event
from hookbus.chain.handler import Handler
from hookbus.chain.manager import HookManager
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError, HandlerError, describe
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.policy.builder import Builder
from hookbus.policy.digests import digest_of
from hookbus.policy.offline import OfflineBus
from hookbus.policy.problems import Report, suggest
from hookbus.policy.team_changes import CompanyHook, TeamChange, company_hook
from hookbus.policy.uses import find_use

VERSION = 1
MAX_BYTES = 64 << 10
# Those that run no code, read no file and call no URL. A built-in that is new must be added on purpose.
REGISTRABLE = (
    *("audit", "block", "budget", "circuit_breaker", "domains", "paths", "permission"),
    *("provenance", "rate_limit", "redact", "sequence", "set", "shell", "words"),
)


def check_registration(hook: dict[str, Any]) -> dict[str, Any]:
    """A hook in policy form, as it is to be stored: checked, with `use` filled in and its `v`."""
    from hookbus.policy.hooks import check_hook  # needs the `server` extra, as joining does not

    hook = {"use": "audit"} | {key: value for key, value in hook.items() if key != "v"}
    _refuse_unsafe(hook)
    try:
        size = len(json.dumps(hook, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"A hook must be plain JSON: {error}.") from None
    if size > MAX_BYTES:
        raise ConfigError(f"A registered hook is at most {MAX_BYTES >> 10} KiB. Put this one in the policy.")
    report = Report("")
    checked = check_hook(hook, (), report, Path())
    if report.errors:
        raise ConfigError(" ".join(problem.message for problem in report.errors))
    with Builder(OfflineBus(), dry_run=True) as builder:
        _handler(checked.keys, builder, RecordRules())
    return checked.keys | {"v": VERSION}


def join(own: HookManager, registered: Mapping[str, str], builder: Builder) -> tuple[HookManager, list[str]]:
    """All the hooks, and what is wrong with any registered one. At equal priority, the own run first."""
    if not registered:
        return own, []
    records, taken = RecordRules.of(own), {handler.name for handler in own.handlers}
    added: list[Handler] = []
    judges: list[CompanyHook] = []
    problems = []
    for stored_name, stored in sorted(registered.items()):
        name, hook = stored_name, {}
        while name in taken:  # it may replace nothing, and share no counters
            name += " (registered)"
        taken.add(name)
        try:
            hook = dict(json.loads(stored))
            if hook.get("v") != VERSION:
                raise ConfigError(f"It has format {hook.get('v')!r}. Upgrade this worker.")
            handler = _handler(hook | {"name": name}, builder, records)
        except Exception as error:
            problems.append(
                f"The registered hook {stored_name!r} cannot run on this worker: {describe(error)}"
            )
            handler, hook = _stand_in(name, hook, problems[-1]), {}
        added.append(handler)
        judges += company_hook(handler, hook)
    joined = HookManager(policy=f"{own.policy or ''}+{digest_of(dict(registered))[:6]}", **records._asdict())
    for handler in own.handlers + added:
        joined.register(_judged_also_by(handler, judges))
    return joined, problems


def _judged_also_by(handler: Handler, registered: list[CompanyHook]) -> Handler:
    """An admin's hooks are the company's too, so a team's change must not get round them."""
    if not isinstance(change := handler.func, TeamChange):
        return handler
    handler = copy.copy(handler)
    handler.func = change.judged_also_by(registered)
    return handler


def _refuse_unsafe(hook: Mapping[str, Any]) -> None:
    use, options = hook.get("use"), hook.get("with")
    rule = "A registered hook runs no code, reads no file and calls no URL"
    if use not in REGISTRABLE:
        raise ConfigError(f"{use!r} cannot be registered. {rule}. {suggest(use, REGISTRABLE)}")
    if isinstance(options, dict) and "file" in options:
        raise ConfigError(f"{rule}. List the words under 'words', or put the hook in the policy.")


def _handler(hook: Mapping[str, Any], builder: Builder, records: RecordRules) -> Handler:
    _refuse_unsafe(hook)  # again in the worker, since the gateway is not all that can write to Redis
    return builder.handler(hook, find_use(hook["use"], Path()), records=records)


def _stand_in(name: str, hook: Mapping[str, Any], problem: str) -> Handler:
    """To leave a guard out would allow what it stops, so its events meet an error in its place."""

    def cannot_run(event: Event) -> None:
        raise HandlerError(problem)

    is_harmless = hook.get("mode") == "shadow" or hook.get("on_error") == "continue"
    return Handler(name, _reach_of(hook), cannot_run, on_error="continue" if is_harmless else "block")


def _reach_of(hook: Mapping[str, Any]) -> BaseMatcher:
    """The events that a hook may be about, going by as much of it as can be read."""
    for keys in (("event", "match", "unless"), ("event",)):
        try:
            return compile_matcher(**{key: hook.get(key) for key in keys})
        except ConfigError:
            continue
    return compile_matcher()
