"""The changes to files that make up an installation. Each can be made, found missing, and undone exactly."""

from __future__ import annotations

import difflib
import json
import math
import os
import re
import shlex
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import hookbus
from hookbus.adapters.hosts.dialect import START, STOP, Dialect
from hookbus.adapters.hosts.jsonc import Route
from hookbus.adapters.hosts.quick_json import Json, value_at
from hookbus.adapters.hosts.settings_file import SettingsFile, TextFile
from hookbus.adapters.hosts.verdicts import longest_run
from hookbus.errors import ConfigError

_SLOW_START = 10  # seconds, for Python on a busy machine
_LONGEST_AT_STOP = 3  # Codex allows no more


class FileEdit:
    """hookbus's part of one file. Nothing is written before `save`.

    `added` lists what had to be made to hold that part, so that exactly that goes when the part does. It is
    None when there is no record of it.
    """

    def __init__(self, dialect: Dialect, file: TextFile, added: list[str] | None) -> None:
        self.dialect, self.file, self.added, self.text = dialect, file, added, file.original

    def put(self, saved: Json, saved_path: str) -> None:
        self._note()
        if not self.file.exists:
            self._note("file", *(str(each) for each in self.file.target.parents if not each.exists()))

    def take_out(self) -> None:
        raise NotImplementedError

    def missing(self, saved: Json, saved_path: str) -> str | None:
        """What `put` would have to mend."""
        self.put(saved, saved_path)
        return "hookbus's part is missing or altered" if self.difference() else None

    def quirks(self) -> list[str]:
        """Why the host cannot read the file."""
        return []

    def difference(self) -> list[str]:
        old, new, path = self.file.original.splitlines(), self.text.splitlines(), self.file.path
        return list(difflib.unified_diff(old, new, path, path, n=0, lineterm=""))

    def save(self) -> None:
        self.file.save(self.text)
        if "file" in (self.added or ()) and not self.text:
            self.file.target.unlink(missing_ok=True)

    def remove_folders(self) -> None:
        with suppress(OSError):  # a folder that has gained other files stays
            for folder in filter(os.path.isabs, self.added or ()):
                os.rmdir(folder)

    def _note(self, *added: str) -> None:
        self.added = list(dict.fromkeys([*(self.added or ()), *added]))


class JsonEdit(FileEdit):
    file: SettingsFile

    def __init__(self, dialect: Dialect, path: str, added: list[str] | None) -> None:
        super().__init__(dialect, file := SettingsFile(path), added)
        self.document = file.document

    def put(self, saved: Json, saved_path: str) -> None:
        super().put(saved, saved_path)
        if self.file.blank:
            self._note("object")

    def _require(self, key: str, value: Any) -> None:
        """Add a dotted key, unless the file's owner has given it a value."""
        route, holder = key.split("."), self.document.value
        for depth, name in enumerate(route, start=1):
            if not isinstance(holder, dict):
                return
            if name not in holder:
                self.document.add(route[: depth - 1], name, value if depth == len(route) else {})
                self._note(".".join(route[:depth]))
            holder = holder.get(name, {})

    def _drop(self, key: str, value: Any) -> None:
        """The reverse of `_require`."""
        route = key.split(".")
        while (
            route and ".".join(route) in (self.added or ()) and value_at(self.document.value, *route) == value
        ):
            self.document.remove(route)
            route, value = route[:-1], {}

    def _finish_taking_out(self) -> None:
        self.text = self.document.text
        if "object" in (self.added or ()) and not self.document.value:
            self.text = self.text.removesuffix("{}" + self.document.newline)


