"""The options that describe one event."""

from __future__ import annotations

import json
from typing import Any

import click

from hookbus.cli.options import Function


def event_options(command: Function) -> Function:
    """Gives the command `data`, `source`, `session` and `labels`."""
    for option in (
        click.option(
            "--label", "labels", multiple=True, metavar="K=V", callback=_labels, help="The agent's label."
        ),
        click.option("--session", help="The conversation that it belongs to."),
        click.option("--source", help="The agent that publishes it."),
        click.option("--data", metavar="JSON", callback=_data, help="The event's data."),
    ):
        command = option(command)
    return command


def _data(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""it is not JSON ({error}). Write '{{"tool": "search"}}'.""") from None
    if not isinstance(data, dict):
        raise click.BadParameter("""it must be a JSON object, such as '{"tool": "search"}'.""")
    return data


def _labels(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in pair[1:] for pair in pairs):
        raise click.BadParameter("write KEY=VALUE, such as team=finance.")
    return dict(pair.split("=", 1) for pair in pairs)
