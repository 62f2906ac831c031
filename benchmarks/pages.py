"""Writes a whole run into the docs, between markers, so that no figure there is typed by hand."""

import re
from pathlib import Path

from benchmarks import chart
from benchmarks.figures import Figure, Target
from benchmarks.report import Report, Row
from benchmarks.rows.side_by_side import PEERS

_RESULTS = "benchmarks/results.md"


def write_docs(report: Report, root: Path) -> None:
    page = root / "docs/performance.md"
    _fill(page, "headline", _headline(report))
    _fill(page, "figures", _targets(report))
    (root / _RESULTS).write_text(_results(report), "utf-8")
    page.with_suffix(".svg").write_text(chart.draw(report), encoding="utf-8")
    if "<!-- headline -->" in (readme := root / "README.md").read_text("utf-8"):
        _fill(readme, "headline", _headline(report))


def _fill(path: Path, marker: str, text: str) -> None:
    opening, closing = f"<!-- {marker} -->", f"<!-- /{marker} -->"
    filled, found = re.subn(
        f"(?s){opening}.*?{closing}", lambda _: f"{opening}\n{text}\n{closing}", path.read_text("utf-8")
    )
    if not found:
        raise ValueError(f"{path} needs the lines {opening} and {closing}.")
    path.write_text(filled, "utf-8")


def _headline(report: Report) -> str:
    def median(name: str) -> Figure:
        return report.rows["latency"].figure(f"{name}, median")

    rate = report.rows["throughput"].figure
    quickest = min(PEERS, key=lambda name: median(name).median)
    busiest = max(PEERS, key=lambda name: rate(name).median)
    return (
        f"On {report.machine['cores']} cores, a verdict over Redis takes **{median('hookbus')}** (median). "
        f"The bare Redis commands take {median('floor')}, and the quickest peer, {quickest}, "
        f"{median(quickest)}.\nOne worker process gives **{rate('hookbus')}** to 64 callers; "
        f"the best peer, {busiest}, gives {rate(busiest)}."
    )


def _targets(report: Report) -> str:
    missed = [(row, target) for row in report.rows.values() for target in row.targets if not target.is_met]
    return "\n".join(
        [
            f"Of {len(report.targets)} targets, {len(report.targets) - len(missed)} are met. "
            f"[The full results](../{_RESULTS}) have every figure, and the machine. These are missed:",
            "",
            "| Work | Measure | Figure | Target |\n|---|---|---|---|",
            *(f"| {row.title} | {each.label} | {each} | {each.wording} |" for row, each in missed),
        ]
    )


def _results(report: Report) -> str:
    rows = report.rows.values()
    return "\n".join(
        [
            "# Benchmark results",
            "",
            '`make bench ARGS="--write-docs"` writes this file. '
            "[Performance](../docs/performance.md) has the method.",
            "",
            f"The machine: {report.machine_in_words()} A turn lasted {report.plan.seconds:g} s. "
            f"Each figure is the median of {report.plan.rounds} rounds, with the lowest and highest round.",
            "",
            "| Work | Measure | Figure | Target | |\n|---|---|---|---|---|",
            *(line for row in rows for line in _lines(row)),
            *(f"| {row.title} | | not measured | | |" for row in rows if row.skipped),
            "",
        ]
    )


def _lines(row: Row) -> list[str]:
    lines = []
    for figure in row.figures:
        measured = f"{figure} ({figure.spread})" if figure.spread else str(figure)
        cells = ["" if lines else row.title, figure.label, measured]
        is_target = isinstance(figure, Target)
        cells += (figure.wording, "met" if figure.is_met else "**missed**") if is_target else ("", "")
        lines.append(f"| {' | '.join(cells)} |")
    return lines
