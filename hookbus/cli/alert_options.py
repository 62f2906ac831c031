"""The options that make `worker` and `up` send alerts."""

from __future__ import annotations

import dataclasses
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from hookbus.bus.bus import Bus
from hookbus.cli.options import DURATION, Function, setting
from hookbus.monitoring.alerts import BURST, SECRET_VARIABLE, AlertSettings, Announcer


def _web_address(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(r"https?://[^\s<>|@?#]{1,500}", url):
        raise click.BadParameter("give the gateway's address alone, such as https://hookbus.example.com.")
    return url


def alert_options(command: Function) -> Function:
    """Gives the command the keywords of `AlertSettings`."""
    options = [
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
    ]
    for option in reversed(options):
        command = option(command)
    return command


def take_alert_settings(options: dict[str, Any]) -> AlertSettings:
    return AlertSettings(**{each.name: options.pop(each.name) for each in dataclasses.fields(AlertSettings)})


def announcing(bus: Bus, settings: AlertSettings) -> AbstractContextManager[object]:
    return Announcer(bus, settings) if settings.alert_url or settings.alert_team else nullcontext()
