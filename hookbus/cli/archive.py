"""`hookbus archive`: keeps results and admin acts on disk, and checks that record."""

from __future__ import annotations

import signal
import sys
from collections import Counter
from itertools import chain

import click
import structlog

from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from hookbus.archive.head import Head, read_heads
from hookbus.archive.verifying import Finding, Verification
from hookbus.bus.bus import Bus
from hookbus.cli.options import DURATION, bus_options, json_option, setting
from hookbus.cli.output import BLOCKED, note, print_json, safe
from hookbus.errors import AccessError, ConfigError, HookbusError, UnavailableError
from hookbus.logs import configure_logging
from hookbus.text.amounts import counted

_DAY = 86_400
_MOST_SHOWN = 50
_NO_HEAD = (
    "The bus has no head for this archive, so its end could have been cut off or rewritten. "
    "Check --url and --namespace. With --offline, the files are checked by themselves."
)


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False))
@setting("--retention", type=DURATION, help="Remove files older than this, such as 90d. Left out: keep all.")
@click.option("--once", is_flag=True, help="Catch up, and exit.")
@click.option("--verify", is_flag=True, help="Check the archive, and write nothing.")
@click.option("--offline", is_flag=True, help="With --verify: do without the head that the bus keeps.")
@bus_options
@json_option
def archive(
    directory: str,
    retention: float | None,
    once: bool,
    verify: bool,
    offline: bool,
    url: str | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    """Follow results and admin acts into DIR: a JSON Lines file for each day, masked and hash-chained.

    It goes on where it was after a crash, an outage or a full disk. --verify says where a line was edited
    or removed, an end cut off or a file lost, and then exits with 1.

    \b
    Examples:
      hookbus archive /var/lib/hookbus --retention 365d
      hookbus archive /var/lib/hookbus --verify
    """
    if (offline and not verify) or (once and verify):
        raise click.UsageError("--offline goes with --verify, and --once without it.")
    if retention is not None and retention < _DAY:
        raise click.UsageError("A file holds a day, so --retention is 1d or more, such as 90d.")
    folder = Folder(directory)
    try:
        with Bus(url, namespace) as bus:
            if verify:
                _verify(folder, None if offline else bus, as_json)
            else:
                _write(folder, bus, retention, once, as_json)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise folder.unusable(error) from None


def _write(folder: Folder, bus: Bus, retention: float | None, once: bool, as_json: bool) -> None:
    configure_logging()
    bus.load()  # a wrong address is an error now; an outage later is waited out
    archiver = Archiver(bus, folder, retention)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: archiver.stop())
    with folder.sole_use():
        if once:
            archiver.catch_up()
        else:
            structlog.get_logger("hookbus").info("Archiving", folder=str(folder.path), bus=str(bus.address))
            archiver.follow()
    counts = _counts(archiver.written)
    print_json(counts) if as_json else note(f"Archived {_in_words(counts)} to {folder.path}.")


def _verify(folder: Folder, bus: Bus | None, as_json: bool) -> None:
    outage: HookbusError | None = None
    try:
        head = _head_of(folder, bus) if bus else None
    except (UnavailableError, AccessError) as error:
        head, outage = None, error
    if not head and not folder.days():
        raise outage or ConfigError(f"There is no archive in {folder.path}. Check the path.")
    checked, problems = Verification(folder, head), 0
    no_head = [Finding("no_head", str(folder.path), None, _NO_HEAD)] if bus and not (head or outage) else []
    for number, finding in enumerate(chain(checked, no_head)):
        problems += finding.kind != "gap"
        if as_json:
            print_json(finding._asdict())
        elif number < _MOST_SHOWN or (finding.kind != "gap" and problems <= _MOST_SHOWN):
            place = f"{finding.file}:{finding.line}" if finding.line else finding.file
            click.echo(safe(f"{place}: {'Gap: ' if finding.kind == 'gap' else ''}{finding.message}"))
    _sum_up(checked, head, problems, as_json)
    if problems:
        sys.exit(BLOCKED)
    if outage:
        raise outage


def _head_of(folder: Folder, bus: Bus) -> Head | None:
    heads, start = read_heads(bus), folder.newest_start()
    here = [head for head in heads.values() if head.folder == folder.name]
    head = heads.get(start["archive"]) if start else max(here, key=lambda each: each.at, default=None)
    for other in here:
        if other is not head and other.seq:
            note(f"Warning: the bus knows of another archive at this path, of {other.seq:,} lines.")
    return head


def _sum_up(checked: Verification, head: Head | None, problems: int, as_json: bool) -> None:
    counts, days = _counts(checked.counts), checked.days
    if as_json:
        end = {"seq": checked.seq, "hash": checked.hash, "head_seq": head and head.seq}
        return print_json({"kind": "summary", "problems": problems, "files": len(days), **counts, **end})
    period = f", {days[0]} to {days[-1]}" if days else ""
    if problems:
        unshown = " --json lists them all." if problems > _MOST_SHOWN else ""
        return click.echo(
            f"{click.style('FAIL', fg='red')}  {counted(problems, 'problem')}{period}.{unshown}"
        )
    click.echo(f"{click.style('ok', fg='green')}  {_in_words(counts)}{period}.")
    click.echo(f"The chain ends at seq {checked.seq}, with the hash {checked.hash}.")
    if checked.removed_through:
        click.echo(safe(f"Retention has removed the files up to {checked.removed_through}."))
    if not head:
        note("Without the head on the bus, an end that was cut off or rewritten would not show.")
    elif checked.seq > head.seq:
        note(f"The head on the bus vouches for it up to seq {head.seq}. The lines after that are newer.")
    return None


def _counts(lines: Counter[str]) -> dict[str, int]:
    return {"results": lines["result"], "acts": lines["act"], "gaps": lines["gap"]}


def _in_words(counts: dict[str, int]) -> str:
    gaps = f", with {counted(counts['gaps'], 'gap')}" if counts["gaps"] else ""
    return f"{counted(counts['results'], 'result')} and {counted(counts['acts'], 'admin act')}{gaps}"
