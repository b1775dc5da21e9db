"""Turns the saved figures into the docs' tables and the README's chart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import geometric_mean, median

from benchmarks.release.chart import bar_chart
from benchmarks.release.figures import Figures, Json
from benchmarks.release.shapes import FAMILIES

_TIMES = "Default, us", "Tuned, us", "Vendor, us", "Speed-up", "Of vendor"
_MEAN = "**Geometric mean**"


def summary(figures: Figures) -> str:
    """The README's."""
    headline, model, cpu = figures["headline"], figures["model"], figures["cpu"]
    shapes = list(_with_triton(figures).values())

    def row(label: str, section: Json, rows: Iterable[Json], time: str = "tuned_us") -> list[str]:
        return [label, *_gains(rows, time), _seconds(section)]

    rows = [
        row(f"{len(shapes)} SDXL and LLaMA shapes", headline, shapes),
        row("The same, by autotuned Triton", figures["triton"], shapes, "triton_us"),
        ["The SDXL UNet, one step", _speedup(model["step"]["speedup"]), "", _seconds(model)],
        row(f"{len(cpu['shapes'])} GEMMs on {cpu['cores']} CPU cores", cpu, cpu["shapes"].values()),
    ]
    triton, vendor = (
        sum((_ratio(times, "tuned_us", peer) or 0) > 1 for times in shapes)
        for peer in ("triton_us", "vendor_us")
    )
    columns = "Input", "Over IREE's default", "Of the vendor's speed", "Tuning time"
    return (
        f"{_table(columns, rows)}\n\nThe GPU is one {headline['gpu']}. Of the {len(shapes)} "
        f"shapes, Triton is faster than iree-tune on {triton}, and the vendor on {vendor}."
    )


def headline(figures: Figures) -> str:
    shapes = _with_triton(figures)
    rows = [
        [f"`{shape}`", *_times(times), _number(times["triton_us"]), _of_triton([times])]
        for shape, times in shapes.items()
    ]
    rows.append([*_means(shapes.values()), "", _of_triton(shapes.values())])
    ours, triton = figures["headline"], figures["triton"]
    median_s = median(times["tuning_s"] for times in triton["shapes"].values())
    return (
        f"{_table(['Shape', *_TIMES, 'Triton, us', 'Of Triton'], rows)}\n\n"
        f"{_effort(ours)} That is {ours['trials'] / ours['tuning_s']:.0f} trials a second. "
        f"Triton's tuning took {_seconds(triton)}, and {median_s:.1f} s for the median shape."
    )


def model(figures: Figures) -> str:
    section, by_kind = figures["model"], defaultdict(list)
    for dispatch in section["searched"]:
        by_kind[dispatch["kind"]].append(dispatch)

    def row(kind: str, dispatches: Sequence[Json]) -> list[str]:
        default_ms, tuned_ms = (
            sum(row["calls"] * (row[time] or row["default_us"] or 0) for row in dispatches) / 1000
            for time in ("default_us", "tuned_us")
        )
        label = f"Searched dispatches: {len(dispatches)} `{kind}`"
        return [label, _number(default_ms), _number(tuned_ms), _speedup(default_ms / tuned_ms)]

    step = section["step"]
    whole = _number(step["default_ms"]), _number(step["tuned_ms"]), _speedup(step["speedup"])
    rows = [["**One step**", *whole], *(row(*pair) for pair in sorted(by_kind.items()))]
    return (
        f"{_table(['', 'Default, ms', 'Tuned, ms', 'Speed-up'], rows)}\n\n{_effort(section)} "
        f"The spec moved the output by {step['error']['relative']:.2%} of its root mean square."
    )


def families(section: Json) -> str:
    shapes = section["shapes"]
    in_order = sorted(shapes.items(), key=lambda pair: FAMILIES.index(pair[1]["family"]))
    rows = [[times["family"], f"`{shape}`", *_times(times)] for shape, times in in_order]
    table = _table(["Suite", "Shape", *_TIMES], [*rows, ["", *_means(shapes.values())]], labels=2)
    return f"{table}\n\n{_effort(section)}"


def cpu(figures: Figures) -> str:
    shapes = figures["cpu"]["shapes"]
    rows = [[f"`{shape}`", *_times(times)] for shape, times in shapes.items()]
    table = _table(["Shape", *_TIMES], [*rows, _means(shapes.values())])
    return f"{table}\n\n{_effort(figures['cpu'])}"


