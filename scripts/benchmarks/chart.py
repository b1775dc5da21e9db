"""Draws the README's chart."""

import json
from pathlib import Path

from tuner.system.files import read_text

_COLOURS = {"IREE's default": "#9aa0a6", "iree-tune": "#1a73e8", "cuBLAS or cuDNN": "#76b900"}


def chart(figures: Path, output: Path = Path("docs/headline.svg")) -> None:
    """A chart of what `headline --output` saved. Needs the `chart` extra."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    saved = json.loads(read_text(figures))
    rows = saved["dispatches"]
    names = [*(_label(each["name"]) for each in rows), "geometric mean"]
    tuned = [*(each["speedup"] for each in rows), saved["mean_speedup"]]
    shares = [*(each["vendor_share"] for each in rows), saved["mean_vendor_share"]]
    vendor = [ours / share for ours, share in zip(tuned, shares, strict=True)]

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    series = zip(_COLOURS.items(), ([1] * len(names), tuned, vendor), strict=True)
    for offset, ((label, colour), speeds) in enumerate(series, start=-1):
        places = [row + 0.27 * offset for row in range(len(names))]
        bars = axes.barh(places, speeds, height=0.27, color=colour, label=label)
        if offset >= 0:
            axes.bar_label(bars, fmt="%.2fx", padding=2, fontsize=8)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel(f"Speed over IREE's default, on one {saved['device']}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(_COLOURS), frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "headline"}):
        figure.savefig(output, metadata={"Date": None} if output.suffix == ".svg" else None)


def _label(shape: str) -> str:
    kind, _, rest = shape.partition(":")
    sizes, *_, layout = rest.split(",")
    return f"{kind} {sizes} {layout}"
