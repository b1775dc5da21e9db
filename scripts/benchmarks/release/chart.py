"""Draws the README's chart, as plain SVG."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape

_COLOURS = "#9aa0a6", "#1a73e8", "#f29900", "#76b900"
_WIDTH, _LABELS, _LONGEST_BAR = 760, 210, 490  # in pixels, as are the next
_LEGEND, _BAR, _GAP = 60, 11, 12


def bar_chart(title: str, series: Sequence[str], groups: Mapping[str, Sequence[float]]) -> str:
    """Each group has a bar for each series. A value is a speed-up."""
    pitch = len(series) * _BAR + _GAP
    height = _LEGEND + len(groups) * pitch
    scale = _LONGEST_BAR / max(map(max, groups.values()))

    def marks() -> Iterator[str]:
        yield _box(0, 0, _WIDTH, height, "white")  # the text is dark on any page
        yield _text(_LABELS, 20, title, 'font-weight="bold"')
        for position, name in enumerate(series):
            left = _LABELS + position * 125
            yield _box(left, 34, _BAR, _BAR, _COLOURS[position])
            yield _text(left + _BAR + 5, 44, name)
        for row, (label, values) in enumerate(groups.items()):
            top = _LEGEND + row * pitch
            yield _text(_LABELS - 8, top + (pitch - _GAP) // 2 + 4, label, 'text-anchor="end"')
            for position, value in enumerate(values):
                y, length = top + position * _BAR, round(value * scale)
                yield _box(_LABELS, y, length, _BAR - 1, _COLOURS[position])
                yield _text(_LABELS + length + 4, y + _BAR - 2, f"{value:.2f}x", 'font-size="10"')

    size = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([svg, *marks(), "</svg>\n"])


def _box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
