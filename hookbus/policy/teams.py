"""Keeps a team's file from weakening the company's.

1. A team's hooks see only the events in its scope, and run after all of the company's (`Handler.scoped`).
2. It needs a right from the company's `teams` to set data, run code, or keep or drop a field in records.
3. When it masks or sets data that the company's hooks have passed, they judge the changed call again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hookbus.chain.event import Event, copy_data
from hookbus.chain.handler import Handler, HandlerFunction
from hookbus.policy.format import missing_right
from hookbus.policy.problems import nearest
from hookbus.text.globs import compile_glob, is_glob

if TYPE_CHECKING:
    from hookbus.policy.policy_file import PolicyFile


def read_hooks(files: Sequence[PolicyFile]) -> None:
    """Read each file's hooks, with the rights that the company's files give it."""
    company = [file for file in files if not file.is_scoped]
    for file in files:
        entries = [entry for other in company if other is not file for entry in _entries_for(file, other)]
        if not file.is_scoped and not entries:
            _warn_of_unknown_teams(file, files)
            file.read_hooks()
            continue
        rights = {right for entry in entries for right in entry.get("may", ())}
        file.scopes += [entry["scope"] for entry in entries if "scope" in entry]
        _check_team(file, rights)
        file.read_hooks(rights)


def _entries_for(file: PolicyFile, company: PolicyFile) -> list[dict[str, Any]]:
    names = (file.path.stem, file.path.name)
    return [entry for glob, entry in company.teams.items() if any(map(compile_glob(glob), names))]


def _check_team(file: PolicyFile, rights: set[str]) -> None:
    report = file.report
    if not file.is_scoped:
        report.error(1, "The company's `teams` lists this file as a team's, so it needs a `scope`.")
    if file.teams:
        report.error(("teams",), "Only the company's files, which have no scope, can have `teams`.")
    if file.tools:
        fix = "Move it to a file without a scope."
        report.error(("tools",), f"A tool's kind decides which of the company's hooks judge it. {fix}")
    for right in ("keep", "drop"):
        if file.records.get(right) and right not in rights:
            report.error(("records", right), missing_right(right, Path(report.file).stem))


def _warn_of_unknown_teams(company: PolicyFile, files: Sequence[PolicyFile]) -> None:
    names = [name for file in files for name in (file.path.stem, file.path.name)]
    for name in company.teams if len(files) > 1 else ():
        if name not in names and not is_glob(name):
            fix = f" Did you mean {near!r}?" if (near := nearest(name, names)) else ""
            company.report.warn(("teams", name), f"The folder has no file {name!r}.{fix}")


class JudgedAgain:
    """A team's `redact` or `set`. It stops a call that its change has made into one the company objects to.

    Masking `--dry-run` out of a command is such a change. `company` has the company's enforcing handlers,
    each with whether it may be called again: of one with state or code, only the matcher is asked.
    """

    def __init__(self, change: HandlerFunction, company: Sequence[tuple[Handler, bool]]) -> None:
        self._change, self._company = change, company

    def __call__(self, event: Event) -> None:
        before = copy_data(event.data)
        self._change(event)
        if event.blocked or event.data == before:
            return
        for data in (event.data, *_as_the_tool_will_get(before, event.data)):
            for handler, is_repeatable in self._company:
                now = _objection(handler, is_repeatable, event, data)
                if now and now != _objection(handler, is_repeatable, event, before):
                    event.stop(f"This hook would change the call into one that {handler.name!r} {now}.")
                    return


def _objection(handler: Handler, is_repeatable: bool, event: Event, data: dict[str, Any]) -> str | None:
    trial = Event(event.name, data, source=event.source, session=event.session, labels=event.labels)
    try:
        if not handler.should_handle(trial) or (handler.exception and handler.exception(trial)):
            return None
        if not is_repeatable:
            return "has not judged"
        trial.data = copy_data(data)
        handler.handle(trial)
    except Exception:
        return None if handler.on_error == "continue" else "cannot judge"
    return "stops" if trial.blocked else "would change" if trial.data != data else None


def _as_the_tool_will_get(before: dict[str, Any], after: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A tool gets only `params`, while hooks read the copies in `command`, `paths` and `urls`."""
    if before.get("params") == after.get("params"):
        return
    data: dict[str, Any] = before | {"params": after.get("params")}
    for old, new in _changed_texts(before.get("params"), after.get("params")):
        if isinstance(data.get("command"), str):
            data["command"] = data["command"].replace(old, new)
        for key in ("paths", "urls"):
            if isinstance(data.get(key), list):
                data[key] = [new if item == old else item for item in data[key]]
    yield data


def _changed_texts(before: Any, after: Any) -> Iterator[tuple[str, str]]:
    if isinstance(before, dict) and isinstance(after, dict):
        before, after = list(before.values()), list(after.values())
    if isinstance(before, list) and isinstance(after, list):
        for old, new in zip(before, after, strict=False):
            yield from _changed_texts(old, new)
    elif isinstance(before, str) and before and before != after:
        yield before, str(after)
