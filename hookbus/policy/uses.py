"""Finds the code that a `use` or a HOOKS names: a built-in, one that a package adds, or users' own."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import entry_points
from keyword import iskeyword
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from hookbus.chain.handler import OnError
from hookbus.errors import ConfigError, describe, place_of
from hookbus.extras import MissingExtraError
from hookbus.handlers import BUILT_INS
from hookbus.policy.problems import nearest, suggest

ENTRY_POINTS = "hookbus.handlers"


class Use(NamedTuple):
    name: str
    target: Callable[..., Any]

    @property
    def is_built_in(self) -> bool:
        return ":" not in self.name

    @property
    def usual_on_error(self) -> OnError:
        """A built-in that can stop an event takes a `reason`, and blocks when it cannot decide."""
        can_stop = self.is_built_in and "reason" in inspect.signature(self.target).parameters
        return "block" if can_stop else "raise"

    def arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A built-in takes an option such as `except`, which Python keeps for itself, as `except_`."""
        return {name + "_" * (self.is_built_in and iskeyword(name)): value for name, value in options.items()}

    def may_need_redis(self, options: Mapping[str, Any]) -> bool:
        if self.name == "domains":
            return options.get("after") is not None
        is_unknown_class = isinstance(self.target, type) and self.name not in BUILT_INS
        return bool(getattr(self.target, "needs_redis", is_unknown_class))


def find_use(name: str, folder: Path) -> Use:
    if name in BUILT_INS:  # before entry points: installing a package must not change what `shell` means
        return Use(name, pkgutil.resolve_name(BUILT_INS[name]))
    target = import_named(name, folder)[0] if ":" in name else _from_a_package(name)
    if not callable(target):
        raise ConfigError(f"{name} is of type {type(target).__name__}. It must be a function or a class.")
    try:
        inspect.signature(target).bind_partial(None)
    except TypeError:
        first = "context" if isinstance(target, type) else "event"
        raise ConfigError(f"{name} must take the {first} as its first argument.") from None
    except ValueError:
        pass  # written in C, with no signature to check
    return Use(name, target)


def package_names() -> set[str]:
    return entry_points(group=ENTRY_POINTS).names


def _from_a_package(name: str) -> Any:
    added = entry_points(group=ENTRY_POINTS)
    offers = {point.value: point for point in added.select(name=name)}
    if not offers:
        fix = suggest(name, [*BUILT_INS, *sorted(added.names)])
        raise ConfigError(f"There is no built-in {name!r}. {fix} For your own code, write module:name.")
    if len(offers) > 1:
        raise ConfigError(f"Several packages add {name!r}. Write {' or '.join(sorted(offers))} instead.")
    [point] = offers.values()
    try:
        return point.load()
    except Exception as error:
        raise ConfigError(
            f"Loading {name!r} from {point.value} failed: {described_with_place(error)}"
        ) from error


def import_named(reference: str, folder: Path) -> tuple[Any, str | None]:
    """What `reference` names, and the file of its module. `folder` goes first on `sys.path`."""
    where, _, attributes = reference.rpartition(":")
    if not where or not attributes or (where.startswith(".") and not where.endswith(".py")):
        raise ConfigError(f"{reference!r} must have the form module:name, such as guards:check_order.")
    file = folder / where if where.endswith(".py") else None
    if file and not file.is_file():
        raise ConfigError(f"There is no file {os.path.normpath(file)}. Check the path.")
    _put_first(file.parent if file else folder)
    try:
        found: Any = _import_file(file) if file else _import_module(where, folder)
    except MissingExtraError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
            near = nearest(where, (path.stem for path in folder.glob("*.py")))
            fix = f"Did you mean {near!r}?" if near else f"Put it in {folder}, or install it."
            raise ConfigError(f"There is no module {where!r}. {fix}") from None
        raise ConfigError(f"Importing {where} failed: {described_with_place(error)}") from error
    origin = getattr(found, "__file__", None)
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            near = nearest(attribute, (name for name in dir(found) if not name.startswith("_")))
            fix = f"Did you mean {near!r}?" if near else "Check the name after the colon."
            raise ConfigError(f"{where} has no {attribute!r}. {fix}")
        found = getattr(found, attribute)
    return found, origin


def described_with_place(error: BaseException) -> str:
    """An error in users' code, with the line of theirs that led to it in place of a traceback."""
    return f"{describe(error)} ({place})" if (place := place_of(error)) else describe(error)


def _put_first(folder: Path) -> None:
    entry = os.path.abspath(folder)
    sys.path[:] = [entry, *(other for other in sys.path if other != entry)]
    importlib.invalidate_caches()  # a module may have arrived together with the policy that names it


def _import_module(name: str, folder: Path) -> ModuleType:
    top = name.partition(".")[0]
    beside = PathFinder.find_spec(top, [str(folder)])
    if beside and beside.origin and _is_taken(top, beside.origin):
        package = _private_name(folder)
        if package not in sys.modules:
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            sys.modules[package] = importlib.util.module_from_spec(spec)
        name = f"{package}.{name}"
    return importlib.import_module(name)


def _import_file(file: Path) -> ModuleType:
    name = _private_name(file) if "." in file.stem or _is_taken(file.stem, file) else file.stem
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, os.path.abspath(file))
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_taken(name: str, file: Path | str) -> bool:
    """Whether `import name` would give other code than this file's, such as another policy's `guards`."""
    if name not in sys.modules:
        return False
    loaded = getattr(sys.modules[name], "__file__", None)
    return loaded is None or os.path.realpath(loaded) != os.path.realpath(file)


def _private_name(path: Path) -> str:
    return "_hooks_" + hashlib.sha256(os.fsencode(os.path.abspath(path))).hexdigest()[:12]
