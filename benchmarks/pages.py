"""Writes a whole run into the docs, between markers, so that no figure there is typed by hand."""

import re
from pathlib import Path

from benchmarks import chart
from benchmarks.figures import Figure, Target
from benchmarks.report import Report, Row
from benchmarks.rows.side_by_side import PEERS


def write_docs(report: Report, root: Path) -> None:
    page = root / "docs/performance.md"
    _fill(page, "headline", _headline(report))
    _fill(page, "figures", _figures(report))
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


def _figures(report: Report) -> str:
    missed = sum(not target.is_met for target in report.targets)
    rows = report.rows.values()
    return "\n".join(
        [
            f"Targets met: {len(report.targets) - missed}. Missed: {missed}. "
            f"Each figure is the median of {report.plan.rounds} rounds, with the lowest and highest round.",
            "",
            "| Work | Measure | Figure | Target | |\n|---|---|---|---|---|",
            *(line for row in rows for line in _lines(row, row.targets)),
            *(f"| {row.title} | | not measured | | |" for row in rows if row.skipped),
            "",
            "<details><summary>The figures behind these</summary>",
            "",
            "| Work | Measure | Figure |\n|---|---|---|",
            *(line for row in rows for line in _lines(row, [f for f in row.figures if f not in row.targets])),
            "",
            "</details>",
            "",
            f"The machine: {report.machine_in_words()} A turn lasted {report.plan.seconds:g} s.",
        ]
    )


def _lines(row: Row, figures: list[Figure]) -> list[str]:
    lines = []
    for figure in figures:
        measured = f"{figure} ({figure.spread})" if figure.spread else str(figure)
        cells = ["" if lines else row.title, figure.label, measured]
        if isinstance(figure, Target):
            cells += figure.wording, "met" if figure.is_met else "**missed**"
        lines.append(f"| {' | '.join(cells)} |")
    return lines
