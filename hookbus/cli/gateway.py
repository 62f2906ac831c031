"""`hookbus gateway`: the HTTP API and the console."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from hookbus.bus.bus import Bus
from hookbus.cli.options import DURATION, Function, bus_options, setting, together
from hookbus.gateway.settings import Settings
from hookbus.logs import LEVELS, configure_logging

_USUAL = Settings()
_FILE = click.Path(exists=True, dir_okay=False)
_COUNT = click.IntRange(1)


def _setting(name: str, **attributes: Any) -> Callable[[Function], Function]:
    return setting("--" + name.replace("_", "-"), default=getattr(_USUAL, name), **attributes)


# Gives the command one keyword for each field of `Settings`.
gateway_options = together(
    _setting("host", metavar="ADDRESS", help="Where to listen. 0.0.0.0 is every interface."),
    _setting("port", type=click.IntRange(0, 65535), metavar="PORT", help="0 takes any free port."),
    _setting("allow_anonymous", is_flag=True, help="Let programs on this machine publish with no token."),
    _setting("tls_cert", type=_FILE, help="Serve HTTPS with this PEM certificate chain."),
    _setting("tls_key", type=_FILE, help="Its PEM key, unless that is in the same file."),
    _setting("max_body", type=_COUNT, metavar="BYTES", help="The largest request body."),
    _setting("max_batch", type=_COUNT, metavar="N", help="The most events in one batch."),
    _setting("rate", type=float, metavar="N", help="Events a second for each token, on this gateway."),
    _setting("read_timeout", type=DURATION, help="The time for a request to arrive whole."),
)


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
