"""`hookbus check`: all of a policy's mistakes at once."""

from __future__ import annotations

import sys

import click

from hookbus.cli.options import json_option, unused_bus_options
from hookbus.cli.output import BLOCKED, note, print_json, safe
from hookbus.errors import ConfigError
from hookbus.extras import MissingExtraError
from hookbus.policy.offline import quietly
from hookbus.policy.problems import PolicyError, Problem
from hookbus.policy.sources import import_hooks, is_python
from hookbus.text.amounts import counted


@click.command()
@click.argument("hooks", default="hooks.yaml")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of policy files, for an editor.")
@json_option
@unused_bus_options
def check(hooks: str, strict: bool, schema: bool, as_json: bool) -> None:
    """Report every mistake in HOOKS, and hooks that can never run. It needs no bus.

    HOOKS is a policy file or folder (hooks.yaml if left out), module:attribute or file.py:attribute.

    \b
    Example:
      hookbus check hooks.yaml --strict
    """
    if schema:
        from hookbus.policy.schema import schema_text

        click.echo(schema_text().encode(), nl=False)
        return
    with quietly():
        problems, summary = _check_python(hooks) if is_python(hooks) else _check_policy(hooks)
    for problem in problems:
        print_json(problem._asdict()) if as_json else click.echo(safe(problem))
    errors = sum(problem.severity == "error" for problem in problems)
    counts = [counted(errors, "error")] if errors else [f"valid, {summary}"]
    counts += [counted(len(problems) - errors, "warning")] if len(problems) > errors else []
    (note if as_json else click.echo)(safe(f"{hooks}: {', '.join(counts)}."))
    if errors or (strict and problems):
        sys.exit(BLOCKED)


def _check_policy(path: str) -> tuple[list[Problem], str]:
    from hookbus.policy.checking import problems_of
    from hookbus.policy.policy import Policy

    try:
        policy = Policy(path)
    except PolicyError as refusal:
        return refusal.problems, ""
    files = f" in {len(policy.files)} files" if len(policy.files) > 1 else ""
    return problems_of(policy), f"{counted(len(policy.hooks), 'hook')}{files}, digest {policy.digest}"


def _check_python(hooks: str) -> tuple[list[Problem], str]:
    try:
        manager = import_hooks(hooks)
    except MissingExtraError:
        raise
    except ConfigError as error:
        return [Problem(hooks, None, "error", str(error))], ""
    empty = Problem(hooks, None, "warning", "There are no handlers, so every event is allowed.")
    with manager:
        count = manager.handler_count
        return [] if count else [empty], f"{counted(count, 'handler')}, digest {manager.policy}"