class HookEntries(JsonEdit):
    """An entry for each event, and the settings that those need."""

    def put(self, saved: Json, saved_path: str) -> None:
        super().put(saved, saved_path)
        managed = self.dialect.managed_settings if saved.get("managed") else {}
        for key, value in {**self.dialect.required_settings, **managed, "hooks": {}}.items():
            self._require(key, value)
        for event in self.dialect.moments:
            self._put_entry(event, _entry_for(self.dialect, event, saved, saved_path))
        self.text = self.document.text

    def take_out(self) -> None:
        document = self.document
        events = [event for event in document.value.get("hooks", {}) if self._places(event)]
        if not events:
            return
        if self.added is None:  # whatever is left empty goes
            self.added = ["hooks", *events]
        for event in events:
            self._remove(event, self._places(event))
            if event in self.added and not document.value["hooks"][event]:
                document.remove(["hooks", event])
        required = {} if document.value["hooks"] else self.dialect.required_settings
        for key, value in {"hooks": {}, **self.dialect.managed_settings, **required}.items():
            self._drop(key, value)
        self._finish_taking_out()

    def missing(self, saved: Json, saved_path: str) -> str | None:
        hooks = self.document.value.get("hooks", {})
        events = [
            event
            for event in self.dialect.moments
            if not isinstance(hooks.get(event), list)
            or _entry_for(self.dialect, event, saved, saved_path) not in hooks[event]
        ]
        if events:
            return f"the hook is missing or altered for {', '.join(events)}"
        return super().missing(saved, saved_path)

    def quirks(self) -> list[str]:
        return [quirk for quirk in self.file.quirks if quirk not in self.dialect.forgives]

    def _put_entry(self, event: str, entry: Json) -> None:
        document = self.document
        if event not in document.value["hooks"]:
            document.add(["hooks"], event, [])
            self._note(event)
        if not isinstance(document.value["hooks"][event], list):
            raise ConfigError(f"In {self.file.path}, hooks.{event} must be a list. Mend it and try again.")
        places = self._places(event)
        if len(places) != 1 or len(places[0]) != 1:
            self._remove(event, places)
            document.add(["hooks", event], None, entry)
        elif document.value["hooks"][event][places[0][0]] != entry:
            document.replace(["hooks", event, *places[0]], entry)  # Codex trusts each hook by its place

    def _places(self, event: str) -> list[tuple[int, ...]]:
        return find_ours(self.dialect, self.document.value["hooks"][event])

    def _remove(self, event: str, places: list[tuple[int, ...]]) -> None:
        for entry, *handler in reversed(places):
            route: Route = ["hooks", event, entry]
            self.document.remove([*route, "hooks", *handler] if handler else route)


class Plugin(FileEdit):
    """OpenCode's plugin: a whole file of hookbus's own."""

    def __init__(self, dialect: Dialect, path: str, added: list[str] | None) -> None:
        super().__init__(dialect, TextFile(path), added)
        self._template = (Path(__file__).parent / "templates/opencode.js").read_text()
        if self.text and not self.text.startswith("// Written by `hookbus install"):
            raise ConfigError(f"{path} is not hookbus's. Rename it and try again.")

    def put(self, saved: Json, saved_path: str) -> None:
        super().put(saved, saved_path)
        command = [*saved["program"], "hook", self.dialect.name, "--settings", saved_path]
        hook = {"command": command, "seconds": host_timeout(saved), "failOpen": saved["fail_open"]}
        self.text = self._template.replace("__HOOK__", json.dumps(hook, indent=2))

    def take_out(self) -> None:
        self._note("file")
        self.text = ""


class PluginList(JsonEdit):
    """OpenCode loads a system-wide plugin only if the system's settings list it."""

    def __init__(self, dialect: Dialect, added: list[str] | None) -> None:
        super().__init__(dialect, dialect.system_path("opencode.json"), added)
        self._url = Path(dialect.system_path(dialect.managed_file)).as_uri()

    def put(self, saved: Json, saved_path: str) -> None:
        super().put(saved, saved_path)
        self._require("plugin", [])
        if not isinstance(listed := self.document.value["plugin"], list):
            raise ConfigError(f'In {self.file.path}, "plugin" must be a list. Mend it and try again.')
        if self._url not in listed:
            self.document.add(["plugin"], None, self._url)
        self.text = self.document.text

    def take_out(self) -> None:
        if isinstance(listed := self.document.value.get("plugin"), list) and self._url in listed:
            self.document.remove(["plugin", listed.index(self._url)])
            self._drop("plugin", [])
            self._finish_taking_out()


