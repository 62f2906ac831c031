"""`hookbus gateway`: the HTTP API and the console."""

from __future__ import annotations

from typing import Any

import click

from hookbus.bus.bus import Bus
from hookbus.cli.options import DURATION, Function, bus_options, setting
from hookbus.gateway.settings import Settings
from hookbus.logs import LEVELS, configure_logging

_USUAL = Settings()
_FILE = click.Path(exists=True, dir_okay=False)
_COUNT = click.IntRange(1)
_OPTIONS: dict[str, dict[str, Any]] = {
    "host": {"metavar": "ADDRESS", "help": "Where to listen. 0.0.0.0 is every interface."},
    "port": {"type": click.IntRange(0, 65535), "metavar": "PORT", "help": "0 takes any free port."},
    "allow_anonymous": {"is_flag": True, "help": "Let programs on this machine publish with no token."},
    "tls_cert": {"type": _FILE, "help": "Serve HTTPS with this PEM certificate chain."},
    "tls_key": {"type": _FILE, "help": "Its PEM key, unless that is in the same file."},
    "max_body": {"type": _COUNT, "metavar": "BYTES", "help": "The largest request body."},
    "max_batch": {"type": _COUNT, "metavar": "N", "help": "The most events in one batch."},
    "rate": {"type": float, "metavar": "N", "help": "Events a second for each token, on this gateway."},
    "read_timeout": {"type": DURATION, "help": "The time for a request to arrive whole."},
}


def gateway_options(command: Function) -> Function:
    """Gives the command one keyword for each field of `Settings`."""
    for name, attributes in reversed(_OPTIONS.items()):
        flag = "--" + name.replace("_", "-")
        command = setting(flag, default=getattr(_USUAL, name), **attributes)(command)
    return command


@click.command()
@gateway_options
@setting("--log-level", type=click.Choice(LEVELS), default="info", help="The least that is logged.")
@bus_options
def gateway(url: str | None, namespace: str | None, log_level: str, **options: Any) -> None:
    """Serve the HTTP API and the console. A gateway keeps no state, so several can serve one bus.

    \b
    Examples:
      hookbus gateway --url redis://localhost:6379/0
      hookbus gateway --host 0.0.0.0 --tls-cert chain.pem --tls-key key.pem
    """
    from hookbus.gateway.server import GatewayServer

    settings = Settings(**options)
    configure_logging(log_level)
    with Bus(url, namespace) as bus:
        GatewayServer(bus, settings).run()
