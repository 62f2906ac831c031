"""Ties a report, such as `after_tool_call`, to the call that it is about."""

from __future__ import annotations

from hookbus.chain.event import Event
from hookbus.handlers.toolkit.context import Context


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
