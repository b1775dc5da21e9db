"""Each family of kernels, tuned, beside IREE's default and the vendor's library."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated

import typer

from benchmarks.headline import Output, inputs_and_options
from benchmarks.shape_times import (
    Compared,
    Reuse,
    Seconds,
    Survey,
    Times,
    Trials,
    finish,
    print_markdown,
    ratio,
    shapes_of,
)
from tuner.cli.exits import reporting_errors
from tuner.cli.terminal import number, percent

FAMILIES = (
    *("batched", "unaligned", "decode", "types", "fp8", "fused", "dequant", "chained", "moe"),
    *("split-k", "conv-forward", "conv-backward-data", "conv-backward-weight", "conv-1d-3d"),
    *("conv-grouped", "conv-depthwise"),
)
_COLUMNS = ("Family", "Shape", "Default us", "Tuned us", "Vendor us", "Speed-up", "Of vendor")

_Gains = tuple[float | None, float | None]  # the speed-up, and the share of the vendor's speed


def families(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FAMILY]... [OPTION]...",
            help="Suites' names, or shapes; then options for both `tune` and `compare`.",
        ),
    ] = None,
    trials: Trials = None,
    time: Seconds = None,
    compare: Compared = True,
    reuse: Reuse = None,
    output: Output = None,
    fp8_target: Annotated[str, typer.Option(help="The target for 8-bit floats.")] = "sm_89",
) -> None:
    """Each family's speed-up over IREE's default, and its share of the vendor's speed."""
    names, options = inputs_and_options(arguments, FAMILIES)
    with reporting_errors(verbose=False):
        suites = {name: shapes_of(name) for name in names}
        shapes = [each for suite in suites.values() for each in suite]
        times = Survey(options, trials, time, compare, reuse, output, fp8_target).measure(shapes)
    print_families({name: list(map(str, suite)) for name, suite in suites.items()}, times)
    finish(shapes, times)


def print_families(suites: Mapping[str, Sequence[str]], times: Mapping[str, Times]) -> None:
    gains = {shape: _gains(times[shape]) for suite in suites.values() for shape in suite}
    means = {name: _means(map(gains.__getitem__, suite)) for name, suite in suites.items()}

    def rows() -> Iterator[list[str]]:
        for name, suite in suites.items():
            for shape in suite:
                each = times[shape]
                figures = map(number, (each.default_us, each.tuned_us, each.vendor_us))
                yield [name, f"`{shape}`", *figures, *_shown(gains[shape])]
            yield [f"**{name}**", "geometric mean", "", "", "", *_shown(means[name])]

    print_markdown(_COLUMNS, rows())
    speedup, share = _shown(_means(means.values()))
    with_speedup, with_share = (sum(map(bool, each)) for each in zip(*means.values(), strict=True))
    print(f"Geometric mean over {with_speedup} families: {speedup} the default's speed.")
    print(f"Geometric mean over {with_share} families: {share} of the vendor's speed.")
    if known := [(gain, shape) for shape, (gain, _) in gains.items() if gain]:
        least, shape = min(known)
        print(f"Least speed-up: {number(least, 2, 'x')}, on `{shape}`.")


def _gains(times: Times) -> _Gains:
    return ratio(times.default_us, times.tuned_us), ratio(times.vendor_us, times.tuned_us)


def _means(gains: Iterable[_Gains]) -> _Gains:
    known = (list(filter(None, each)) for each in zip(*gains, strict=True))
    speedup, share = (statistics.geometric_mean(each) if each else None for each in known)
    return speedup, share


def _shown(gains: _Gains) -> tuple[str, str]:
    return number(gains[0], 2, "x"), percent(gains[1])
