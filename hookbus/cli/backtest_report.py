"""A backtest's findings, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

import click

from hookbus.cli.listing import brief, local_time
from hookbus.cli.output import print_table, safe
from hookbus.policy.backtest.run import Outcome
from hookbus.policy.backtest.tally import Tally
from hookbus.text.amounts import counted
from hookbus.text.printable import to_json

_MOST_AGENTS = 20
_STOPS = ("blocked", "pending", "failed", "shadowed")


def headline(tally: Tally, source: str, baseline: str) -> str:
    if not tally.statuses:
        return f"There are no such events in {source}."
    counts = ", ".join(f"{count:,} {status}" for status, count in tally.statuses.most_common())
    changes = f" {counted(tally.changes.total(), 'change')} against {baseline}." if tally.compared else ""
    return f"{counted(tally.statuses.total(), 'event')} in {source}: {counts}.{changes}"


def print_report(tally: Tally, source: str, baseline: str) -> None:
    if tally.period:
        _print_counts("hook", tally.by_hook)
        busiest = sorted(tally.by_agent.items(), key=lambda pair: pair[1]["allowed"] - pair[1]["events"])
        _print_counts("agent", dict(busiest[:_MOST_AGENTS]), len(busiest) - _MOST_AGENTS)
        for hook, examples in tally.hook_examples.items():
            stops = sum(tally.by_hook[hook][how] for how in _STOPS)
            _print_examples(f"{hook} stops {counted(stops, 'event')}", examples, hook)
        if tally.altered:
            _print_changed_data(tally)
        for (was, now, by), count in tally.changes.most_common():
            title = f"Changed from {was} to {now}{f' ({by})' if by else ''}: {counted(count, 'event')}"
            _print_examples(title, tally.change_examples[was, now, by], by)
        click.echo(f"From {local_time(tally.period[0])} to {local_time(tally.period[1])}.")
        if tally.sessions and tally.has_all_sessions:
            click.echo(_sessions_line(Counter(tally.sessions.values())))
    click.secho(safe(headline(tally, source, baseline)), bold=True)


def _sessions_line(sessions: Counter[str]) -> str:
    line = f"{sessions['stopped']:,} of {counted(sessions.total(), 'session')} met a stop or a question"
    return line + (f", and {sessions['unsure']:,} more may have." if sessions["unsure"] else ".")


def notes_on(tally: Tally) -> Iterator[str]:
    if tally.doubtful:
        hooks = ", ".join(f"{hook} ({count:,})" for hook, count in tally.doubted.most_common())
        changes = f", {tally.doubtful_changes:,} of the changes among them" if tally.changes else ""
        yield (
            f"Masking or truncation may have changed {counted(tally.doubtful, 'answer')}{changes}. "
            f"These hooks read a masked, cut or dropped field: {hooks}. "
            "`records.keep` leaves a field readable."
        )
    if tally.bad_lines:
        yield f"{counted(tally.bad_lines, 'line')} could not be used."


def _print_counts(
    heading: str, rows: Mapping[str, Counter[str]] | Mapping[str | None, Counter[str]], more: int = 0
) -> None:
    if not rows:
        return
    rare = [name for name in (*_STOPS[1:], "changed") if any(counts[name] for counts in rows.values())]
    columns = ["events", "blocked", *rare]
    print_table(
        [heading, *columns],
        ([name, *(f"{counts[each]:,}" for each in columns)] for name, counts in rows.items()),
    )
    click.echo(f"and {more:,} more\n" if more > 0 else "")


def _print_changed_data(tally: Tally) -> None:
    click.secho(f"Hooks change the data of {counted(tally.altered, 'allowed event')}", bold=True)
    for outcome, fields in tally.altered_examples:
        click.echo(safe(f"  {_about(outcome)}: {brief(', '.join(fields))}"))
    click.echo()


def _about(outcome: Outcome) -> str:
    return "  ".join(filter(None, [outcome.item.place, outcome.result.source, outcome.result.name]))


def _print_examples(title: str, examples: list[Outcome], hook: str | None) -> None:
    click.secho(safe(title), bold=True)
    for outcome in examples:
        result = outcome.result
        reason = result.notes.get(hook or "") if hook in result.shadowed else result.reason
        doubt = "  (masked or cut)" if outcome.doubted else ""
        doubt += "  (may hang on the disk)" if outcome.item.lacks_facts else ""
        click.echo(safe(f"  {_about(outcome)}{doubt}{f': {brief(reason)}' if reason else ''}"))
        click.secho(safe(f"    {brief(to_json(result.data), 110)}"), dim=True)
    click.echo()
