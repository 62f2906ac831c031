"""`hookbus test`: runs the examples that are kept with a policy."""

from __future__ import annotations

import sys

import click

from hookbus.cli.options import json_option, unused_bus_options
from hookbus.cli.output import BLOCKED, note, print_json, safe
from hookbus.errors import ConfigError
from hookbus.policy.offline import quietly
from hookbus.policy.sources import is_python


@click.command()
@click.argument("hooks", default="hooks.yaml")
@json_option
@unused_bus_options
def test(hooks: str, as_json: bool) -> None:
    """Run the examples under `tests` in a policy file or folder (hooks.yaml if left out).

    No live bus is used: hooks that keep state get a throwaway server, emptied for each example.

    \b
    Example:
      hookbus test hooks.yaml
    """
    if is_python(hooks):
        raise ConfigError("Only a policy file has examples. Test Python hooks with their own publish().")
    from hookbus.policy.examples import run_examples
    from hookbus.policy.policy import Policy

    with quietly():
        policy = Policy(hooks)
        outcomes = list(run_examples(policy))
    if not outcomes:
        raise ConfigError(
            f"{hooks} has no examples. Add some, as in "
            "tests: [{name: search is free, data: {tool: search}, expect: allowed}]"
        )
    for name, file, line, failure, _ in outcomes:
        if as_json:
            print_json({"name": name, "passed": not failure, "file": file, "line": line, "failure": failure})
        elif failure:
            click.echo(f"{click.style('FAIL', fg='red')}  {safe(name)}")
            click.echo(safe(f"      {file}:{line}: {failure}"))
        else:
            click.echo(f"{click.style('ok', fg='green')}    {safe(name)}")
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    say = note if as_json else click.echo
    say(f"{len(outcomes) - failed} passed, {failed} failed.")
    if failed:
        sys.exit(BLOCKED)
    run = {name for outcome in outcomes for name in outcome.hooks_run}
    if untried := [hook.keys["name"] for hook in policy.hooks if hook.keys["name"] not in run]:
        say(safe(f"No example runs: {', '.join(untried)}."))
