"""hookbus beside the floor and its peers, as an SVG of bars."""

from collections.abc import Iterator
from html import escape

from benchmarks.figures import Figure, number
from benchmarks.report import Report
from benchmarks.rows.side_by_side import PEERS

# Title, what is better, the row, and the label of each system's figure there.
_PANELS = (
    ("One caller, median", "ms, shorter is better", "latency", "{}, median"),
    ("One caller, 99th percentile", "ms, shorter is better", "latency", "{}, 99th percentile"),
    ("64 callers, one worker", "verdicts a second, longer is better", "throughput", "{}"),
)
_SYSTEMS = ("floor", "hookbus", *PEERS)
_MARGIN, _NAMES, _PANEL, _LONGEST_BAR, _TOP, _LINE, _BAR = 20, 86, 250, 180, 66, 28, 16

# It brings its own background, as a page's theme need not be the system's.
_STYLE = """<style>
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --ours: #2f81f7; --theirs: #b6bfc9 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --theirs: #4d5661 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
text.strong, text.hookbus { font-weight: 600 }
text.note { font-size: 12px; fill: var(--faint) }
rect { fill: var(--theirs) }
rect.paper { fill: var(--paper) }
rect.hookbus { fill: var(--ours) }
rect.floor { fill: none; stroke: var(--faint) }
path { stroke: var(--ink) }
</style>"""


def draw(report: Report) -> str | None:
    """None if the run has none of the rows that the chart shows."""
    panels = [panel for panel in _PANELS if panel[2] in report.rows]
    if not panels:
        return None
    systems = [name for name in _SYSTEMS if report.plan.with_peers or name not in PEERS]
    width, height = _MARGIN + _NAMES + len(_PANELS) * _PANEL, _TOP + len(systems) * _LINE + 36
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img">',
        "<title>Time to a verdict, and verdicts a second: hookbus, the floor and its peers</title>",
        _STYLE,
        f'<rect class="paper" width="{width}" height="{height}" rx="8"/>',
        *(_text(_MARGIN, _middle(line) + 4, name, name) for line, name in enumerate(systems)),
    ]
    for place, (title, better, row, label) in enumerate(panels):
        left = _MARGIN + _NAMES + place * _PANEL
        parts += _text(left, 32, title, "strong"), _text(left, 50, better, "note")
        parts += _bars(left, {name: report.rows[row].figure(label.format(name)) for name in systems})
    note = (
        f"Bars are medians of {report.plan.rounds} rounds; lines span the rounds. "
        "The floor is the bare Redis commands, with no features."
    )
    return "\n".join([*parts, _text(_MARGIN, height - 16, note, "note"), "</svg>", ""])


def _bars(left: int, figures: dict[str, Figure]) -> Iterator[str]:
    scale = _LONGEST_BAR / max(max(figure.rounds) for figure in figures.values())
    for line, (name, figure) in enumerate(figures.items()):
        y, length = _middle(line), figure.median * scale
        lowest, highest = left + min(figure.rounds) * scale, left + max(figure.rounds) * scale
        yield f'<rect class="{name}" x="{left}" y="{y - _BAR // 2}" width="{length:.1f}" height="{_BAR}"/>'
        yield f'<path d="M{lowest:.1f} {y}H{highest:.1f}"/>'
        yield _text(round(highest) + 6, y + 4, number(figure.median), name)


def _middle(line: int) -> int:
    return _TOP + line * _LINE + _LINE // 2


def _text(x: int, y: int, words: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x}" y="{y}">{escape(words)}</text>'
