"""`hookbus up`: a server, workers and the gateway, in the foreground."""

from __future__ import annotations

import dataclasses
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hookbus import places
from hookbus.access.sign_in import LINK_MINUTES, sign_in_link
from hookbus.access.up_file import reachable, up_file
from hookbus.bus.acts import local_actor
from hookbus.bus.bus import Bus
from hookbus.cli.gateway import gateway_options
from hookbus.cli.init import USUAL_NAME
from hookbus.cli.options import bus_options, setting
from hookbus.cli.output import note, print_fields
from hookbus.cli.worker import alert_options, announcing, take_alert_settings, worker_options
from hookbus.embedded.server import MAXMEMORY, lasting_server
from hookbus.errors import ConfigError
from hookbus.gateway.settings import Settings
from hookbus.logs import configure_logging
from hookbus.monitoring.alerts import AlertSettings
from hookbus.policy.sources import hook_source, is_python
from hookbus.worker.background import Service, interrupt_on_signals
from hookbus.worker.settings import WorkerSettings
from hookbus.worker.supervisor import Supervisor

if TYPE_CHECKING:
    from hookbus.gateway.server import GatewayServer


def _maxmemory(ctx: click.Context, param: click.Parameter, text: str) -> str:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,5}) ?([mg])i?b", text.lower())):
        raise click.BadParameter("write a whole number of MiB or GiB, such as 8GiB.")
    return f"{found[1]}{found[2]}b"


@click.command()
@click.argument("hooks", default=USUAL_NAME)
@worker_options
@alert_options
@gateway_options
@setting(
    "--maxmemory",
    default=MAXMEMORY,
    metavar="SIZE",
    callback=_maxmemory,
    help="The most memory for the private server. Raise it if you raise `hookbus limits`.",
)
@bus_options
def up(hooks: str, maxmemory: str, **options: Any) -> None:
    """Run Redis, workers and the gateway, until Ctrl-C.

    HOOKS is a policy file or folder (hooks.yaml if left out), or a HookManager as module:attribute
    or file.py:attribute. With no --url, Redis is a private server that keeps its data between runs.
    Other commands, and Producer(), find it with no setting.

    \b
    Examples:
      hookbus init && hookbus up
      hookbus up my_hooks.py:hooks --processes 4 --url redis://localhost:6379/0
    """
    if not is_python(hooks) and not os.path.lexists(os.path.expanduser(hooks)):
        raise ConfigError(f"There is no {hooks}. Write one with `hookbus init`, or name another HOOKS.")
    of_gateway = Settings(**{each.name: options.pop(each.name) for each in dataclasses.fields(Settings)})
    of_alerts = take_alert_settings(options)
    of_workers = WorkerSettings(**options)
    configure_logging(of_workers.log_level)
    interrupt_on_signals()
    with suppress(KeyboardInterrupt):
        _run(hooks, maxmemory, of_workers, of_gateway, of_alerts)


def _run(
    hooks: str, maxmemory: str, of_workers: WorkerSettings, of_gateway: Settings, of_alerts: AlertSettings
) -> None:
    from hookbus.gateway.server import GatewayServer

    with ExitStack() as running, Bus(of_workers.url, of_workers.namespace) as bus:
        server = running.enter_context(lasting_server(maxmemory)) if bus.address.is_embedded else None
        bus.load()  # a wrong --url is an error at once, where a worker would wait for its server
        gateway = GatewayServer(bus, of_gateway)
        of_alerts = dataclasses.replace(of_alerts, alert_link=of_alerts.alert_link or gateway.url)
        running.enter_context(announcing(bus, of_alerts))
        workers = running.enter_context(Service.of_workers(Supervisor(hook_source(hooks), of_workers)))
        web = running.enter_context(_as_service(gateway))
        path = running.enter_context(up_file(bus, gateway.url))
        running.callback(workers.ask_to_stop)  # Ctrl-C reaches their processes too: start no new ones
        _announce(bus, gateway, f"{of_workers.processes} on {hooks}", path)
        while not (workers.has_ended(within=0.2) or web.has_ended()):
            if server:
                server.check()


def _as_service(gateway: GatewayServer) -> Service:
    def stop() -> None:
        gateway.force_exit, gateway.should_exit = gateway.should_exit, True

    return Service(gateway.run, stop, lambda: gateway.started)


def _announce(bus: Bus, gateway: GatewayServer, workers: str, path: Path | None) -> None:
    """Each address that a person needs."""
    click.secho("hookbus is up. Ctrl-C stops it.", bold=True)
    print_fields(
        {
            "bus": f"{bus.address}, namespace {bus.namespace}",
            "data": bus.address.is_embedded and os.path.join(places.state_dir(), "data"),
            "workers": workers,
            "gateway": gateway.url,
            "console": [
                sign_in_link(bus, reachable(gateway.url), by=local_actor()),
                f"It signs you in once, within {LINK_MINUTES} minutes. `hookbus token link` prints another.",
            ],
            "agent token": path and f"in {path}",
            "next": ["hookbus install claude-code", "hookbus results --follow"],
        }
    )
    if not path:
        note("Another `hookbus up` runs already, so installed coding agents stay with that one.")
