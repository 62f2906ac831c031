"""One reading of a policy file: checked, and ready to be built for a bus."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from hookbus.chain.handler import Handler
from hookbus.chain.manager import HookManager
from hookbus.errors import ConfigError, HookbusError
from hookbus.extras import MissingExtraError
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.handlers.toolkit.fields import Field
from hookbus.masking.patterns import OwnPattern
from hookbus.policy.builder import Builder
from hookbus.policy.document import read_yaml
from hookbus.policy.examples import check_example
from hookbus.policy.format import POLICY, RECORDS, VERSION
from hookbus.policy.hooks import Hook, check_hook, place_of, reporting
from hookbus.policy.imports import described_with_place
from hookbus.policy.problems import Report
from hookbus.text.files import decode_text

MAX_BYTES = 4 << 20


class Policy:
    """Reading goes on past a mistake, and notes it in `report`. `build` then refuses with all of them.

    `files` has the content of all that the policy is made of: itself, and word lists that it names.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()  # links stay: a ConfigMap's lead elsewhere each time
        self.report = Report(os.fspath(path))
        content = _read(self.path)
        self.files: dict[Path, bytes | None] = {self.path: content}
        written = self._top_level(read_yaml(content, self.report))
        self.shadow = written.get("shadow", False)
        records = RECORDS.check(written.get("records", {}), ("records",), self.report)
        self.keep = self._kept_fields(records.get("keep", []))
        self.hooks = self._hooks(written.get("hooks", []))
        self.patterns = self._masked_patterns(records.get("patterns", []))
        self.examples = [
            check_example(example, ("tests", index), self.report)
            for index, example in enumerate(written.get("tests", []))
        ]
        self._file_digests = [self._digest_of_file(hook) for hook in self.hooks]
        # Of the meaning, so that comments, examples and line ends play no part.
        self.digest = digest_of(
            [self.shadow, self.keep, self.patterns, [h.keys for h in self.hooks], self._file_digests]
        )

    @property
    def may_need_redis(self) -> bool:
        return any(hook.use and hook.use.may_need_redis(hook.options) for hook in self.hooks)

    def build(self, builder: Builder) -> HookManager:
        """The hooks, or `PolicyError`. The builder owns the handlers, and closes them."""
        handlers = [
            self._handler(*each, builder) for each in zip(self.hooks, self._file_digests, strict=True)
        ]
        self.report.raise_errors()
        manager = HookManager(policy=self.digest, keep=self.keep, patterns=self.patterns)
        for handler in handlers:
            assert handler is not None  # or a mistake would have been reported
            manager.register(handler)
        return manager

    def _top_level(self, document: Any) -> dict[str, Any]:
        version = document.get("version") if isinstance(document, dict) else None
        if document is None:
            self.report.error(1, "The file is empty. `hookbus init` writes a policy to start from.")
        elif type(version) is int and version > VERSION:
            message = (
                f"This hookbus reads `version: {VERSION}`, not {version}. Upgrade it, or mend the number."
            )
            self.report.error(("version",), message)
        else:
            return POLICY.check(document, (), self.report)
        return {}

    def _kept_fields(self, fields: list[str]) -> tuple[str, ...]:
        for index, path in enumerate(fields):
            with reporting(self.report, ("records", "keep", index)):
                Field(path)
        return tuple(fields)

    def _masked_patterns(self, written: list[str]) -> tuple[str, ...]:
        """With those of `redact` hooks, since `audit` and `webhook` have to know them when they are built."""
        patterns = list(written)
        for index, pattern in enumerate(written):
            try:
                OwnPattern(pattern)
            except ValueError as error:
                self.report.error(("records", "patterns", index), str(error))
        for hook in self.hooks:
            if hook.use and hook.use.name == "redact":
                own = hook.options.get("patterns", ())
                patterns += [own] if isinstance(own, str) else own
        return tuple(dict.fromkeys(patterns))

    def _hooks(self, written: list[Any]) -> list[Hook]:
        folder = self.path.parent
        hooks = [
            check_hook(each, ("hooks", index), self.report, folder) for index, each in enumerate(written)
        ]
        first_with_name: dict[str, Hook] = {}
        for hook in hooks:
            name = hook.keys.get("name")
            if name and (first := first_with_name.setdefault(name, hook)) is not hook:
                line = self.report.line_of((*first.place, "name"))
                message = f"The name {name!r} is given twice, first on line {line}. Give each hook its own."
                self.report.error((*hook.place, "name"), message)
        return hooks

    def _digest_of_file(self, hook: Hook) -> str | None:
        if not hook.use or not (file := hook.use.file_in(hook.options, self.path.parent)):
            return None
        self.files[file] = None
        try:
            self.files[file] = content = file.read_bytes()
            return digest_of(decode_text(content, file))
        except (OSError, ValueError):
            return None  # the built-in says what is wrong with it

    def _handler(self, hook: Hook, file_digest: str | None, builder: Builder) -> Handler | None:
        if hook.use is None:
            return None
        keys = {"name": "unnamed"} | hook.keys | ({"mode": "shadow"} if self.shadow else {})
        matcher = compile_matcher(**hook.conditions)
        try:
            return builder.handler(
                keys,
                hook.use,
                matcher,
                folder=self.path.parent,
                keep=self.keep,
                patterns=self.patterns,
                file_digest=file_digest,
            )
        except MissingExtraError:
            raise
        except ConfigError as error:
            self.report.error(place_of(hook, str(error)), str(error))
        except (Exception, SystemExit) as error:
            if isinstance(error, HookbusError) and hook.use.is_built_in:
                raise  # the bus is out of reach, which is no fault of the policy
            hook.crashed = True
            message = f"Building {hook.use.name} failed: {described_with_place(error)}"
            self.report.error((*hook.place, "use"), message)
        return None


def _read(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise ConfigError(
            f"There is no file {path}. Check the path; `hookbus init` writes a starter."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path and its rights.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES >> 20} MiB. Move word lists to a file of their own.")
    return content


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
