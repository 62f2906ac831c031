"""The public surface of today's code. `python -m tests.compatibility.surface` adds it to surface.txt."""

import re
import sys
from dataclasses import fields
from pkgutil import resolve_name
from typing import get_args

import click
from pydantic import BaseModel

from hookbus import __version__
from hookbus.access.roles import ROLES_FOR
from hookbus.bus.bus import Bus
from hookbus.bus.limits import Limits
from hookbus.chain.result import ReviewState, Status, StepOutcome
from hookbus.cli.main import hookbus
from hookbus.embedded.server import throwaway_server
from hookbus.gateway.app import ROUTES
from hookbus.gateway.console import routes as console
from hookbus.handlers import BUILT_INS
from hookbus.handlers.shell.presets import PRESETS
from hookbus.masking.kinds import PERSONAL, SECRETS
from hookbus.monitoring.prometheus import _Collector
from hookbus.monitoring.status import read_status
from hookbus.policy import format as policy_format
from hookbus.policy.shapes import Shape
from tests.compatibility.promises import REQUIRED, SNAPSHOT, breaks, line, parse, promised
from tests.compatibility.python_surface import python_lines
from tests.support.docs import ROOT

HEADING = "# What users may rely on. Add to it with: python -m tests.compatibility.surface"
# Alerts, commands and bookmarks lead to these. The console's other paths are its own.
LINKED_PAGES = (
    "/console",
    "/console/sign-in",
    "/console/reviews",
    "/console/reviews/{review_id}",
    "/console/dead-letters",
)


def surface_lines(bus):
    sections = {
        "Python": python_lines(),
        "Values": _values(),
        "Commands": command_lines("hookbus", hookbus),
        "Variables": _variables(),
        "Routes": _routes(),
        "Policy files": _policy_keys(),
        "Built-ins": _built_ins(),
        "Limits": _limits(),
        "Metrics": _metrics(bus),
    }
    return [HEADING, *(each for title, lines in sections.items() for each in ("", f"# {title}", *lines))]


def command_lines(name, command):
    yield name
    operands = [each for each in command.params if isinstance(each, click.Argument)]
    for position, operand in enumerate(operands, 1):
        yield line(f"{name} > operand {position}", operand.nargs == -1 and "repeats", *_traits(operand))
    for option in (each for each in command.params if each not in operands):
        for flag in (*option.opts, *option.secondary_opts):
            kind = "switch" if option.is_flag else "takes a value"
            yield line(f"{name} > {flag}", kind, option.multiple and "repeats", *_traits(option))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from command_lines(f"{name} {each}", command.get_command(context, each))


def _traits(parameter):
    yield parameter.required and REQUIRED
    yield parameter.envvar and f"variable {parameter.envvar}"
    yield type(parameter.default) in (str, int, float) and f"default {parameter.default}"
    yield from _choices(getattr(parameter.type, "choices", ()))


def _choices(values):
    return [f"may be {value}" for value in values]


def _values():
    for name, literal in (("status", Status), ("review", ReviewState), ("outcome", StepOutcome)):
        yield line(name, *_choices(get_args(literal)))
    yield line("kind of secret", *_choices(SECRETS))
    yield line("kind of personal data", *_choices(PERSONAL))
    yield line("shell preset", *_choices(PRESETS))


def _variables():
    """Those that the code names itself. An option's variable is a trait of that option."""
    files = (
        file
        for folder in ("hookbus", "handlers", "producer", "worker")
        for file in (ROOT / folder).rglob("*.py")
    )
    names = {name for file in files for name in re.findall(r'"(HOOKBUS_[A-Z_]+)"', file.read_text("utf-8"))}
    return sorted(names)


def _routes():
    for route in ROUTES:
        if route in console.routes:
            if route.method == "GET" and route.path in LINKED_PAGES:
                yield f"page {route.path}"
            continue
        name = f"{route.method} {route.path}"
        takes = set(ROLES_FOR.get(route.need, ()))  # a route that takes more roles breaks nobody
        needs = [need for need, roles in ROLES_FOR.items() if takes.issuperset(roles)] or [route.need]
        yield line(name, *(f"for {need}" for need in needs))
        for part in ("query", "body", "answer"):
            yield from _model_fields(f"{name} > {part} ", getattr(route, part), is_input=part != "answer")


def _model_fields(prefix, annotation, is_input):
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        for inner in get_args(annotation):
            yield from _model_fields(prefix, inner, is_input)
        return
    for key, field in annotation.model_fields.items():
        name = prefix + (field.alias or key)
        default = type(field.default) in (str, int, float, bool) and f"default {field.default}"
        yield line(name, is_input and (REQUIRED if field.is_required() else default))
        yield from _model_fields(f"{name} > ", field.annotation, is_input)


def _policy_keys():
    for shape in (each for each in vars(policy_format).values() if isinstance(each, Shape)):
        yield (owner := f"policy: {shape.what.lower()}")
        for name, key in shape.keys.items():
            yield line(
                f"{owner} > {name}", key.required and REQUIRED, *_choices(key.schema().get("enum", ()))
            )


def _built_ins():
    """Their options stand under Python, as the arguments of these classes."""
    for use, place in BUILT_INS.items():
        yield line(f"use: {use}", f"is hookbus.handlers.{resolve_name(place).__name__}")


def _limits():
    for each in fields(Limits):
        yield line(f"limit {each.name}", f"in {each.metadata['unit']}", f"default {each.default}")


def _metrics(bus):
    for family in _Collector(read_status(bus)).collect():
        yield line(f"metric {family.name}", family.type, *(f"label {name}" for name in family._labelnames))


def refresh():
    with throwaway_server() as url, Bus(url) as bus:
        lines = surface_lines(bus)
    if found := breaks(promised(), parse(lines)):
        sys.exit("\n".join([*found, "These break users."]))
    before = promised()
    added = [each for each in lines for name, traits in parse([each]).items() if before.get(name) != traits]
    heading, text = f"\n# Added in {__version__}\n", SNAPSHOT.read_text("utf-8")
    if added:
        SNAPSHOT.write_text(text + heading * (heading not in text) + "\n".join(added) + "\n", "utf-8")


if __name__ == "__main__":
    refresh()
