"""The group of commands: which module holds each, and what an error does to the exit status."""

from __future__ import annotations

import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from hookbus.bus.address import default_url, parse_address, without_passwords
from hookbus.bus.errors import from_client
from hookbus.cli.output import NO_BUS, WRONG_USE, safe
from hookbus.errors import AccessError, HookbusError, UnavailableError
from hookbus.extras import MissingExtraError

# By heading: each command's module in this package, and its line in the help. A module is imported
# only when its command runs, so the help is quick and needs no extra.
COMMANDS = {
    "Start": {
        "demo": ("demo", "Run sample agents and workers on a throwaway server."),
        "init": ("init", "Write a starter hooks.yaml."),
        "up": ("up", "Run Redis, workers and the gateway on this machine."),
    },
    "Write a policy": {
        "check": ("check", "Report a policy's mistakes."),
        "explain": ("explain", "Show why each handler ran or did not."),
        "test": ("test", "Run a policy's own examples."),
        "backtest": ("backtest", "Show what a policy would have done."),
    },
    "Connect agents": {
        "install": ("install", "Guard a coding agent."),
        "uninstall": ("install", "Undo install."),
        "doctor": ("doctor", "Check a coding agent's whole path to the bus."),
        "hook": ("hook", "Answer one hook call of a coding agent."),
        "mcp": ("mcp", "Guard an MCP server."),
        "publish": ("publish", "Publish one event, or a file of them."),
        "token": ("token", "Create, list and revoke the gateway's tokens."),
    },
    "Operate": {
        "status": ("status", "Show workers, backlog and risks."),
        "results": ("results", "Show what became of events."),
        "acts": ("acts", "Show who approved, froze or changed what."),
        "reviews": ("reviews", "List and decide the calls that wait for a person."),
        "dlq": ("dlq", "List, retry and drop dead letters: events that kept failing."),
        "freeze": ("freeze", "Block one agent, or all."),
        "unfreeze": ("freeze", "Lift a freeze."),
        "acknowledge": ("acknowledge", "Accept a warning that cannot be cleared."),
        "limits": ("limits", "Show or set the bus's limits."),
    },
    "Run in production": {
        "worker": ("worker", "Run workers."),
        "gateway": ("gateway", "Serve the HTTP API and the console."),
        "archive": ("archive", "Keep results on disk, or verify that record."),
    },
}
_MODULES = {name: module for group in COMMANDS.values() for name, (module, _) in group.items()}
_SERVER_EXTRA = (
    "cel_expr_python",
    "httptools",
    "jinja2",
    "prometheus_client",
    "pydantic",
    "ruamel",
    "starlette",
    "uvicorn",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"hookbus.cli.{_MODULES[cmd_name]}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            near = get_close_matches(args[0].lower(), [*_MODULES, "--help"], n=1)
            ctx.fail(f"No such command {args[0]!r}." + "".join(f" Did you mean {each!r}?" for each in near))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, group in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(11), summary) for name, (_, summary) in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            error.message = without_passwords(error.message)  # type: ignore[misc]
            raise
        except Exception as error:
            if (problem := _as_ours(error, ctx)) is None:
                raise
            lines = "\n".join(safe(line) for line in without_passwords(str(problem)).split("\n"))
            click.echo(f"{click.style('Error:', fg='red')} {lines}", err=True)
            sys.exit(NO_BUS if isinstance(problem, (UnavailableError, AccessError)) else WRONG_USE)


def _as_ours(error: Exception, ctx: click.Context) -> HookbusError | None:
    if isinstance(error, HookbusError):
        return error
    if isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] in _SERVER_EXTRA:
        return MissingExtraError.of("server", "This command")
    if type(error).__module__.startswith("redis."):
        return from_client(error, parse_address(default_url(ctx.meta.get("hookbus.url"))))
    return None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hookbus")
def hookbus() -> None:
    """One hook bus for all of a team's AI agents.

    \b
    Example:
      hookbus init && hookbus up
    """
