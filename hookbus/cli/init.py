"""`hookbus init`: writes the starter policy."""

from __future__ import annotations

import json
import re
import secrets
import shlex
from importlib.resources import files
from pathlib import Path

import click

from hookbus.cli.options import json_option, unused_bus_options
from hookbus.cli.output import print_json, safe
from hookbus.errors import ConfigError

USUAL_NAME = "hooks.yaml"


@click.command()
@click.argument("path", default=USUAL_NAME, type=click.Path(path_type=Path))
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@json_option
@unused_bus_options
def init(path: Path, force: bool, as_json: bool) -> None:
    """Write a starter policy for coding agents, to hooks.yaml unless PATH is given.

    It stops destructive commands, guards credential files and hookbus itself, and masks secrets.

    \b
    Example:
      hookbus init && hookbus test && hookbus up
    """
    path = path / USUAL_NAME if path.is_dir() else path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w" if force else "x", encoding="utf-8") as file:
            file.write(_starter_for(path.absolute()))
    except OSError as error:
        if path.is_file() and not force:
            raise ConfigError(
                f"{path} exists already. Give another path, or --force to replace it."
            ) from None
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Check the path and its rights.") from None
    if as_json:
        return print_json({"file": str(path)})
    named = "" if path == Path(USUAL_NAME) else f" {shlex.quote(str(path))}"
    click.echo(safe(f"Wrote {path}. Next:"))
    click.echo(safe(f"  hookbus test{named}   # run its examples"))
    click.echo(safe(f"  hookbus up{named}     # start the bus; then `hookbus install HOST` guards an agent"))
    return None


def _starter_for(path: Path) -> str:
    """With a name of its own, and with its own path among the files that agents may not change."""
    starter = files("hookbus.policy").joinpath("starter.yaml").read_text(encoding="utf-8")
    folder = re.sub(r"[^a-z0-9]+", "-", path.parent.name.lower())[:40].strip("-") or "policy"
    name = f"name: {folder}-{secrets.token_hex(4)}  # a bus refuses workers whose policy has another name"
    starter = starter.replace("\nversion: 1\n", f"\nversion: 1\n{name}\n", 1)
    # A wildcard in a name becomes `?`, which fits it too.
    globs = [
        re.sub(r"[*\[\]{}\\]|[^\x20-\ud7ff\ue000-\U0010ffff]", "?", each)
        for each in (f"./{path.name}", path.as_posix())
    ]

    def both(line: re.Match[str]) -> str:
        return "\n".join(line[1] + json.dumps(glob, ensure_ascii=False) for glob in globs)

    return re.sub(r'(?m)^( *- )"(?:\*\*|\.)/hooks\.yaml"', both, starter)