def search(figures: Figures) -> str:
    gpu, host = (figures["search"]["devices"][name] for name in ("GPU", "CPU"))
    budgets = "8", "16", "64"
    columns = ["Strategy", *(f"{device}, {n}" for device in ("GPU", "CPU") for n in budgets)]
    rows = [
        [
            f"`{name}`",
            *(f"{on['share_of_best'][name][n]:.1%}" for on in (gpu, host) for n in budgets),
        ]
        for name in gpu["share_of_best"]
    ]
    stops = (
        "{trials:.0f} trials at {share_of_best:.1%}".format(**on["stop"]) for on in (gpu, host)
    )
    sentence = "Left to itself, the search stops after {} on the GPU, and after {} on the CPU."
    return f"{_table(columns, rows)}\n\n{sentence.format(*stops)}"


def machines(figures: Figures) -> str:
    sections = defaultdict(list)
    for name, section in figures.items():
        hardware = section.get("gpu"), f"{section['cores']} cores of {section['cpu']}"
        software = ", ".join(map(" ".join, section["software"].items()))
        origin = ", ".join(filter(None, hardware)), software, section["commit"], section["date"]
        sections[origin].append(f"`{name}` ({section['section_s']:.0f} s)")
    rows = ([", ".join(names), *origin] for origin, names in sections.items())
    return _table(["Sections", "Hardware", "Software", "Commit", "Date"], rows, labels=5)


BLOCKS: Mapping[str, Callable[[Figures], str]] = {
    block.__name__: block for block in (summary, headline, model, cpu, search, machines)
}


def chart(figures: Figures) -> str:
    series = {
        "IREE's default": "default_us",
        "iree-tune": "tuned_us",
        "Triton": "triton_us",
        "cuBLAS or cuDNN": "vendor_us",
    }
    shapes = _with_triton(figures)
    groups = {_short_name(shape): [times] for shape, times in shapes.items()}
    speedups = {
        label: [_mean(rows, "default_us", time) or 0 for time in series.values()]
        for label, rows in (groups | {"geometric mean": list(shapes.values())}).items()
    }
    title = f"Speed over IREE's default, on an {figures['headline']['gpu']}"
    return bar_chart(title, list(series), speedups)


def _short_name(shape: str) -> str:
    kind, _, rest = shape.partition(":")
    sizes, *_, layout = rest.split(",")
    return f"{kind} {sizes} {layout}"


def _with_triton(figures: Figures) -> dict[str, Json]:
    ours, triton = figures["headline"]["shapes"], figures["triton"]["shapes"]
    return {shape: times | triton[shape] for shape, times in ours.items()}


def _effort(section: Json) -> str:
    effort = f"Tuning took {_seconds(section)} and {section['trials']:,} trials."
    return " ".join([effort, *(f"Failed: `{failure}`." for failure in section["failures"])])


def _times(times: Json) -> list[str]:
    fields = "default_us", "tuned_us", "vendor_us"
    return [*(_number(times[field]) for field in fields), *_gains([times])]


def _means(rows: Iterable[Json]) -> list[str]:
    return [_MEAN, "", "", "", *_gains(rows)]


def _gains(rows: Iterable[Json], time: str = "tuned_us") -> tuple[str, str]:
    """The speed-up over IREE's default, and the share of the vendor's speed."""
    rows = list(rows)
    return _speedup(_mean(rows, "default_us", time)), _share(_mean(rows, "vendor_us", time))


def _of_triton(rows: Iterable[Json]) -> str:
    return _share(_mean(rows, "triton_us", "tuned_us"))


def _mean(rows: Iterable[Json], numerator: str, denominator: str) -> float | None:
    """Over the rows that have both times."""
    ratios = [ratio for times in rows if (ratio := _ratio(times, numerator, denominator))]
    return geometric_mean(ratios) if ratios else None


def _ratio(times: Json, numerator: str, denominator: str) -> float | None:
    above, below = times[numerator], times[denominator]
    return above / below if above and below else None


def _number(value: float | None) -> str:
    return f"{value:,.1f}" if value else ""


def _speedup(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def _share(ratio: float | None) -> str:
    return f"{ratio:.0%}" if ratio else ""


def _seconds(section: Json) -> str:
    return f"{section['tuning_s']:.0f} s"


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The first columns are labels, and the others are numbers."""
    header, *body = (f"| {' | '.join(cells)} |" for cells in (columns, *rows))
    rule = "|" + "---|" * labels + "---:|" * (len(columns) - labels)
    return "\n".join([header, rule, *body])
