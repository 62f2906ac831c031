"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from hookbus.chain.durations import parse_duration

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


def setting(flag: str, *names: str, **attributes: Any) -> Callable[[Function], Function]:
    """A long option that is also a `HOOKBUS_*` variable."""
    variable = "HOOKBUS_" + flag.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", True)
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def bus_options(command: Function) -> Function:
    """Gives the command `url` and `namespace`, each None unless it was set."""
    url = setting("--url", metavar="URL", callback=_remember, help="The bus. Left out: that of `hookbus up`.")
    namespace = setting("--namespace", metavar="NAME", help="Which bus on that server. Left out: default.")
    return url(namespace(command))


def json_option(command: Function) -> Function:
    """Gives the command `as_json`."""
    return click.option("--json", "as_json", is_flag=True, help="Print one JSON object to a line.")(command)


def _remember(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    ctx.meta["hookbus.url"] = url  # so that an error can say which server failed
    return url
