"""Which count an event belongs to, which it was charged to, and whether a report is about a counted call."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Any

from hookbus.chain.event import Event
from hookbus.errors import HandlerError
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import Field
from hookbus.handlers.toolkit.options import fields_option
from hookbus.masking.masker import Masker

_CHARGES_REMEMBERED = 10_000


class Groups:
    """Sorts events by the values of `by`. A group is named by a digest, so keys hold no users' text."""

    def __init__(self, by: str | list[str] | None) -> None:
        self.fields = [] if by is None else fields_option("by", by)
        self._charged: OrderedDict[str, str | None] = OrderedDict()

    def of(self, event: Event) -> str:
        """The event's group. Raises if it lacks a value."""
        if (group := self.find(event)) is None:
            missing = next(field for field in self.fields if field.get(event) is None)
            raise HandlerError(
                f"{missing} is missing, and this hook keeps count by it. "
                "Send it with the event, or narrow the hook to events that have it."
            )
        return group

    def find(self, event: Event) -> str | None:
        """The event's group, or `None` if it lacks a value."""
        values = []
        for field in self.fields:
            if (value := field.get(event)) is None:
                return None
            value = self._as_counted(value, field)
            values.append(value if type(value) is str else _canonical(value))
        return blake2b(ascii(values).encode(), digest_size=16).hexdigest() if values else "all"

    def _as_counted(self, value: Any, field: Field) -> Any:
        return value

    def note_charge(self, occurrence: str, group: str | None) -> None:
        """Note where an event was charged, or with `None` that it was not.

        A later handler may change the very values that it was counted by.
        """
        self._charged[occurrence] = group
        if len(self._charged) > _CHARGES_REMEMBERED:
            self._charged.popitem(last=False)

    def to_refund(self, event: Event) -> str | None:
        """The group that may hold a charge for this event, made by this process or by another."""
        try:
            return self._charged.pop(event.occurrence)
        except KeyError:
            return self.find(event)


class MaskedGroups(Groups):
    """`redact` may mask a value in a report and not in its call, and both must find one group."""

    def __init__(self, by: str | list[str] | None, context: Context) -> None:
        super().__init__(by)
        self._context = context

    @cached_property
    def _masker(self) -> Masker:
        return self._context.masker()

    def _as_counted(self, value: Any, field: Field) -> Any:
        return self._masker.value(value, field.path) if field.root == "data" else value


def _canonical(value: Any) -> Any:
    """7, 7.0 and "7" are one order number to a tool, so a model cannot earn a new count by respelling."""
    if isinstance(value, Mapping):
        return sorted(((str(key), _canonical(item)) for key, item in value.items()), key=ascii)
    if isinstance(value, (list, tuple)):
        return [_canonical(item) for item in value]
    if isinstance(value, str):
        return str.__str__(value)  # a member of a text enum counts as its value, as it would on the bus
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_report_for(context: Context, report: Event) -> bool:
    """Whether the hook matched the call. One for `pay_*` must not count what other tools report."""
    if context.matcher is None:
        return True
    name = report.name.replace("after_", "before_", 1)
    call = Event(name, report.data, source=report.source, session=report.session, labels=report.labels)
    try:
        return context.matcher.match(call)
    except Exception:  # the report lacks something that the call had, and it must not be missed
        return True
