"""One reading of a policy, which is a file or a folder of them: checked, and ready to be built for a bus.

Three rules keep a team's file from weakening the company's:

1. A team's hooks see only the events in its scope, and run after all of the company's (`Handler.scoped`).
2. It needs a right from the company's `teams` to set data, run code, or keep or drop a field in records.
3. When it masks or sets data, the company's hooks judge the changed event again (team_changes.py).
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hookbus.bus.policies import RecordRules
from hookbus.chain.event import Event
from hookbus.chain.handler import Handler
from hookbus.chain.manager import HookManager
from hookbus.errors import ConfigError, HookbusError
from hookbus.extras import MissingExtraError
from hookbus.handlers.conditions.matching import compile_matcher, within
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import OptionError
from hookbus.policy.builder import Builder, tools_handler
from hookbus.policy.digests import code_digest, digest_of
from hookbus.policy.format import missing_right
from hookbus.policy.hooks import Hook, check_name
from hookbus.policy.policy_file import HookException, PolicyFile
from hookbus.policy.problems import PolicyError, Problem, nearest
from hookbus.policy.team_changes import CompanyHook, TeamChange, company_hook
from hookbus.policy.uses import described_with_place
from hookbus.text.files import decode_text
from hookbus.text.globs import compile_glob, is_glob
from hookbus.worker.policy import TeamRecords

MAX_BYTES = 4 << 20
MAX_FILES = 1000
SUFFIXES = (".yaml", ".yml")

Contents = dict[Path, bytes]


class Policy:
    """Reading goes on past a mistake, and notes it in `problems`. `build` then refuses with all of them.

    `yaml` and `word_lists` have the content of all that it is made of. Give them, as an earlier reading had
    them, and the disk is not asked.
    """

    def __init__(
        self, path: str | os.PathLike[str], yaml: Contents | None = None, word_lists: Contents | None = None
    ) -> None:
        self.given = os.fspath(path)
        self.path = Path(path).expanduser().absolute()  # links stay: a ConfigMap's lead elsewhere each time
        self.yaml, self.word_lists = yaml or read_policy_files(self.path), dict(word_lists or {})
        self.files = sorted(self._read_files(), key=lambda file: file.is_scoped)
        _read_hooks(self.files)
        self.company = [file for file in self.files if not file.is_scoped]
        self.hooks = [hook for file in self.files for hook in file.hooks]
        self.name = self._agreed_name()
        self.tools = self._agreed_tools()
        self.records = RecordRules.together(file.records for file in self.company)
        self._check_hook_names()
        self._read_word_lists()
        self.digest = self._digest()

    @property
    def problems(self) -> list[Problem]:
        return [problem for file in self.files for problem in file.report.problems]

    @property
    def may_need_redis(self) -> bool:
        return any(hook.use and hook.use.may_need_redis(hook.options) for hook in self.hooks)

    @property
    def team_records(self) -> list[TeamRecords]:
        teams = (file for file in self.files if file.is_scoped and any(file.records))
        return [TeamRecords(file.scopes, within(file.scopes), file.records) for file in teams]

    def raise_errors(self) -> None:
        if errors := [problem for problem in self.problems if problem.severity == "error"]:
            raise PolicyError(errors)

    def build(self, builder: Builder) -> HookManager:
        """The hooks, or `PolicyError`. The builder owns the handlers, and closes them."""
        handlers = [tools_handler(self.tools)] if self.tools else []
        give_kind = handlers[0].func if handlers else None
        company: list[CompanyHook] = []  # complete before any team's hook is built, as its files come first
        for file in self.files:
            for hook in file.hooks:
                if (handler := self._handler(file, hook, builder)) is None:
                    continue
                handlers.append(handler)
                if not file.is_scoped:
                    company += company_hook(handler, hook.keys)
                elif hook.keys["use"] in ("redact", "set"):
                    secrets = Context(handler.name, bus=builder.bus).masker(["secrets"])
                    handler.func = TeamChange(handler.func, company, secrets, give_kind)
        self.raise_errors()
        manager = HookManager(policy=self.digest, **self.records._asdict())
        for handler in handlers:
            manager.register(handler)
        return manager

    def _read_files(self) -> Iterator[PolicyFile]:
        unreadable: list[Problem] = []
        for path, content in self.yaml.items():
            shown_as = self.given if path == self.path else os.path.join(self.given, path.name)
            try:
                yield PolicyFile(path, content, shown_as)
            except PolicyError as refusal:
                unreadable += refusal.problems
        if unreadable:  # with a file missing, what is said of the others could mislead
            raise PolicyError(unreadable)

    def _agreed_name(self) -> str | None:
        """A team's file has no say, unless there is no other."""
        named = [file for file in self.company or self.files if file.name]
        for file in named[1:] if self.company else ():
            if file.name != named[0].name:
                message = f"{named[0].path.name} calls this policy {named[0].name!r}. Keep one name."
                file.report.error(("name",), message)
        return named[0].name if named else None

    def _agreed_tools(self) -> dict[str, Any]:
        """Kinds change what all hooks see, so those of a file in shadow wait until no other file enforces."""
        tools: dict[str, Any] = {}
        is_enforced = any(not file.shadow for file in self.files)
        for file in self.company:
            if file.tools and file.shadow and is_enforced:
                file.report.warn(("tools",), "These tools get no kind while their file is in shadow.")
                continue
            for name, entry in file.tools.items():
                if tools.setdefault(name, entry) != entry:
                    file.report.error(("tools", name), f"Another file gives {name!r} another kind. Keep one.")
        return tools

    def _check_hook_names(self) -> None:
        first_with_name: dict[str, tuple[PolicyFile, Hook]] = {}
        for file in self.files:
            for hook in (each for each in file.hooks if "name" in each.keys):
                first_file, first = first_with_name.setdefault(name := hook.keys["name"], (file, hook))
                if first is not hook:
                    where = f"line {first_file.report.line_of((*first.place, 'name'))}"
                    where += "" if first_file is file else f" of {first_file.path.name}"
                    message = f"The name {name!r} is given twice, first on {where}. Give each hook its own."
                    file.report.error((*hook.place, "name"), message)

    def _read_word_lists(self) -> None:
        for hook in self.hooks:
            if hook.word_list and hook.word_list not in self.word_lists:
                with suppress(OSError, ValueError):  # the built-in says what is wrong with it
                    self.word_lists[hook.word_list] = hook.word_list.read_bytes()

    def _digest(self) -> str:
        """Of the meaning, so that comments, examples and line ends play no part."""
        digests = [*map(self._file_digest, self.files)]
        return digests[0] if len(digests) == 1 else digest_of(digests)

    def _file_digest(self, file: PolicyFile) -> str:
        keep, patterns, drop = file.records
        hooks, contents = [hook.keys for hook in file.hooks], [*map(self._content_digest, file.hooks)]
        exceptions = [(each.hook, each.match, each.until.timestamp(), each.why) for each in file.exceptions]
        # Left out when unused, so that a policy keeps its digest from one version of hookbus to the next.
        newer = [file.name, file.owner, file.scopes, [*file.tools.items()], file.teams, drop, exceptions]
        return digest_of([file.shadow, keep, patterns, hooks, contents, *(newer if any(newer) else ())])

    def _content_digest(self, hook: Hook) -> str | None:
        """Of what a hook names outside the YAML: its word list, or its code."""
        if hook.word_list in self.word_lists:
            with suppress(ConfigError):
                return digest_of(decode_text(self.word_lists[hook.word_list], hook.word_list))
        return code_digest(hook.use.target) if hook.use and not hook.use.is_built_in else None

    def _handler(self, file: PolicyFile, hook: Hook, builder: Builder) -> Handler | None:
        if hook.use is None:
            return None
        keys = {"name": "unnamed"} | hook.keys | ({"mode": "shadow"} if file.shadow else {})
        try:
            handler = builder.handler(
                keys,
                hook.use,
                folder=file.path.parent,
                records=RecordRules.together([self.records, file.records]),
                scopes=file.scopes,
                word_list=self.word_lists.get(hook.word_list) if hook.word_list else None,
            )
        except MissingExtraError:
            raise
        except ConfigError as error:
            within_with = error.place if isinstance(error, OptionError) else ()
            place = ("with", *within_with) if hook.options else ("use",)
            file.report.error((*hook.place, *place), str(error))
            return None
        except (Exception, SystemExit) as error:
            if isinstance(error, HookbusError) and hook.use.is_built_in:
                raise  # the bus is out of reach, which is no fault of the policy
            hook.crashed = True
            message = f"Building {hook.use.name} failed: {described_with_place(error)}"
            file.report.error((*hook.place, "use"), message)
            return None
        handler.owner = handler.owner or file.owner
        if exceptions := [each for each in file.exceptions if each.hook == handler.name]:
            handler.exception = _exception_finder(exceptions, builder.date)
        return handler


