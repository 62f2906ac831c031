"""The lines for what Python programs may use: the public modules' exports, their members and arguments."""

import inspect
import re
from importlib import import_module

from tests.compatibility.promises import REQUIRED, line

PUBLIC_MODULES = (
    "hookbus",
    "hookbus.handlers",
    "hookbus.adapters",
    "hookbus.adapters.fastmcp",
    "hookbus.adapters.langchain",
    "hookbus.adapters.openai_agents",
    "hookbus.adapters.pydantic_ai",
    "hookbus.testing",
)
_PROTOCOLS = {"__call__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__aiter__"}


def python_lines():
    described = {}
    for module in map(import_module, PUBLIC_MODULES):
        for export in module.__all__:
            name, value = f"{module.__name__}.{export}", getattr(module, export)
            first_name = described.setdefault(id(value), name)
            yield from describe(name, value) if first_name == name else [line(name, f"same as {first_name}")]


def describe(name, value):
    if inspect.isclass(value):
        yield from _class(name, value)
    elif callable(value):
        yield from _function(name, value)
    else:
        yield name


def _arguments(owner, function):
    parameters = [
        each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")
    ]
    for position, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{owner} > {'*' if each.kind is each.VAR_POSITIONAL else '**'}"
            continue
        yield line(
            f"{owner} > {each.name}",
            each.kind is not each.KEYWORD_ONLY and f"position {position}",
            each.kind is not each.POSITIONAL_ONLY and "keyword",
            REQUIRED if each.default is each.empty else f"default {each.default!r}",
        )


def _function(name, function):
    yield line(f"{name}()", "async" if inspect.iscoroutinefunction(function) else "plain")
    yield from _arguments(f"{name}()", function)


def _class(name, cls):
    own_classes = [each for each in cls.__mro__ if each.__module__.startswith("hookbus")]
    exported = import_module("hookbus").__all__
    ancestors = (each for each in cls.__mro__[1:] if each not in (Exception, BaseException, object))
    bases = (each for each in ancestors if each.__name__ in exported or each.__module__ == "builtins")
    yield line(f"{name}()", "class", *(f"is a {base.__name__}" for base in bases))
    if any("__init__" in vars(each) or "__new__" in vars(each) for each in own_classes):
        yield from _arguments(f"{name}()", cls)
    for member in sorted({member for each in own_classes for member in _members(each)}):
        if member in _PROTOCOLS or not member.startswith("_"):
            value = getattr(cls, member, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            yield from _function(f"{name}.{member}", value) if is_method else [f"{name}.{member}"]
    for member in sorted(getattr(cls, "__abstractmethods__", ())):
        yield line(f"{name}() > own {member}()", REQUIRED)


def _members(cls):
    """Also the attributes that only an instance has."""
    assigned = re.findall(r"self\.(\w+)(?=(?:, self\.\w+)*(?:: [^=\n]+)? = )", inspect.getsource(cls))
    return [*vars(cls), *inspect.get_annotations(cls), *assigned]
