"""Draw the comparisons as bars, in an SVG that reads on a light page and a dark one."""

from html import escape
from statistics import median

from benchmarks.frameworks import FRAMEWORKS
from benchmarks.results import Result, rounded

PANELS = [
    ("conversation", 0, "CPU for a conversation, ms"),
    ("history", 0, "CPU for a long thread's step, ms"),
    ("history", 4, "Stored for that thread, MB"),
]
COLOURS = {"sayso": "#2563eb", "peer": "#8b95a5", "floor": "#cfd5de"}

_NAMES, _PANEL, _BAR, _TOP, _LINE = 180, 240, 175, 46, 26
_OUTLIER = 5
"""A bar longer than so many medians is broken, or it would flatten the rest."""


def chart(results: dict[str, Result]) -> str:
    panels = [(results[row], column, title) for row, column, title in PANELS if row in results]
    width, height = _NAMES + _PANEL * len(panels), _TOP + _LINE * len(FRAMEWORKS) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1f2937">',
        "<title>Sayso beside its peers. Shorter is better.</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for index, framework in enumerate(FRAMEWORKS):
        parts.append(_text(_NAMES - 10, _TOP + _LINE * index + 12, framework.name, 'text-anchor="end"'))
    for index, (result, column, title) in enumerate(panels):
        left = _NAMES + _PANEL * index
        parts += [_text(left, 28, title, 'font-weight="600"'), *_bars(result, column, left)]
    return "\n".join([*parts, "</svg>\n"])


def _bars(result: Result, column: int, left: int) -> list[str]:
    figures = result.column(column, [framework.name for framework in FRAMEWORKS])
    known = list(filter(None, figures.values())) or [1]
    longest = max(figure for figure in known if figure <= _OUTLIER * median(known))
    scale = _BAR / longest * (1 if longest == max(known) else 0.8)
    parts = []
    for index, framework in enumerate(FRAMEWORKS):
        top, figure = _TOP + _LINE * index, figures[framework.name]
        if figure is None:
            parts.append(_text(left, top + 12, "did not run", 'font-style="italic"'))
            continue
        length = min(figure * scale, _BAR)
        parts.append(
            f'<rect x="{left}" y="{top}" width="{length:.1f}" height="16" fill="{COLOURS[framework.side]}"/>'
        )
        if figure > longest:
            parts.append(f'<path d="M{left + _BAR - 20} {top + 17}l7 -18" stroke="#fff" stroke-width="4"/>')
        parts.append(_text(left + length + 6, top + 12, rounded(figure)))
    return parts


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}"{style and " "}{style}>{escape(words)}</text>'
