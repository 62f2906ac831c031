"""`hookbus worker`."""

from __future__ import annotations

import signal
from typing import Any

import click

from hookbus.bus.bus import Bus
from hookbus.cli.alert_options import alert_options, announcing, take_alert_settings
from hookbus.cli.options import DURATION, Function, bus_options, setting
from hookbus.logs import LEVELS, configure_logging
from hookbus.policy.sources import hook_source
from hookbus.worker.settings import WorkerSettings
from hookbus.worker.supervisor import Supervisor

_SHORTEST_LEASE = 0.5


def _long_enough(ctx: click.Context, param: click.Parameter, lease: float) -> float:
    if lease < _SHORTEST_LEASE:
        raise click.BadParameter(f"a lease must last at least {_SHORTEST_LEASE} s, to be renewed in time.")
    return lease


def worker_options(command: Function) -> Function:
    """Gives the command the keywords of `WorkerSettings`, but for `url` and `namespace`."""
    usual = WorkerSettings()
    options = [
        setting(
            "--processes", type=click.IntRange(1, 256), default=usual.processes, help="Worker processes."
        ),
        setting(
            "--concurrency",
            type=click.IntRange(1, 2048),
            default=usual.concurrency,
            help="Events that each process runs at once.",
        ),
        setting(
            "--retries",
            type=click.IntRange(0, 100),
            default=usual.retries,
            help="Attempts after the first, before a dead letter.",
        ),
        setting(
            "--retry-delay",
            type=DURATION,
            default=usual.retry_delay,
            help="Before the first retry. It doubles each time, up to a minute.",
        ),
        setting(
            "--lease",
            type=DURATION,
            default=usual.lease,
            callback=_long_enough,
            help="After which a silent worker's events are taken over.",
        ),
        setting("--replace", is_flag=True, help="Take over from workers that run another policy."),
        setting(
            "--log-level",
            type=click.Choice(LEVELS, case_sensitive=False),
            default=usual.log_level,
            help="Allowed events are logged at debug.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("hooks")
@worker_options
@alert_options
@bus_options
def worker(hooks: str, **options: Any) -> None:
    """Run workers until they are told to stop.

    HOOKS is a policy file or folder, or a HookManager as module:attribute or file.py:attribute.
    On SIGTERM or Ctrl-C the workers finish what they have in hand; a second one ends them at once.

    \b
    Example:
      hookbus worker hooks.yaml --processes 4 --url redis://localhost:6379/0
    """
    of_alerts = take_alert_settings(options)
    settings = WorkerSettings(**options)
    configure_logging(settings.log_level)
    supervisor = Supervisor(hook_source(hooks), settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: supervisor.stop())
    with Bus(settings.url, settings.namespace) as bus, announcing(bus, of_alerts):
        supervisor.run()
