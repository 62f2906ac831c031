"""`domains`: judges the host of every URL and e-mail address in a field."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_network
from typing import NamedTuple

from hookbus.chain.event import Event
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError
from hookbus.handlers.finders.addresses import NO_HOST, BadAddress, Host, ascii_name, hosts_in, parse_host
from hookbus.handlers.sequence import Earlier, Sequence, earlier_option
from hookbus.handlers.shell.braces import alternatives
from hookbus.handlers.shell.words import shown
from hookbus.handlers.toolkit.allow_deny import Rules, missing_field, rules_option
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import field_option
from hookbus.text.globs import compile_glob

MAX_VALUES = 50_000
_URLS = "data.urls"


class _Pattern(NamedTuple):
    written: str
    matches: Callable[[Host], object]


class Domains:
    """Stops a call that names a denied host, or one that is not allowed.

    `deny`: hosts to stop, subdomains included, such as `pastebin.com` or `10.0.0.0/8`. Wins over `allow`.
    `allow`: the only hosts to let through, such as `acme.com` or `*.github.com`.
    `field`: where the URLs or e-mail addresses are.
    `after`: apply only once such an event was allowed in the session, as {event, match, unless, when}.
    `by`: with `after`, the field or fields whose values both events must share.
    `within`: with `after`, how long the earlier event is remembered.
    `reason`: what a stopped caller is told.
    """

    def __init__(
        self,
        context: Context,
        *,
        deny: Rules = None,
        allow: Rules = None,
        field: str = _URLS,
        after: Earlier | BaseMatcher | None = None,
        by: str | list[str] = "session",
        within: str | float = "24h",
        reason: str | None = None,
    ) -> None:
        if not deny and allow is None:
            raise ConfigError('Give deny or allow, such as allow: ["*.github.com"].')
        self._deny = rules_option("deny", deny, lambda text: _patterns(text, subdomains=True))
        self._allow = None if allow is None else rules_option("allow", allow, _patterns)
        self._field = field_option("field", field)
        self._reason = reason
        self._listed_as = "guarded" if context.review else "denied"  # under review, a person may yet allow it
        self._after = None if after is None else _sequence(context, after, by, within)
        if self._after:
            self.watches, self.watch = self._after.watches, self._after.watch

    def __call__(self, event: Event) -> None:
        objection = self._objection(event)
        if objection and (self._after is None or self._after.seen(event)):  # most calls never ask Redis
            event.stop(self._reason or objection)

    def _objection(self, event: Event) -> str | None:
        if (value := self._field.get(event)) is None:
            return missing_field(event, self._field, ("fetch",))
        try:
            for count, text in enumerate(_texts(value)):
                if count == MAX_VALUES:
                    return f"{self._field} holds more than {MAX_VALUES:,} values to judge. Split the call."
                for host in hosts_in(text, is_address=self._field.path == _URLS):
                    if objection := self._objection_to(host):
                        return objection
        except BadAddress as bad:
            return f"The host {shown(str(bad))} in {self._field} cannot be read. Correct the address."
        return None

    def _objection_to(self, host: Host) -> str | None:
        for pattern in self._deny:
            if pattern.matches(host):
                return f"The host {shown(str(host))} is {self._listed_as} by `{pattern.written}`."
        if self._allow is None or (host != NO_HOST and any(each.matches(host) for each in self._allow)):
            return None
        if host == NO_HOST:
            return f"An address in {self._field} has no host, so it is not among the allowed domains."
        return f"The host {shown(str(host))} is not among the allowed domains."


def _sequence(
    context: Context, after: Earlier | BaseMatcher, by: str | list[str], within: str | float
) -> Sequence:
    earlier_option("after", after)  # so that a mistake names this option, and not `forbid`
    return Sequence(context, forbid=after, by=by, within=within)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, (Mapping, list, tuple, set, frozenset)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif value is not None:
        yield str(value)  # a URL object too


def _patterns(text: str, *, subdomains: bool = False) -> Iterator[_Pattern]:
    return (_Pattern(each, _matcher(each, subdomains)) for each in alternatives(text))


def _matcher(pattern: str, subdomains: bool) -> Callable[[Host], object]:
    with suppress(ValueError):
        network = ip_network(pattern.strip("[]"), strict=False)
        return lambda host: not isinstance(host, str) and host in network
    try:
        name = ascii_name(pattern)
        parse_host(re.sub(r"[*?]", "x", name.replace(":", "/")))
    except ValueError:
        raise ConfigError(
            f"{pattern!r} is not a host. Leave out the scheme, port and path, as in '*.acme.com'."
        ) from None
    itself, below = compile_glob(name), compile_glob(f"*.{name}")
    return lambda host: itself(str(host)) or (subdomains and below(str(host)))
