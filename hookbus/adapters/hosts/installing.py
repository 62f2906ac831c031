"""Puts the hook into a host's settings, and takes it out again."""

from __future__ import annotations

import difflib
import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.entries import entry_for, find_ours, this_program
from hookbus.adapters.hosts.link import VERSION, HookError, read_saved
from hookbus.adapters.hosts.settings_file import SettingsFile, write_file
from hookbus.errors import ConfigError

if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Json
    from hookbus.adapters.hosts.jsonc import Route


class Installation:
    """One host's hook, for the user or for one project. Nothing is written before `save` or `forget`.

    The saved file lists under `added` what had to be made to hold the entries, so that exactly that goes
    when they do.
    """

    def __init__(self, host: str, project: str | None = None, *, saved_path: str | None = None) -> None:
        self.dialect, self.project = dialect_of(host), project and os.path.realpath(project)
        self.saved_path = saved_path or self.dialect.saved_path(self.project)
        try:
            self.saved = read_saved(self.saved_path)
        except HookError:
            self.saved = {}  # installing again is the remedy for a damaged file
        self.file = SettingsFile(
            self.saved["file"] if saved_path else self.dialect.settings_path(self.project)
        )
        if self.project and self.file.target == Path(os.path.realpath(self.dialect.settings_path(None))):
            raise ConfigError(f"{self.file.path} holds the user's own settings. Leave out --project.")
        self.text = self.file.original

    @property
    def arguments(self) -> str:
        """What names it to `install` and `uninstall`."""
        return shlex.join([self.dialect.name, *(["--project", self.project] if self.project else [])])

    def add(self, terms: Json) -> None:
        """`terms` are what `Link` reads."""
        added = self.saved.get("added", []) if self.saved.get("file") == self.file.path else []
        where = {"host": self.dialect.name, "project": self.project, "file": self.file.path}
        self.saved = {"v": VERSION, **where, "program": this_program(), **terms, "added": added}
        if not self.file.exists:
            self._note("file", *(str(each) for each in self.file.target.parents if not each.exists()))
        if self.file.blank:
            self._note("object")
        required: Json = dict(self.dialect.required_settings, hooks={})
        for key, value in required.items():
            if key not in self.file.document.value:
                self.file.document.add([], key, value)
                self._note(key)
        for event in self.dialect.moments:
            self._put(event, entry_for(self.dialect, event, self.saved, self.saved_path))
        self.text = self.file.document.text

    def remove(self) -> None:
        document = self.file.document
        events = [event for event in document.value.get("hooks", {}) if self._places(event)]
        if not events:
            return
        # With no record of what was added, whatever is left empty goes.
        added = self.saved.get("added", ["hooks", *events])
        for event in events:
            self._take_out(event, self._places(event))
            if event in added and not document.value["hooks"][event]:
                document.remove(["hooks", event])
        if not document.value["hooks"]:
            for key in ("hooks", *dict(self.dialect.required_settings)):
                if key in added and key in document.value:
                    document.remove([key])
        self.text = document.text
        if "object" in added and not document.value:
            self.text = self.text.removesuffix("{}" + document.newline)

    def difference(self) -> list[str]:
        old, new, path = self.file.original.splitlines(), self.text.splitlines(), self.file.path
        return list(difflib.unified_diff(old, new, path, path, n=0, lineterm=""))

    def save(self) -> None:
        # First, because a running host takes up the hook at once and the hook needs this file.
        earlier = Path(self.saved_path).read_bytes() if os.path.isfile(self.saved_path) else None
        write_file(Path(self.saved_path), json.dumps(self.saved, indent=2).encode(), private=True)
        try:
            self.file.save(self.text)
        except ConfigError:
            if earlier is None:
                os.unlink(self.saved_path)
            else:
                write_file(Path(self.saved_path), earlier, private=True)
            raise

    def forget(self) -> None:
        added = self.saved.get("added", [])
        self.file.save(self.text)
        with suppress(OSError):  # a folder that has gained other files stays
            if "file" in added and not self.text:
                self.file.target.unlink()
                for folder in filter(os.path.isabs, added):
                    os.rmdir(folder)
        Path(self.saved_path).unlink(missing_ok=True)

    def unreadable(self) -> list[str]:
        """Hosts skip a file that they cannot parse, most of them without a word."""
        quirks = " and ".join(quirk for quirk in self.file.quirks if quirk not in self.dialect.forgives)
        problem = f"{self.dialect.title} cannot read {self.file.path} because of {quirks}"
        return [f"{problem}, so no hook in it runs. Save it as plain JSON in UTF-8."] if quirks else []

    def obstacles(self) -> list[str]:
        settings = self.file.document.value
        return self.unreadable() + self.dialect.obstacles(settings, self.file.path, self.project)

    def _put(self, event: str, entry: Json) -> None:
        document = self.file.document
        if event not in document.value["hooks"]:
            document.add(["hooks"], event, [])
            self._note(event)
        if not isinstance(document.value["hooks"][event], list):
            raise ConfigError(f"In {self.file.path}, hooks.{event} must be a list. Mend it and try again.")
        places = self._places(event)
        if len(places) != 1 or len(places[0]) != 1:
            self._take_out(event, places)
            document.add(["hooks", event], None, entry)
        elif document.value["hooks"][event][places[0][0]] != entry:
            document.replace(["hooks", event, *places[0]], entry)  # Codex trusts each hook by its place

    def _places(self, event: str) -> list[tuple[int, ...]]:
        return find_ours(self.dialect, self.file.document.value["hooks"][event])

    def _take_out(self, event: str, places: list[tuple[int, ...]]) -> None:
        for entry, *handler in reversed(places):
            route: Route = ["hooks", event, entry]
            self.file.document.remove([*route, "hooks", *handler] if handler else route)

    def _note(self, *added: str) -> None:
        self.saved["added"] = list(dict.fromkeys([*self.saved["added"], *added]))
