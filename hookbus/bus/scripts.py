"""The Lua scripts, which live in files beside the code that runs them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from hashlib import sha1
from pathlib import Path

Argument = bytes | str | int | float
Command = tuple[Argument, ...]

_LIBRARIES = Path(__file__).with_name("lua")


class Script:
    """`lua/NAME.lua` beside a module, with `bus/lua/shared.lua` put in after its first line.

    `uses` names more files of `bus/lua` to put in, for functions that only some scripts need.
    """

    def __init__(self, module_file: str, name: str, uses: Sequence[str] = ()) -> None:
        self._libraries = [_LIBRARIES / f"{library}.lua" for library in ("shared", *uses)]
        self._path = Path(module_file).with_name("lua") / f"{name}.lua"

    @cached_property
    def source(self) -> str:
        flags, _, body = self._path.read_text("utf-8").partition("\n")
        return "".join([f"{flags}\n", *(each.read_text("utf-8") for each in self._libraries), body])

    @cached_property
    def digest(self) -> str:
        return sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class InlineScript(Script):
    """A script that is given as text, such as a handler's."""

    def __init__(self, source: str) -> None:
        self.source = source
