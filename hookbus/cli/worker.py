"""`hookbus worker`, and the options for workers and alerts that `hookbus up` shares."""

from __future__ import annotations

import dataclasses
import re
import signal
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from hookbus.bus.bus import Bus
from hookbus.cli.options import DURATION, bus_options, setting, together
from hookbus.logs import LEVELS, configure_logging
from hookbus.monitoring.alerts import BURST, SECRET_VARIABLE, AlertSettings, Announcer
from hookbus.policy.sources import hook_source
from hookbus.worker.settings import WorkerSettings
from hookbus.worker.supervisor import Supervisor

_USUAL = WorkerSettings()
_SHORTEST_LEASE = 0.5


def _long_enough(ctx: click.Context, param: click.Parameter, lease: float) -> float:
    if lease < _SHORTEST_LEASE:
        raise click.BadParameter(f"a lease must last at least {_SHORTEST_LEASE} s, to be renewed in time.")
    return lease


# Gives the command the keywords of `WorkerSettings`, but for `url` and `namespace`.
worker_options = together(
    setting("--processes", type=click.IntRange(1, 256), default=_USUAL.processes, help="Worker processes."),
    setting(
        "--concurrency",
        type=click.IntRange(1, 2048),
        default=_USUAL.concurrency,
        help="Events that each process runs at once.",
    ),
    setting(
        "--retries",
        type=click.IntRange(0, 100),
        default=_USUAL.retries,
        help="Attempts after the first, before a dead letter.",
    ),
    setting(
        "--retry-delay",
        type=DURATION,
        default=_USUAL.retry_delay,
        help="Before the first retry. It doubles each time, up to a minute.",
    ),
    setting(
        "--lease",
        type=DURATION,
        default=_USUAL.lease,
        callback=_long_enough,
        help="After which a silent worker's events are taken over.",
    ),
    setting("--replace", is_flag=True, help="Take over from workers that run another policy."),
    setting(
        "--log-level",
        type=click.Choice(LEVELS, case_sensitive=False),
        default=_USUAL.log_level,
        help="Allowed events are logged at debug.",
    ),
)


def _web_address(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(r"https?://[^\s<>|@?#]{1,500}", url):
        raise click.BadParameter("give the gateway's address alone, such as https://hookbus.example.com.")
    return url


# Gives the command the keywords of `AlertSettings`.
alert_options = together(
    setting(
        "--alert-url",
        metavar="URL",
        help=f"A webhook, or Slack's, for dead letters and new reviews. {SECRET_VARIABLE} signs them.",
    ),
    setting(
        "--alert-team",
        metavar="K=V=URL",
        multiple=True,
        help="A webhook for the reviews that a token with this label may decide. May be repeated.",
    ),
    setting(
        "--alert-interval",
        type=DURATION,
        default=AlertSettings.alert_interval,
        help=f"Between alerts of one kind, after the first {BURST}.",
    ),
    setting(
        "--alert-link",
        metavar="URL",
        callback=_web_address,
        help="The gateway's address for people, so that alerts link to the console.",
    ),
)


def take_alert_settings(options: dict[str, Any]) -> AlertSettings:
    return AlertSettings(**{each.name: options.pop(each.name) for each in dataclasses.fields(AlertSettings)})


def announcing(bus: Bus, settings: AlertSettings) -> AbstractContextManager[object]:
    return Announcer(bus, settings) if settings.alert_url or settings.alert_team else nullcontext()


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
