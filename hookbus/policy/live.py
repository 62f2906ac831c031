"""Follows a policy's files as they change, and keeps the last good policy in force."""

from __future__ import annotations

import json
import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from hookbus.bus.fleet import WorkerInfo
from hookbus.bus.policies import ExceptionInfo, FileInfo, PolicyInfo
from hookbus.chain.manager import HookManager
from hookbus.errors import ConfigError, describe
from hookbus.policy.builder import Builder
from hookbus.policy.checking import add_quick_warnings
from hookbus.policy.policy import Contents, Policy, read_policy_files
from hookbus.policy.policy_file import PolicyFile
from hookbus.text.files import decode_text
from hookbus.worker.policy import PolicyDetails

log = logging.getLogger("hookbus")

SETTLE_SECONDS = 0.7  # a half-written file can be valid YAML, so it has to hold still first
RETRY_SECONDS = 5.0  # what a refused policy lacked, such as a module, can arrive without it changing
_RENAME_SECONDS = 1.5  # for workers that share a file to read it, and tell each other
_MOST_PROBLEMS = 20


class LivePolicy:
    """Compares contents and not times, so renames, link swaps and network file systems all work alike.

    `last_good` is the policy in force, as text. A process that replaces another starts from that, and takes
    in the files as any later change. So it serves even while they are half-written, wrong or slow to load.
    """

    current: tuple[HookManager, PolicyDetails]

    def __init__(
        self,
        path: Path,
        builder: Builder,
        clock: Callable[[], float] = monotonic,
        last_good: str | None = None,
    ) -> None:
        self._path, self._builder, self._clock = path, builder, clock
        self.problem: str | None = None
        self.renaming_to: str | None = None  # as in `WorkerInfo`
        self._load_at = math.inf
        self._seen: Contents = {}
        if last_good:
            with suppress(ConfigError):  # the code that it names may have changed since
                self._start(Policy(path, *map(_from_text, json.loads(last_good))))
                return
        self._start(Policy(path))

    def reload(self, peers: Callable[[], list[WorkerInfo]] = list) -> None:
        if (contents := self._read()) != self._seen:
            self._seen, self._load_at = contents, self._clock() + SETTLE_SECONDS
            self.renaming_to = None
        elif self._clock() >= self._load_at:
            self._load(peers)

    def _start(self, policy: Policy) -> None:
        self._watch(policy)
        self._put_in_force(policy, policy.build(self._builder))

    def _watch(self, policy: Policy) -> None:
        self._word_lists = {hook.word_list for hook in policy.hooks if hook.word_list}
        self._seen = policy.yaml | policy.word_lists

    def _read(self) -> Contents:
        contents = {}
        with suppress(ConfigError):  # loading will say why
            contents = read_policy_files(self._path)
        for path in self._word_lists:
            with suppress(OSError):
                contents[path] = path.read_bytes()
        return contents

    def _load(self, peers: Callable[[], list[WorkerInfo]]) -> None:
        before, settled = self.current[0], self._seen
        try:
            policy = Policy(self._path)
            self._watch(policy)
            if self._seen != settled:  # it changed again just now, or names other word lists
                self._load_at = self._clock() + SETTLE_SECONDS
                return
            _check_succession(self.current[1].info.files, policy)
            hooks = before if policy.digest == before.policy else policy.build(self._builder)
            policy.raise_errors()
            if policy.name != self.current[1].info.name and not self._may_rename(policy.name or "", peers()):
                self._load_at = self._clock() + _RENAME_SECONDS
                return
        except Exception as error:
            self._refuse(error)
            return
        self._put_in_force(policy, hooks)
        if hooks is not before or self.problem:
            _log_change(before, hooks)
        self.problem, self.renaming_to, self._load_at = None, None, math.inf

    def _may_rename(self, name: str, peers: list[WorkerInfo]) -> bool:
        """A bus has one policy, so its workers take a new name together, once each has read it."""
        was_announced, self.renaming_to = self.renaming_to == name, name
        named = (each for each in peers if each.policy_info.name)
        other = next((each for each in named if name not in (each.policy_info.name, each.renaming_to)), None)
        if other and was_announced:
            raise ConfigError(
                f"The policy's name has changed, but a worker on {other.host} still runs "
                f"{other.policy_info.name!r}. Give all workers the same name, or restart with --replace."
            )
        return other is None

    def _refuse(self, error: Exception) -> None:
        lines = describe(error).splitlines()
        if len(lines) > _MOST_PROBLEMS:  # every heartbeat carries them
            lines[_MOST_PROBLEMS:] = [f"`hookbus check` lists {len(lines) - _MOST_PROBLEMS:,} more."]
        if (problem := "\n".join(lines)) != self.problem:
            about = {"policy": self.current[0].policy}
            log.error("The changed policy is refused, and the last good one stays: %s", problem, extra=about)
        self.problem, self._load_at = problem, self._clock() + RETRY_SECONDS

    def _put_in_force(self, policy: Policy, hooks: HookManager) -> None:
        self.current = hooks, (details := _details_of(policy))
        self.last_good = json.dumps([_as_text(policy.yaml), _as_text(policy.word_lists)])
        for warning in details.info.warnings:  # whoever edits a live file may never run `hookbus check`
            log.warning("%s", warning)


