"""`hookbus backtest`: what a policy would have done."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import get_args

import click

from hookbus.archive.files import Folder
from hookbus.bus.bus import Bus
from hookbus.cli.backtest_report import headline, notes_on, print_report
from hookbus.cli.options import bus_options, json_option, moment
from hookbus.cli.output import BLOCKED, WRONG_USE, note, print_json
from hookbus.cli.progress import FileProgress
from hookbus.errors import ConfigError
from hookbus.event_files.reading import EventFile
from hookbus.policy.backtest.replay import open_replay
from hookbus.policy.backtest.run import Backtest, ClockName, Outcome
from hookbus.policy.backtest.sources import (
    ArchiveSource,
    FileSource,
    Period,
    Source,
    StreamSource,
    TranscriptSource,
)
from hookbus.policy.backtest.tally import Tally
from hookbus.policy.backtest.transcripts import FORMATS
from hookbus.policy.sources import is_python

_MOST_BAD_LINES_SHOWN = 20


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
        run, tally = Backtest(source, replay, second, clock), Tally(replay.hooks, replay.records, examples)
        _count(run, source, tally, as_json)
    baseline = against or "the recorded verdicts"
    if as_json:
        note(headline(tally, source.name, baseline))
    else:
        print_report(tally, source.name, baseline)
    for text in (*notes_on(tally), *run.notes):
        note(f"Note: {text}")
    if tally.bad_lines and not host:  # a transcript is nobody's mistake
        if path and tally.bad_lines == tally.statuses.total():
            note("If this is a coding agent's transcript, add --from claude-code or --from codex.")
        sys.exit(WRONG_USE)
    if fail_on_change and not tally.compared:
        raise ConfigError(
            "There was no verdict to compare. Give recorded results, or a policy with --against."
        )
    if fail_on_change and tally.changes.total() > (tally.doubtful_changes if ignore_doubtful else 0):
        sys.exit(BLOCKED)


def _period(since: str | None, until: str | None, now: Callable[[], float]) -> Period:
    ends = {"since": moment("since", since, now), "until": moment("until", until, now)}
    period = Period(**{end: seconds for end, seconds in ends.items() if seconds is not None})
    if period.since > period.until:
        raise ConfigError("--since is later than --until, so no event could count. Swap them.")
    return period


def _count(run: Backtest, source: Source, tally: Tally, as_json: bool) -> None:
    with FileProgress(source) as progress:
        for number, outcome in enumerate(run, 1):
            tally.add(outcome)
            if outcome.is_bad_input and tally.bad_lines <= _MOST_BAD_LINES_SHOWN:
                progress.hide()
                note(f"{source.name}, {outcome.item.place}: {tally.masked(outcome.result).reason}")
            if as_json:
                if sys.stdout.isatty():
                    progress.hide()
                print_json(tally.masked(outcome.result).to_dict() | _findings(outcome))
            progress.show(number)


def _findings(outcome: Outcome) -> dict[str, object]:
    return {
        "line": outcome.item.line,
        "position": outcome.item.fields.get("position"),
        "was": outcome.was and outcome.was._asdict(),
        "changed": outcome.is_changed,
        "doubted": outcome.doubted,
    }
