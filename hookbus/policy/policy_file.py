"""One YAML file of a policy, checked key by key. What its files mean together is for `Policy` to say."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from hookbus.adapters.tool_kinds import ToolKind
from hookbus.bus.policies import RecordRules
from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.fields import Field
from hookbus.handlers.toolkit.options import listed
from hookbus.masking.detector import OwnPattern
from hookbus.policy.document import read_yaml
from hookbus.policy.format import (
    ADVANCE,
    EXAMPLE,
    EXCEPTION,
    POLICY,
    RECORDS,
    RIGHTS,
    STEP,
    STORY,
    TEAM,
    VERSION,
)
from hookbus.policy.hooks import MAX_DESCRIPTION_LENGTH, Hook, check_fields, check_hook, check_name, check_who
from hookbus.policy.problems import Place, Report, suggest
from hookbus.text.durations import parse_duration
from hookbus.text.times import parse_time


class HookException(NamedTuple):
    """An entry of `exceptions`: events that one hook lets through, until a date."""

    hook: str
    match: dict[str, Any]
    until: datetime
    why: str
    place: Place

    @property
    def end(self) -> str:
        return f"{self.until.astimezone(UTC):%Y-%m-%d %H:%M} UTC".removesuffix(" 00:00 UTC")


class ExampleStep(NamedTuple):
    line: int
    keys: dict[str, Any]


class Example(NamedTuple):
    """An entry of `tests`."""

    name: str
    file: str
    line: int
    steps: list[ExampleStep]
    prefix: str  # of the hooks in its own file, which it may name without


class PolicyFile:
    """Reading goes on past a mistake, and notes it in `report`. Text that is no YAML raises `PolicyError`.

    A file with a `scope` is a team's, and any other is the company's. Hooks are read in a second step,
    since that imports their code, which a team may not be allowed.
    """

    def __init__(self, path: Path, content: bytes, shown_as: str) -> None:
        self.path, self.report = path, Report(shown_as)
        document = read_yaml(content, self.report)
        self._written = written = self._top_level(document)
        self.name: str | None = written.get("name")
        self.owner: str | None = written.get("owner")
        self.shadow: bool = written.get("shadow", False)
        self.is_scoped = isinstance(document, dict) and "scope" in document  # even if that has a mistake
        self.scopes = [self._scope(written, ())] if "scope" in written else []
        self.records = self._records(written.get("records", {}))
        self.tools = self._tools(written.get("tools", {}))
        self.teams = {glob: self._team(glob, entry) for glob, entry in written.get("teams", {}).items()}
        self.examples = [self._example(each, ("tests", i)) for i, each in enumerate(written.get("tests", []))]
        self.hooks: list[Hook] = []
        self.exceptions: list[HookException] = []
        for key in written.keys() & {"name", "owner"}:
            with self.report.at((key,)):
                check_name(f"A policy's {key}", written[key])

    @property
    def prefix(self) -> str:
        """What the names of its hooks start with."""
        return f"{self.path.stem}/" if self.is_scoped else ""

    def read_hooks(self, rights: Collection[str] = RIGHTS) -> None:
        for index, written in enumerate(self._written.get("hooks", [])):
            hook = check_hook(written, ("hooks", index), self.report, self.path.parent, rights)
            if "name" in hook.keys:
                hook.keys["name"] = self.prefix + hook.keys["name"]
            self.hooks.append(hook)
            # `audit` and `webhook` must know the patterns of `redact` when they are built.
            if hook.use and hook.use.name == "redact":
                patterns = RecordRules(patterns=tuple(listed(hook.options.get("patterns", ()))))
                self.records = RecordRules.together([self.records, patterns])
        self.exceptions = list(self._exceptions(self._written.get("exceptions", [])))

    def _top_level(self, document: Any) -> dict[str, Any]:
        version = document.get("version") if isinstance(document, dict) else None
        if document is None:
            self.report.error(1, "The file is empty. `hookbus init` writes a policy to start from.")
        elif type(version) is int and version > VERSION:
            fix = "Upgrade it, or mend the number."
            self.report.error(("version",), f"This hookbus reads `version: {VERSION}`, not {version}. {fix}")
        else:
            return POLICY.check(document, (), self.report)
        return {}

    def _scope(self, holder: dict[str, Any], place: Place) -> dict[str, Any]:
        return holder["scope"] if check_who(holder["scope"], (*place, "scope"), self.report) else {}

    def _records(self, written: dict[str, Any]) -> RecordRules:
        records = RECORDS.check(written, ("records",), self.report)
        for key, items in records.items():
            for index, item in enumerate(items):
                try:
                    OwnPattern(item) if key == "patterns" else Field(item)
                except (ConfigError, ValueError) as error:
                    self.report.error(("records", key, index), str(error))
        return RecordRules(**{key: tuple(items) for key, items in records.items()})

    def _tools(self, written: dict[str, Any]) -> dict[str, Any]:
        tools = {}
        for name, entry in written.items():
            with self.report.at(("tools", name)):
                ToolKind(name, entry)
                tools[name] = entry
        return tools

    def _team(self, glob: str, written: Any) -> dict[str, Any]:
        team = TEAM.check({} if written is None else written, ("teams", glob), self.report)
        return team | {"scope": self._scope(team, ("teams", glob))} if "scope" in team else team

    def _example(self, written: Any, place: Place) -> Example:
        report = self.report
        if isinstance(written, dict) and "steps" in written:
            keys, steps = STORY.check(written, place, report), []
            if keys.get("steps") == []:
                report.error((*place, "steps"), "'steps' is empty, so it would show nothing. Add an event.")
            for index, step in enumerate(keys.get("steps", [])):
                shape = ADVANCE if isinstance(step, dict) and "advance" in step else STEP
                at = (*place, "steps", index)
                steps.append(self._step(keys | shape.check(step, at, report), at))
        else:
            keys = EXAMPLE.check(written, place, report)
            steps = [self._step(keys, place)]
        return Example(keys.get("name", ""), report.file, report.line_of(place), steps, self.prefix)

    def _step(self, keys: dict[str, Any], place: Place) -> ExampleStep:
        check_fields(keys.get("match", {}), (*place, "match"), self.report)
        with self.report.at((*place, "advance")):
            parse_duration(keys.get("advance", 1))
        return ExampleStep(self.report.line_of(place), keys)

    def _exceptions(self, written: list[Any]) -> Iterator[HookException]:
        names = [hook.keys["name"].removeprefix(self.prefix) for hook in self.hooks if "name" in hook.keys]
        for index, each in enumerate(written):
            place, report, errors_before = ("exceptions", index), self.report, self.report.error_count
            keys = EXCEPTION.check(each, place, report)
            name = keys.get("hook", "").removeprefix(self.prefix)
            if "hook" in keys and name not in names:
                message = f"This file has no hook {name!r}, and an exception covers only its own file."
                report.error((*place, "hook"), f"{message} {suggest(name, names)}")
            if keys.get("match") == {}:
                report.error((*place, "match"), "'match' is empty. Say whom it covers, such as source: NAME.")
            check_fields(keys.get("match", {}), (*place, "match"), report)
            if not 0 < len(keys.get("why", "-").strip()) <= MAX_DESCRIPTION_LENGTH:
                size = f"1 to {MAX_DESCRIPTION_LENGTH:,} characters"
                report.error((*place, "why"), f"'why' is the reason that results will show, in {size}.")
            with report.at((*place, "until")):
                until = parse_time(keys.get("until", 0))
            if report.error_count == errors_before:
                yield HookException(self.prefix + name, keys["match"], until, keys["why"], place)