def _check_succession(files_before: list[FileInfo], policy: Policy) -> None:
    """Two slips leave a valid folder, and would hand it over to the teams."""
    if not (company := [file["name"] for file in files_before if not file["scope"]]):
        return
    if not policy.company and policy.path.is_dir():
        raise ConfigError(
            f"{company[0]} is gone, or has a scope. Put it back, or restart the workers without it."
        )
    teams = {file["name"] for file in files_before if file["scope"]}
    for file in (each for each in policy.company if each.path.name in teams):
        fix = "Put it back, or rename the file to make it the company's."
        file.report.error(1, f"This team's file has lost its `scope`. {fix}")


def _log_change(before: HookManager, after: HookManager) -> None:
    old, new = ({handler.name for handler in each.handlers} for each in (before, after))
    about = {"policy": after.policy, "added": sorted(new - old), "removed": sorted(old - new)}
    if old - new:
        log.warning("Reloaded the policy, which removes: %s", ", ".join(sorted(old - new)), extra=about)
    else:
        log.info("Reloaded the policy", extra=about)


def _details_of(policy: Policy) -> PolicyDetails:
    add_quick_warnings(policy)
    exceptions = [
        ExceptionInfo(
            hook=each.hook, file=file.path.name, match=each.match, until=each.until.timestamp(), why=each.why
        )
        for file in policy.files
        for each in file.exceptions
    ]
    warnings = [str(each._replace(file=Path(each.file).name)) for each in policy.problems[:_MOST_PROBLEMS]]
    info = PolicyInfo(policy.name, [*map(_described, policy.files)], exceptions, warnings)
    # The company's come first, so that it is a team's text which is cut if the act gets too long.
    texts = {file.path.name: _text_for_the_record(policy, file.path) for file in policy.files}
    texts |= {
        str(hook.options["file"]): decode_text(policy.word_lists[hook.word_list], "")
        for hook in policy.hooks
        if hook.word_list in policy.word_lists
    }
    return PolicyDetails(info, texts, policy.team_records)


def _described(file: PolicyFile) -> FileInfo:
    scope, hooks = file.scopes[0] if file.scopes else None, [hook.keys["name"] for hook in file.hooks]
    return FileInfo(name=file.path.name, owner=file.owner, scope=scope, shadow=file.shadow, hooks=hooks)


def _text_for_the_record(policy: Policy, path: Path) -> str:
    """A webhook's path is often its only secret, and has no shape that masking could know."""
    text = decode_text(policy.yaml[path], path)
    for url in (hook.options["url"] for hook in policy.hooks if hook.keys["use"] == "webhook"):
        text = text.replace(url, re.sub(r"(//[^/?]*)[/?].+", r"\1/[hidden]", url))
    return text


def _as_text(contents: Contents) -> dict[str, str]:
    return {str(path): content.decode("latin-1") for path, content in contents.items()}


def _from_text(texts: dict[str, str]) -> Contents:
    return {Path(path): text.encode("latin-1") for path, text in texts.items()}
