"""An estimate of `data.facts` from a transcript. The live hook looks at the agent's disk for them."""

from __future__ import annotations

import posixpath
import re
from functools import lru_cache
from typing import Any

from hookbus.chain.event import Event
from hookbus.handlers.shell.losses import FACTS_VERSION, targets_of
from hookbus.handlers.shell.places import Place, is_within, normal
from hookbus.handlers.shell.reader import is_powershell, read

_NAME = re.compile(r"[\w-][\w.-]*")
_MAKES_A_FOLDER = re.compile(r"\b(?:mkdir|mkdirSync|makedirs|clone|venv)\b([^;&|\n]*)")
_MOST_SESSIONS, _MOST_NAMES = 200, 20_000


class _Session:
    """Goes by the names of files and folders, since scripts make them too."""

    def __init__(self) -> None:
        self._mentioned: set[str] = set()
        self._made: set[str] = set()

    def read(self, text: str, *, is_call: bool) -> None:
        """`mkdir -p` says nothing of what was there, so only a name that is new to the session counts."""
        if len(self._mentioned) < _MOST_NAMES:
            for operands in _MAKES_A_FOLDER.findall(text) if is_call else ():
                self._made |= set(_NAME.findall(operands)) - self._mentioned
            self._mentioned.update(_NAME.findall(text))

    def note_move(self, paths: list[str]) -> None:
        if not all(map(self._has_made, paths[:-1])):  # older work is now in there
            self._made -= set(paths[-1].split("/"))

    def loses_nothing_by(self, act: str, path: str) -> bool:
        """A file that it has worked on is taken to have had no uncommitted changes at the start."""
        if act == "discard":
            name = posixpath.basename(path)
            return "." in name and name in self._mentioned
        return self._has_made(path)

    def _has_made(self, path: str) -> bool:
        return not self._made.isdisjoint(path.split("/"))


class PastFacts:
    def __init__(self) -> None:
        self._session = lru_cache(_MOST_SESSIONS)(lambda name: _Session())

    def add_to(self, event: Event) -> bool:
        """Give it the events in order. True if the event deletes or discards something of unknown origin."""
        session, data = self._session(event.session), event.data
        if event.name != "before_tool_call":
            session.read(_text_of([data.get("content"), data.get("result")]), is_call=False)
            return False
        place, facts, is_unknown = Place(data["cwd"], data["home"]), [], False
        for command in read(data.get("command", ""), is_powershell(data)).commands:
            if command.name == "mkdir":  # at once, as the same line may delete it
                session.read(f"mkdir {' '.join(command.sorted.operands)}", is_call=True)
            if command.name == "mv":
                session.note_move([_below(word, place) for word in command.sorted.operands])
            for target in targets_of(command):
                if session.loses_nothing_by(target.act, _below(target.whole, place)):
                    facts.append({"act": target.act, "path": target.key, "loses": "nothing"})
                else:
                    is_unknown = True
        session.read(_text_of(data["params"]), is_call=True)
        if facts:
            data["facts"] = {"version": FACTS_VERSION, "targets": facts}
        return is_unknown


def _below(path: str, place: Place) -> str:
    """The part of a path below the working folder. Of anything elsewhere, nothing is assumed."""
    whole = normal(place.absolute(path))
    return whole.removeprefix(place.cwd) if is_within(whole, place.cwd) else ""


def _text_of(value: Any) -> str:
    if isinstance(value, (dict, list)):
        return "\n".join(map(_text_of, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""
