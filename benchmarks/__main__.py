"""The benchmark's command."""

import json
import os
import pkgutil
import signal
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks import chart, pages, rows, stage
from benchmarks.figures import FULL_ROUNDS, FULL_SECONDS, CannotMeasureError, Plan
from benchmarks.report import Report, Row, describe_machine
from benchmarks.workload import WrongVerdictError

ROWS = {
    row.__name__: row
    for module in pkgutil.iter_modules(rows.__path__, f"{rows.__name__}.")
    for row in import_module(module.name).ROWS
}


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--only", multiple=True, type=click.Choice(list(ROWS)), help="A row to run. Can be repeated.")
@click.option("--rounds", type=click.IntRange(1), default=FULL_ROUNDS, help="Turns for each side.")
@click.option("--seconds", type=click.FloatRange(0.01, 60), default=FULL_SECONDS, help="Of one turn.")
@click.option("--without-peers", is_flag=True, help="Leave out FastStream, taskiq and Celery.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/bench",
    help="For the JSON and the chart.",
)
@click.option("--write-docs", is_flag=True, help="Put this run into docs/performance.md and the README.")
def main(
    only: tuple[str, ...], rounds: int, seconds: float, without_peers: bool, out: Path, write_docs: bool
) -> None:
    """Measure hookbus, and say of each target whether it is met. A wrong verdict ends the run.

    \b
    Example:
      python -m benchmarks --only latency --rounds 3 --seconds 1
    """
    if write_docs and (only or without_peers):
        raise click.UsageError("--write-docs needs a whole run. Leave out --only and --without-peers.")
    if not without_peers and not all(map(find_spec, ("faststream", "taskiq_redis", "celery"))):
        raise click.UsageError("The peers are not installed. Run `make bench`, or pass --without-peers.")
    for name in [name for name in os.environ if name.startswith("HOOKBUS_") and "_TEST_" not in name]:
        del os.environ[name]  # default settings, and never the developer's own bus
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that servers and workers end too

    plan = Plan(rounds, seconds, with_peers=not without_peers)
    report = Report(plan, describe_machine(plan))
    click.echo(f"{report.machine_in_words()}\nMedians of {rounds} rounds, then the lowest and highest round.")
    for name in only or ROWS:
        report.rows[name] = _run(name, plan)

    out.mkdir(parents=True, exist_ok=True)
    (out / "figures.json").write_text(json.dumps(report.to_dict(), indent=2) + "\n")
    if drawing := chart.draw(report):
        (out / "chart.svg").write_text(drawing, encoding="utf-8")
    else:
        (out / "chart.svg").unlink(missing_ok=True)  # an earlier run's
    if write_docs:
        pages.write_docs(report, stage.ROOT)
    met = sum(target.is_met for target in report.targets)
    click.echo(f"\n{met} of {len(report.targets)} targets met. The figures are in {out}.")


def _run(name: str, plan: Plan) -> Row:
    title, start = ROWS[name].__doc__.splitlines()[0], time.monotonic()
    click.secho(f"\n{title} ({name})", bold=True)
    figures, skipped = [], None
    try:
        figures = list(ROWS[name](plan))
    except CannotMeasureError as error:
        skipped = str(error)
    except WrongVerdictError as error:
        raise click.ClickException(f"A verdict was wrong, so this run counts for nothing. {error}") from None
    row = Row(title, figures, round(time.monotonic() - start, 1), skipped)
    click.echo("\n".join(row.lines()))
    return row


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
