"""Imports users' code: `module:name` and `file.py:name`."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from hookbus.errors import ConfigError, describe
from hookbus.extras import MissingExtraError
from hookbus.policy.problems import nearest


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
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "hookbus" and package not in sys.stdlib_module_names:
            return f"{describe(error)} ({Path(frame.f_code.co_filename).name}, line {line})"
    return describe(error)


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
