"""One host's hook, for the user, a project or the whole machine: putting it in and taking it out."""

from __future__ import annotations

import json
import os
import shlex
from pathlib import Path

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.config import VERSION, HookError, managed_path, read_saved
from hookbus.adapters.hosts.edits import (
    CodexRequirement,
    FileEdit,
    HookEntries,
    Plugin,
    PluginList,
    this_program,
)
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.settings_file import write_file
from hookbus.errors import ConfigError

_RECORDS = ("added", "added_beside")  # the keys under which each edit's `added` is saved


class Installation:
    """It is edits to the host's files, and a saved file of hookbus's own with the gateway and the options.

    Nothing is written before `save` or `forget`.
    """

    def __init__(
        self, host: str, project: str | None = None, *, managed: bool = False, saved_path: str | None = None
    ) -> None:
        self.dialect = dialect = dialect_of(host)
        self.project, self.managed = project and os.path.realpath(project), managed
        self.saved_path = saved_path or (managed_path(host) if managed else dialect.saved_path(self.project))
        try:
            self.saved = read_saved(self.saved_path)
        except HookError:
            self.saved = {}  # installing again is the remedy for a damaged file
        usual = dialect.system_path(dialect.managed_file) if managed else dialect.settings_path(self.project)
        self.path: str = self.saved["file"] if saved_path else usual
        if self.project and os.path.realpath(self.path) == os.path.realpath(dialect.settings_path(None)):
            raise ConfigError(f"{self.path} holds the user's own settings. Leave out --project.")
        self.edits = self._read_files()

    @property
    def arguments(self) -> str:
        """What names it to `install` and `uninstall`."""
        scope = ["--managed"] if self.managed else ["--project", self.project] if self.project else []
        return shlex.join([self.dialect.name, *scope])

    def add(self, options: Json) -> None:
        """`options` are what `HookConfig` reads."""
        scope = {"host": self.dialect.name, "project": self.project, "managed": self.managed}
        self.saved = {"v": VERSION, **scope, "file": self.path, "program": this_program(), **options}
        for key, edit in zip(_RECORDS, self.edits, strict=False):
            edit.put(self.saved, self.saved_path)
            self.saved[key] = edit.added

    def remove(self) -> None:
        for edit in self.edits:
            edit.take_out()

    def difference(self) -> list[str]:
        return [line for edit in self.edits for line in edit.difference()]

    def files(self) -> dict[str, str]:
        """The whole text of each, by its path."""
        saved = json.dumps(self.saved, indent=2) + "\n"
        return {self.saved_path: saved} | {edit.file.path: edit.text for edit in self.edits}

    def save(self) -> None:
        # First, because a running host takes up the hook at once and the hook needs this file.
        path, private = Path(self.saved_path), not self.managed
        earlier = path.read_bytes() if path.is_file() else None
        write_file(path, self.files()[self.saved_path].encode(), private=private)
        try:
            for edit in reversed(self.edits):  # the hook itself last
                edit.save()
        except ConfigError:
            if earlier is None:
                path.unlink()
            else:
                write_file(path, earlier, private=private)
            raise

    def forget(self) -> None:
        for edit in self.edits:
            edit.save()
        for edit in self.edits:
            edit.remove_folders()
        try:
            Path(self.saved_path).unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(
                f"Cannot delete {self.saved_path}: {error.strerror}. Check its rights."
            ) from None

    def missing(self) -> list[str]:
        found = [(edit, edit.missing(self.saved, self.saved_path)) for edit in self._read_files()]
        remedy = f"Run `hookbus install {self.arguments}` again."
        return [f"In {edit.file.path}, {what}. {remedy}" for edit, what in found if what]

    def unreadable(self) -> list[str]:
        """Hosts skip a file that they cannot parse, most of them without a word."""
        quirks = " and ".join(self.edits[0].quirks())
        problem = f"{self.dialect.title} cannot read {self.path} because of {quirks}"
        return [f"{problem}, so no hook in it runs. Save it as plain JSON in UTF-8."] if quirks else []

    def _read_files(self) -> list[FileEdit]:
        dialect, is_same_file = self.dialect, self.saved.get("file") == self.path
        added, beside = (self.saved.get(key) if is_same_file else None for key in _RECORDS)
        if dialect.name == "opencode":
            plugin = Plugin(dialect, self.path, added)
            return [plugin, PluginList(dialect, beside)] if self.managed else [plugin]
        if dialect.name == "codex" and self.managed:
            return [HookEntries(dialect, self.path, added), CodexRequirement(dialect, beside)]
        return [HookEntries(dialect, self.path, added)]