def _read_hooks(files: Sequence[PolicyFile]) -> None:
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


def _exception_finder(
    exceptions: Sequence[HookException], now: Callable[[], float]
) -> Callable[[Event], str | None]:
    """For `Handler.exception`. It goes by `now`, since an agent can give its event any time."""
    # An exception is an `unless` that expires, and is as strict about missing fields and types.
    others = [(compile_matcher(unless=each.match), each) for each in exceptions]

    def why(event: Event) -> str | None:
        for is_another, exception in others:
            if not is_another.match(event) and now() < exception.until.timestamp():
                return exception.why
        return None

    return why


def read_policy_files(path: Path) -> Contents:
    """The file at `path`, or a folder's YAML files by name."""
    try:
        files = _policy_files_in(path) if path.is_dir() else [path]
        if not files:
            raise ConfigError(f"{path} has no *.yaml or *.yml file. `hookbus init {path}` writes a starter.")
        if len(files) > MAX_FILES:
            raise ConfigError(f"{path} has over {MAX_FILES:,} policy files. Put some of them together.")
        return {file: _read(file) for file in files}
    except FileNotFoundError as error:
        fix = "Check the path; `hookbus init` writes a starter."
        raise ConfigError(f"There is no file {error.filename}. {fix}") from None
    except OSError as error:
        fix = "Check the path and its rights."
        raise ConfigError(f"Cannot read {error.filename or path}: {error.strerror}. {fix}") from None


def _policy_files_in(folder: Path) -> list[Path]:
    """Hidden files are left out: editors, macOS and Kubernetes keep their own there."""
    names = (name for name in os.listdir(folder) if name.lower().endswith(SUFFIXES) and name[0] != ".")
    return [folder / name for name in sorted(names)]


def _read(file: Path) -> bytes:
    with open(file, "rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{file} is over {MAX_BYTES >> 20} MiB. Move word lists to a file of their own.")
    return content
