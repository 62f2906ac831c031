"""`hookbus mcp`: a proxy that guards any stdio MCP server."""

from __future__ import annotations

import sys
from typing import Any

import click

import hookbus
from hookbus.adapters.checkpoint import Checkpoint
from hookbus.adapters.mcp_process import serve, take_standard_streams
from hookbus.adapters.tool_kinds import read_tools
from hookbus.chain.manager import HookManager
from hookbus.cli.options import DURATION, bus_options, setting

_FIELD_OF_KIND = {"shell": "command", "fetch": "urls"}


def _tools(ctx: click.Context, param: click.Parameter, entries: tuple[str, ...]) -> dict[str, Any]:
    tools: dict[str, Any] = {}
    for entry in entries:
        name, _, description = entry.partition("=")
        kind, _, arguments = description.partition(":")
        if not name or not kind:
            raise click.BadParameter(f"{entry!r} is not NAME=KIND[:ARGUMENTS], such as run=shell:line.")
        tools[name] = {"kind": kind}
        if arguments:
            tools[name][_FIELD_OF_KIND.get(kind, "paths")] = arguments.split(",")
    read_tools(tools)
    return tools


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@bus_options
@setting("--token", metavar="TOKEN", help="An agent's token, when the URL is a gateway's.")
@click.option("--hooks", metavar="HOOKS", help="Run these hooks in this process, with no workers.")
@click.option("--source", default="mcp", show_default=True, metavar="NAME", help="This agent's name.")
@click.option("--session", metavar="ID", help="Left out: a new one each time that the proxy starts.")
@click.option("--user", metavar="NAME", help="For whom the agent acts.")
@click.option(
    "--tool",
    "tools",
    multiple=True,
    callback=_tools,
    metavar="NAME=KIND[:ARGUMENTS]",
    help="A tool's kind (shell, read, write, fetch), and which arguments hold its command, paths or URLs.",
)
@click.option("--timeout", type=DURATION, default="5s", show_default=True, help="The wait for a verdict.")
@click.option("--review-wait", type=DURATION, help="The wait for a person's review. Left out: none.")
@click.option("--fail-open", is_flag=True, help="Let calls run when the bus gives no verdict.")
def mcp(
    command: tuple[str, ...],
    url: str | None,
    namespace: str | None,
    hooks: str | None,
    session: str | None,
    user: str | None,
    tools: dict[str, Any],
    review_wait: float | None,
    **sending: Any,
) -> None:
    """Run a stdio MCP server, and put each of its tool calls before the hooks.

    Give your MCP client this command in place of the server's own.

    \b
    Example:
      hookbus mcp --source shop --tool read_file=read:path -- python shop_server.py
    """
    client = take_standard_streams()
    bus = (
        _own_hooks(hooks, url, namespace) if hooks else hookbus.Producer(url, namespace=namespace, **sending)
    )
    with bus:
        checkpoint = Checkpoint(bus, session, user, tools, review_wait or 0, source=sending["source"])
        sys.exit(serve(checkpoint, client, command))


def _own_hooks(hooks: str, url: str | None, namespace: str | None) -> HookManager:
    from hookbus.policy.sources import import_hooks, is_python

    return import_hooks(hooks) if is_python(hooks) else hookbus.load_policy(hooks, url, namespace)
