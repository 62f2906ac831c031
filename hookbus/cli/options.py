"""Options that several commands share."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from hookbus.errors import ConfigError
from hookbus.text.durations import parse_duration

Function = TypeVar("Function", bound=Callable[..., Any])


class Duration(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """`500ms`, `30s`, `5m`, `2h`, `7d` or a number of seconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = Duration()
_LONGEST_AGO = 100_000_000  # seconds. A larger number is a time since 1970.


def setting(flag: str, *names: str, **attributes: Any) -> Callable[[Function], Function]:
    """A long option that is also a `HOOKBUS_*` variable."""
    variable = "HOOKBUS_" + flag.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", True)
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """One decorator for several options, which the help lists in this order."""

    def decorate(command: Function) -> Function:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _remember(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    ctx.meta["hookbus.url"] = url  # so that an error can say which server failed
    return url


def bus_options(command: Function, url_help: str = "The bus.") -> Function:
    """Gives the command `url` and `namespace`, each None unless it was set."""
    url = setting(
        "--url", metavar="URL", callback=_remember, help=f"{url_help} Left out: that of `hookbus up`."
    )
    namespace = setting("--namespace", metavar="NAME", help="Which bus on that server. Left out: default.")
    return url(namespace(command))


def client_options(command: Function) -> Function:
    """The same, for a command that runs operations with a `Client`."""
    return bus_options(command, "The bus, or a gateway with HOOKBUS_TOKEN.")


def unused_bus_options(command: Function) -> Function:
    """For a command that needs no bus. It takes them unseen, so that scripts can pass them to all."""
    for flag in ("--url", "--namespace"):
        command = click.option(flag, hidden=True, expose_value=False)(command)
    return command


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object to a line.")


def read_labels(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if pair.find("=") < 1:
            raise click.BadParameter(f"write KEY=VALUE, such as team=finance, not {pair!r}.")
    return dict(pair.split("=", 1) for pair in pairs)


def _data(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""it is not JSON ({error}). Write '{{"tool": "search"}}'.""") from None
    if not isinstance(data, dict):
        raise click.BadParameter("""it must be a JSON object, such as '{"tool": "search"}'.""")
    return data


event_options = together(
    click.option("--data", metavar="JSON", callback=_data, help="The event's data."),
    click.option("--source", help="The agent that publishes it."),
    click.option("--session", help="The conversation that it belongs to."),
    click.option(
        "--label", "labels", multiple=True, metavar="K=V", callback=read_labels, help="The agent's label."
    ),
)


def moment(option: str, text: str | None, now: Callable[[], float]) -> float | None:
    """The value of --since or --until: how long ago, or a time."""
    from hookbus.text.times import parse_time  # slow to import, and most commands have no use for it

    if text is None:
        return None
    with suppress(ConfigError):
        ago = parse_duration(text.removesuffix(" ago"))
        if ago < _LONGEST_AGO or not text[-1].isdigit():
            return now() - ago
    try:
        return parse_time(text, zone=None).timestamp()
    except ConfigError as error:
        raise ConfigError(f"--{option}: {error} A duration such as 2h means that long ago.") from None
