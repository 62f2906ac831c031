"""Keeps a team's file from weakening the company's.

1. A team's hooks see only the events in its scope, and run after all of the company's (`Handler.scoped`).
2. It needs a right from the company's `teams` to set data, run code, or keep or drop a field in records.
3. When it masks or sets data, the company's hooks judge the changed event again (team_changes.py).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hookbus.policy.format import missing_right
from hookbus.policy.hooks import check_name
from hookbus.policy.policy_file import PolicyFile
from hookbus.policy.problems import nearest
from hookbus.text.globs import compile_glob, is_glob


def read_hooks(files: Sequence[PolicyFile]) -> None:
    """Read each file's hooks, with the rights that the company's files give it."""
    unscoped = [file for file in files if not file.is_scoped]
    # A team's file that has dropped its scope must not pass for the company's, and hand out rights.
    company = [file for file in unscoped if not _entries_for(file, unscoped)]
    for file in files:
        if file in company:
            _warn_of_unknown_teams(file, files)
            file.read_hooks()
            continue
        entries = _entries_for(file, company)
        rights = {right for entry in entries for right in entry.get("may", ())}
        file.scopes += [
            each["scope"] for each in entries if "scope" in each and each["scope"] not in file.scopes
        ]
        _check_team(file, rights, files)
        file.read_hooks(rights)


def _entries_for(file: PolicyFile, others: Sequence[PolicyFile]) -> list[dict[str, Any]]:
    """What the others say of this file under `teams`."""
    names = (file.path.stem, file.path.name)
    entries = (each for other in others if other is not file for each in other.teams.items())
    return [entry for glob, entry in entries if any(map(compile_glob(glob), names))]


def _check_team(file: PolicyFile, rights: set[str], files: Sequence[PolicyFile]) -> None:
    report = file.report
    with report.at(()):
        check_name("A file's name, which starts the names of its hooks,", file.path.stem)
    if not (file.is_scoped or report.errors):
        report.error(1, "Another file lists this one under `teams`, so it needs a `scope`.")
    elif file.is_scoped and file.teams:
        report.error(("teams",), "Only the company's files, which have no scope, can have `teams`.")
    if file.tools:
        fix = "Move it to a file without a scope."
        report.error(("tools",), f"A tool's kind decides which of the company's hooks judge it. {fix}")
    for right in ("keep", "drop"):
        if getattr(file.records, right) and right not in rights:
            report.error(("records", right), missing_right(right, file.path.stem))
    if (first := next(each for each in files if each.path.stem == file.path.stem)) is not file:
        report.error(
            1, f"This file would share its rights and its hooks' names with {first.path.name}. Rename it."
        )


def _warn_of_unknown_teams(company: PolicyFile, files: Sequence[PolicyFile]) -> None:
    names = [name for file in files for name in (file.path.stem, file.path.name)]
    for name in company.teams if len(files) > 1 else ():
        if name not in names and not is_glob(name):
            fix = f" Did you mean {near!r}?" if (near := nearest(name, names)) else ""
            company.report.warn(("teams", name), f"The folder has no file {name!r}.{fix}")