class CodexRequirement(FileEdit):
    """Users and projects can turn Codex's hooks off as a feature, unless its requirements fix it."""

    _MARK = " # for hookbus"

    def __init__(self, dialect: Dialect, added: list[str] | None) -> None:
        super().__init__(dialect, TextFile(dialect.system_path("requirements.toml")), added)

    def put(self, saved: Json, saved_path: str) -> None:
        super().put(saved, saved_path)
        if value_at(self._parse(), "features", "hooks") is not None:
            return
        newline = "\r\n" if "\r\n" in self.text else "\n"
        if heading := re.search(r"^[ \t]*\[[ \t]*features[ \t]*\].*\n", self.text, re.MULTILINE):
            at, line = heading.end(), "hooks = true"
        else:
            at, line = 0, "features.hooks = true"  # first, where it belongs to no other table
        self.text = self.text[:at] + line + self._MARK + newline + self.text[at:]
        self._parse()

    def take_out(self) -> None:
        self.text = re.sub(rf"^.*{self._MARK}\r?\n", "", self.text, flags=re.MULTILINE)

    def _parse(self) -> Json:
        try:
            return tomllib.loads(self.text)
        except tomllib.TOMLDecodeError as error:
            remedy = "Mend it, with `hooks = true` under [features], and try again."
            raise ConfigError(f"Cannot add to {self.file.path} ({error}). {remedy}") from None


# hookbus's own entries: what they say, and how to tell them from anyone else's


def this_program() -> list[str]:
    """Python, isolated from a project's variables and files and without `site`, which is slow to start."""
    return [sys.executable, "-I", "-S", str(Path(hookbus.__file__).with_name("__main__.py"))]


def host_timeout(saved: Json) -> int:
    """The seconds that a host must allow, so that the hook always answers first."""
    seconds = longest_run(saved["timeout"], saved["review_wait"], bool(saved.get("fallback")))
    return math.ceil(seconds) + _SLOW_START


def _entry_for(dialect: Dialect, event: str, saved: Json, saved_path: str) -> Json:
    moment = dialect.moments[event]
    lenient = saved["fail_open"] or moment in (START, STOP)
    seconds = _LONGEST_AT_STOP if moment == STOP else host_timeout(saved)
    command = command_line(dialect, saved, ["--event", event, "--settings", saved_path], lenient)
    handler = dialect.handler(command, seconds, lenient=lenient, managed=bool(saved.get("managed")))
    return {"hooks": [handler]} if dialect.groups_handlers else handler


def command_line(dialect: Dialect, saved: Json, options: list[str], lenient: bool) -> str:
    """If hookbus cannot even start, the shell denies in its place: status 2, with text, stops every host."""
    words = [*saved["program"], "hook", dialect.name, *options]
    scope = " --managed" if saved.get("managed") else ""
    failed = f"hookbus could not run. Run hookbus install {dialect.name}{scope} again."
    if os.name == "nt" and dialect.name in ("gemini", "qwen", "copilot"):  # they use PowerShell there
        call = "& " + " ".join("'" + word.replace("'", "''") + "'" for word in words)
        denial = f"if (-not $?) {{ [Console]::Error.WriteLine('{failed}'); exit 2 }}"
        return f"{call}; {'exit 0' if lenient else denial}"
    if os.name == "nt":  # the others are told to deny when a hook fails
        return " ".join(f'"{word}"' if " " in word else word for word in words).replace("\\", "/")
    denial = f"{{ echo '{failed}' >&2; exit 2; }}"
    return f"{shlex.join(words)} || {'true' if lenient else denial}"


def _command_of(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    return str(entry.get("command") or entry.get("bash") or entry.get("powershell") or "")


def find_ours(dialect: Dialect, entries: Any) -> list[tuple[int, ...]]:
    """Where they are in one event's list: an entry's place, then a handler's if it shares the entry."""
    ours = re.compile(
        rf"""(^|[\s/\\'"])hookbus(\.exe|[/\\]__main__\.py)?['"]? '?hook'? '?{dialect.name}'?(\s|$)"""
    )
    found: list[tuple[int, ...]] = []
    for place, entry in enumerate(entries if isinstance(entries, list) else ()):
        grouped = isinstance(entry, dict) and isinstance(entry.get("hooks"), list)
        handlers = entry["hooks"] if grouped else [entry]
        inner = [(place, n) for n, handler in enumerate(handlers) if ours.search(_command_of(handler))]
        found += [(place,)] if inner and len(inner) == len(handlers) else inner
    return found
