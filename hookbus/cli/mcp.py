"""`hookbus mcp`: a proxy that guards an MCP server, local or remote."""

from __future__ import annotations

import os
import re
import signal
import sys
from concurrent.futures import wait
from pathlib import Path
from typing import Any

import click

import hookbus
from hookbus.adapters.checkpoint import Checkpoint
from hookbus.adapters.mcp.catalog import Catalog, differences, list_as_client, read_pins, write_pins
from hookbus.adapters.mcp.protocol import McpServer
from hookbus.adapters.mcp.proxy import LISTING_SECONDS, PROMPT, RESOURCE, McpProxy
from hookbus.adapters.mcp.stdio import LocalServer, take_standard_streams
from hookbus.adapters.tool_kinds import read_tools
from hookbus.chain.drivers import in_thread
from hookbus.chain.manager import HookManager
from hookbus.cli.options import DURATION, bus_options, setting
from hookbus.errors import HookbusError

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


def _headers(ctx: click.Context, param: click.Parameter, entries: tuple[str, ...]) -> dict[str, str]:
    """No error repeats a value, which is likely a secret."""

    def variable(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "").strip()):
            raise click.BadParameter(f"The environment variable {found[1]} is not set.")
        return value

    headers = {}
    for entry in entries:
        if not (parts := re.fullmatch(r"([\w!#$%&'*+.^`|~-]+):(.*)", entry.strip(), re.ASCII | re.DOTALL)):
            raise click.BadParameter("Write it as 'NAME: VALUE', such as 'Authorization: Bearer ${TOKEN}'.")
        value = headers[parts[1]] = re.sub(r"\$\{(\w+)\}", variable, parts[2]).strip()
        if not (value.isascii() and value.isprintable()):
            raise click.BadParameter(f"The value of {parts[1]} must be printable ASCII on one line.")
    return headers


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--remote", metavar="URL", help="Guard this server, which speaks streamable HTTP.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    callback=_headers,
    metavar="'NAME: VALUE'",
    help="Sent to the remote server. ${VARIABLE} is read from the environment.",
)
@click.option("--resources", is_flag=True, help="Also put each read of a resource before the hooks.")
@click.option("--prompts", is_flag=True, help="Also put each prompt that is fetched before the hooks.")
@click.option(
    "--pin",
    "pins",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Stop any tool whose description or schema is not as in this file.",
)
@click.option("--accept", is_flag=True, help="Show how the tools differ from the --pin file, and update it.")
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
    remote: str | None,
    headers: dict[str, str],
    resources: bool,
    prompts: bool,
    pins: Path | None,
    accept: bool,
    url: str | None,
    namespace: str | None,
    hooks: str | None,
    session: str | None,
    user: str | None,
    tools: dict[str, Any],
    review_wait: float | None,
    **sending: Any,
) -> None:
    """Put each tool call of an MCP server before the hooks.

    Give your MCP client this command in place of the server's own command or URL.

    \b
    Examples:
      hookbus mcp --source shop --tool read_file=read:path -- python shop_server.py
      hookbus mcp --remote https://mcp.example.com/mcp --header 'X-Api-Key: ${SHOP_KEY}'
    """
    if bool(command) == bool(remote):
        raise click.UsageError("Give either the server's command after --, or its URL with --remote.")
    if headers and not remote:
        raise click.UsageError("--header is for a server that is given with --remote.")
    if accept and not pins:
        raise click.UsageError("--accept needs --pin FILE, the file to write.")
    if accept and pins:
        _accept(pins, _server(command, remote, headers, Catalog()))
        return
    catalog, client = Catalog(pins), take_standard_streams()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    bus = (
        _own_hooks(hooks, url, namespace) if hooks else hookbus.Producer(url, namespace=namespace, **sending)
    )
    with bus:
        checkpoint = Checkpoint(bus, session, user, tools, review_wait or 0, source=sending["source"])
        also = [method for method, is_asked in ((RESOURCE, resources), (PROMPT, prompts)) if is_asked]
        server = _server(command, remote, headers, catalog)
        sys.exit(McpProxy(checkpoint, client, server, catalog, also).serve())


def _server(
    command: tuple[str, ...], remote: str | None, headers: dict[str, str], catalog: Catalog
) -> McpServer:
    if not remote:
        return LocalServer(command)
    from hookbus.adapters.mcp.remote import RemoteServer

    return RemoteServer(remote, headers, catalog.schema)


def _accept(pins: Path, server: McpServer) -> None:
    try:
        accepted = read_pins(pins) if pins.exists() else {}
        if not wait([listing := in_thread(lambda: list_as_client(server))], LISTING_SECONDS).done:
            raise HookbusError(f"The server did not list its tools in {LISTING_SECONDS} s.")
        listed = listing.result()
    finally:
        server.stop(is_leaving=False)
    if not (lines := list(differences(accepted, listed))) and pins.exists():
        click.echo("The tools are as they were accepted.")
        return
    click.echo("\n".join(lines))
    click.confirm("Accept these tools?", abort=True)
    write_pins(pins, listed)
    click.echo(f"Accepted. Tools in {pins}: {len(listed)}.")


def _own_hooks(hooks: str, url: str | None, namespace: str | None) -> HookManager:
    from hookbus.policy.sources import import_hooks, is_python

    return import_hooks(hooks) if is_python(hooks) else hookbus.load_policy(hooks, url, namespace)
