"""What an unaligned size costs a tuned GEMM."""

import statistics
from dataclasses import replace

from benchmarks.headline import Output, Shapes, inputs_and_options
from benchmarks.shape_times import (
    Compared,
    Reuse,
    Seconds,
    Survey,
    Trials,
    finish,
    print_markdown,
    ratio,
    shapes_of,
)
from tuner.cli.exits import reporting_errors
from tuner.cli.terminal import number
from tuner.errors import InputError
from tuner.shapes import DYNAMIC, GemmShape, Shape

_ALIGNMENT = 128
# Each is one short of the same aligned GEMM, which so has no more work to do.
_ODD = ("2047x4096x2048", "2048x4095x2048", "2048x4096x2047", "2047x4095x2047")
_SHAPES = (
    "suite:unaligned",
    "gemm:2048x2048x4100,f16,nt",
    "gemm:1000x1000x1000,f16,nt",
    "gemm:1023x1023x1023,f16,nt",
    *(f"gemm:{sizes},f16,{layout}" for layout in ("nt", "nn") for sizes in _ODD),
)
_COLUMNS = ("Shape", "Tuned us", "Aligned shape", "Tuned us", "Ratio")


def unaligned(
    arguments: Shapes = None,
    trials: Trials = None,
    time: Seconds = None,
    compare: Compared = False,
    reuse: Reuse = None,
    output: Output = None,
) -> None:
    """Unaligned GEMMs against the next multiples of 128, both tuned."""
    inputs, options = inputs_and_options(arguments, _SHAPES)
    with reporting_errors(verbose=False):
        pairs = [(each, _aligned(each)) for each in shapes_of(*inputs)]
        shapes = [each for pair in pairs for each in pair]
        times = Survey(options, trials, time, compare, reuse, output).measure(shapes)
    rows, ratios = [], []
    for odd, even in pairs:
        odd_us, even_us = (times[str(each)].tuned_us for each in (odd, even))
        ratios.append(ratio(odd_us, even_us))
        cost = number(ratios[-1], 2, "x")
        rows.append([f"`{odd}`", number(odd_us), f"`{even}`", number(even_us), cost])
    print_markdown(_COLUMNS, rows)
    if known := list(filter(None, ratios)):
        print(f"Geometric mean {statistics.geometric_mean(known):.2f}x; worst {max(known):.2f}x.")
    finish(shapes, times)


def _aligned(shape: Shape) -> GemmShape:
    if not isinstance(shape, GemmShape) or DYNAMIC in (shape.m, shape.n, shape.k):
        raise InputError(f"'{shape}' is not a GEMM of static sizes.")
    m, n, k = (size + -size % _ALIGNMENT for size in (shape.m, shape.n, shape.k))
    return replace(shape, m=m, n=n, k=k)
