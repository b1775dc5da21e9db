"""Puts the tables between the docs' marks."""

import re
from pathlib import Path

from benchmarks.release import tables
from benchmarks.release.figures import Figures
from tuner.errors import InputError

PAGES = Path("README.md"), Path("docs/performance.md")
CHART = Path("docs/headline.svg")
BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end of figures -->)", re.DOTALL)


def render_pages(root: Path, figures: Figures) -> dict[Path, str]:
    """What each file should hold."""

    def filled(block: re.Match[str]) -> str:
        opening, name, closing = block.groups()
        try:
            return f"{opening}\n{tables.BLOCKS[name](figures)}\n\n{closing}"
        except (KeyError, TypeError) as error:  # a field is absent, or null
            raise InputError(f"The table `{name}` lacks a figure ({error}).") from error

    pages = {root / page: BLOCK.sub(filled, (root / page).read_text("utf-8")) for page in PAGES}
    return pages | {root / CHART: tables.chart(figures)}
