"""`hookbus demo`: the main job in one run."""

from __future__ import annotations

import sys
from contextlib import closing

import click
from click.core import ParameterSource

from hookbus.cli.options import json_option, unused_bus_options
from hookbus.cli.output import BLOCKED, note, print_fields, print_json
from hookbus.demo.story import LOG_LEVEL, scenes
from hookbus.logs import configure_logging
from hookbus.worker.background import interrupt_on_signals


@click.command()
@unused_bus_options
@json_option
@click.pass_context
def demo(ctx: click.Context, as_json: bool) -> None:
    """Run four agents and two workers on a throwaway server, and show what became of each event.

    It never touches a bus of yours, and leaves nothing behind.

    \b
    Example:
      hookbus demo
    """
    if ParameterSource.COMMANDLINE in map(ctx.get_parameter_source, ("url", "namespace")):
        note("The demo has a server of its own, so --url and --namespace make no difference.")
    configure_logging(LOG_LEVEL)
    interrupt_on_signals()
    with closing(scenes()) as story:
        for number, scene in enumerate(story, 1):
            if not as_json:
                click.secho(f"{number}. {scene.title}", bold=True)
                print_fields(scene.facts, indent=3)
                click.echo()
            elif scene.result:
                print_json(scene.result.to_dict())
            if not scene.went_as_told:
                note(f"The bus did not do what the demo expected: {scene.title}.")
                sys.exit(BLOCKED)
    if not as_json:
        click.echo(
            "The server is gone, and its data with it. For a bus of your own: hookbus init && hookbus up"
        )
