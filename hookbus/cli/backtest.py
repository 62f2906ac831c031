"""`hookbus backtest`: what a policy would have done."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import get_args

import click

from hookbus.archive.files import Folder
from hookbus.bus.bus import Bus
from hookbus.cli.options import bus_options, json_option, moment
from hookbus.cli.output import (
    BLOCKED,
    WRONG_USE,
    ProgressBar,
    brief,
    local_time,
    note,
    print_json,
    print_table,
    safe,
)
from hookbus.errors import ConfigError
from hookbus.event_files.reading import EventFile
from hookbus.policy.backtest.replay import open_replay
from hookbus.policy.backtest.run import Backtest, ClockName, Replayed
from hookbus.policy.backtest.sources import ArchiveSource, FileSource, Source, StreamSource, TimeRange
from hookbus.policy.backtest.summary import Summary
from hookbus.policy.backtest.transcripts import FORMATS, TranscriptSource
from hookbus.policy.sources import is_python
from hookbus.text.amounts import counted
from hookbus.text.printable import to_json

_MOST_BAD_LINES_SHOWN = 20
_MOST_AGENTS = 20
_STOPS = ("blocked", "pending", "failed", "shadowed")


@click.command()
@click.argument("hooks", default="hooks.yaml")
@click.option(
    "--file", "path", type=click.Path(allow_dash=True), help="Events or results, as JSON. - is stdin."
)
@click.option(
    "--from",
    "host",
    type=click.Choice(list(FORMATS)),
    help="This coding agent's saved transcripts: all of yours, or those that --file names.",
)
@click.option("--archive", type=click.Path(), metavar="DIR", help="A folder that `hookbus archive` wrote.")
@click.option("--since", metavar="WHEN", help="Such as 6h, or a time. By itself, it reads the result stream.")
@click.option("--until", metavar="WHEN", help="Likewise. A time that names no zone is local.")
@click.option("--against", metavar="HOOKS", help="Compare with these hooks, not with the recorded verdicts.")
@click.option("--fail-on-change", is_flag=True, help="Exit with 1 if any event ends with another status.")
@click.option("--ignore-doubtful", is_flag=True, help="Do not fail on a change that masking may have caused.")
@click.option(
    "--clock",
    type=click.Choice(get_args(ClockName)),
    default="created",
    help="Go by each event's created_at (the default), or by when the bus recorded it.",
)
@click.option("--examples", type=click.IntRange(0, 100), default=3, metavar="N", help="Of each finding (3).")
@bus_options
@json_option
def backtest(
    hooks: str,
    path: str | None,
    host: str | None,
    archive: str | None,
    since: str | None,
    until: str | None,
    against: str | None,
    fail_on_change: bool,
    ignore_doubtful: bool,
    clock: ClockName,
    examples: int,
    url: str | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    """Show what HOOKS (hooks.yaml if left out) would have done with recorded events.

    Limits, budgets, breakers and sequences run too, on the events' own clock and a throwaway server.
    No live state is touched, and no webhook is called. With --json: one result to an event, in order.

    \b
    Examples:
      hookbus backtest --from claude-code --since 30d
      hookbus backtest new.yaml --since 6h
      hookbus backtest new.yaml --archive audit --since 30d
      hookbus backtest new.yaml --file calls.jsonl --against hooks.yaml --fail-on-change
    """
    if ((path or host) and archive) or not (path or host or archive or since):
        raise click.UsageError(
            "Name the events in one way: --file, --from, --archive, or --since for the bus's results."
        )
    if ignore_doubtful and not fail_on_change:
        raise click.UsageError("--ignore-doubtful goes with --fail-on-change.")
    if against and is_python(hooks) and hooks.rpartition(":")[0] == against.rpartition(":")[0]:
        raise click.UsageError(
            "Two HOOKS of one module would share their state. Put one in a file of its own."
        )
    with ExitStack() as closing:
        source: Source
        if host:
            source = TranscriptSource(host, path, _period(since, until, time.time))
        elif path:
            source = FileSource(closing.enter_context(EventFile(path)), _period(since, until, time.time))
        elif archive:
            source = ArchiveSource(Folder(archive), _period(since, until, time.time))
        else:
            bus = closing.enter_context(Bus(url, namespace))
            source = StreamSource(bus, _period(since, until, bus.now))
        replay = closing.enter_context(open_replay(hooks))
        second = closing.enter_context(open_replay(against)) if against else None
        run, summary = (
            Backtest(source, replay, second, clock),
            Summary(replay.hooks, replay.records, examples),
        )
        _count(run, source, summary, as_json)
    baseline = against or "the recorded verdicts"
    if as_json:
        note(_headline(summary, source.name, baseline))
    else:
        _print_report(summary, source.name, baseline)
    for text in (*_notes_on(summary), *run.notes):
        note(f"Note: {text}")
    if summary.bad_lines and not host:  # a transcript is nobody's mistake
        if path and summary.bad_lines == summary.statuses.total():
            note("If this is a coding agent's transcript, add --from claude-code or --from codex.")
        sys.exit(WRONG_USE)
    if fail_on_change and not summary.compared:
        raise ConfigError(
            "There was no verdict to compare. Give recorded results, or a policy with --against."
        )
    if fail_on_change and summary.changes.total() > (summary.doubtful_changes if ignore_doubtful else 0):
        sys.exit(BLOCKED)


def _period(since: str | None, until: str | None, now: Callable[[], float]) -> TimeRange:
    ends = {"since": moment("since", since, now), "until": moment("until", until, now)}
    period = TimeRange(**{end: seconds for end, seconds in ends.items() if seconds is not None})
    if period.since > period.until:
        raise ConfigError("--since is later than --until, so no event could count. Swap them.")
    return period


def _count(run: Backtest, source: Source, summary: Summary, as_json: bool) -> None:
    with ProgressBar(lambda: source.progress) as progress:
        for number, outcome in enumerate(run, 1):
            summary.add(outcome)
            if outcome.is_bad_input and summary.bad_lines <= _MOST_BAD_LINES_SHOWN:
                progress.hide()
                note(f"{source.name}, {outcome.item.place}: {summary.masked(outcome.result).reason}")
            if as_json:
                if sys.stdout.isatty():
                    progress.hide()
                print_json(summary.masked(outcome.result).to_dict() | _findings(outcome))
            progress.show(number)


def _findings(outcome: Replayed) -> dict[str, object]:
    return {
        "line": outcome.item.line,
        "position": outcome.item.fields.get("position"),
        "was": outcome.was and outcome.was._asdict(),
        "changed": outcome.is_changed,
        "doubted": outcome.doubted,
    }


def _headline(summary: Summary, source: str, baseline: str) -> str:
    if not summary.statuses:
        return f"There are no such events in {source}."
    counts = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.most_common())
    changes = f" {counted(summary.changes.total(), 'change')} against {baseline}." if summary.compared else ""
    return f"{counted(summary.statuses.total(), 'event')} in {source}: {counts}.{changes}"


def _print_report(summary: Summary, source: str, baseline: str) -> None:
    if summary.period:
        _print_counts("hook", summary.by_hook)
        busiest = sorted(summary.by_agent.items(), key=lambda pair: pair[1]["allowed"] - pair[1]["events"])
        _print_counts("agent", dict(busiest[:_MOST_AGENTS]), len(busiest) - _MOST_AGENTS)
        for hook, examples in summary.hook_examples.items():
            stops = sum(summary.by_hook[hook][how] for how in _STOPS)
            _print_examples(f"{hook} stops {counted(stops, 'event')}", examples, hook)
        if summary.altered:
            _print_changed_data(summary)
        for (was, now, by), count in summary.changes.most_common():
            title = f"Changed from {was} to {now}{f' ({by})' if by else ''}: {counted(count, 'event')}"
            _print_examples(title, summary.change_examples[was, now, by], by)
        click.echo(f"From {local_time(summary.period[0])} to {local_time(summary.period[1])}.")
        if summary.sessions and summary.has_all_sessions:
            click.echo(_sessions_line(Counter(summary.sessions.values())))
    click.secho(safe(_headline(summary, source, baseline)), bold=True)


def _sessions_line(sessions: Counter[str]) -> str:
    line = f"{sessions['stopped']:,} of {counted(sessions.total(), 'session')} met a stop or a question"
    return line + (f", and {sessions['unsure']:,} more may have." if sessions["unsure"] else ".")


def _notes_on(summary: Summary) -> Iterator[str]:
    if summary.doubtful:
        hooks = ", ".join(f"{hook} ({count:,})" for hook, count in summary.doubted.most_common())
        changes = f", {summary.doubtful_changes:,} of the changes among them" if summary.changes else ""
        yield (
            f"Masking or truncation may have changed {counted(summary.doubtful, 'answer')}{changes}. "
            f"These hooks read a masked, cut or dropped field: {hooks}. "
            "`records.keep` leaves a field readable."
        )
    if summary.bad_lines:
        yield f"{counted(summary.bad_lines, 'line')} could not be used."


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


def _print_changed_data(summary: Summary) -> None:
    click.secho(f"Hooks change the data of {counted(summary.altered, 'allowed event')}", bold=True)
    for outcome, fields in summary.altered_examples:
        click.echo(safe(f"  {_about(outcome)}: {brief(', '.join(fields))}"))
    click.echo()


def _about(outcome: Replayed) -> str:
    return "  ".join(filter(None, [outcome.item.place, outcome.result.source, outcome.result.name]))


def _print_examples(title: str, examples: list[Replayed], hook: str | None) -> None:
    click.secho(safe(title), bold=True)
    for outcome in examples:
        result = outcome.result
        reason = result.notes.get(hook or "") if hook in result.shadowed else result.reason
        doubt = "  (masked or cut)" if outcome.doubted else ""
        doubt += "  (may hang on the disk)" if outcome.item.lacks_facts else ""
        click.echo(safe(f"  {_about(outcome)}{doubt}{f': {brief(reason)}' if reason else ''}"))
        click.secho(safe(f"    {brief(to_json(result.data), 110)}"), dim=True)
    click.echo()
