"""LLaMA's decode GEMMs, as a share of the memory bandwidth that the device really has."""

import statistics
from collections.abc import Sequence
from contextlib import closing

from benchmarks.bandwidth import Bandwidth, BandwidthMeter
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
from tuner.cli.terminal import number, percent
from tuner.shapes import Shape
from tuner.system.worker import Worker, WorkerError

_SHAPES = (
    "suite:decode",
    "gemm:2x4096x14336,bf16,nt",
    "gemm:4x14336x4096,bf16,nt",
    "gemm:16x14336x4096,bf16,nt",
)
_COLUMNS = ("Shape", "MB", "Tuned us", "Tuned GB/s", "Default", "Tuned", "Vendor")
_METER_TIMEOUT_S = 120


def decode(
    arguments: Shapes = None,
    device: str = "cuda://0",
    trials: Trials = None,
    time: Seconds = None,
    compare: Compared = True,
    reuse: Reuse = None,
    output: Output = None,
) -> None:
    """GEMMs of 1 to 16 rows against the measured memory bandwidth. Needs PyTorch."""
    inputs, options = inputs_and_options(arguments, _SHAPES)
    with reporting_errors(verbose=False):
        shapes, bandwidth = shapes_of(*inputs), _measure_bandwidth(device)
        survey = Survey([*options, f"--device={device}"], trials, time, compare, reuse, output)
        times = survey.measure(shapes)
    peak = max(bandwidth.read_gbps, bandwidth.copy_gbps) if bandwidth else None

    def rate(shape: Shape, time_us: float | None) -> float | None:
        return ratio(shape.traffic_bytes / 1000, time_us)

    def row(shape: Shape) -> list[str]:
        each = times[str(shape)]
        figures = shape.traffic_bytes / 1e6, each.tuned_us, rate(shape, each.tuned_us)
        rates = (rate(shape, us) for us in (each.default_us, each.tuned_us, each.vendor_us))
        return [f"`{shape}`", *map(number, figures), *(percent(ratio(r, peak)) for r in rates)]

    print_markdown(_COLUMNS, map(row, shapes))
    shares = (ratio(rate(each, times[str(each)].tuned_us), peak) for each in shapes)
    if known := list(filter(None, shares)):
        mean, least = map(percent, (statistics.geometric_mean(known), min(known)))
        print(f"Tuned: {mean} of the bandwidth in the geometric mean, and {least} at least.")
    if bandwidth:
        _print_bandwidth(bandwidth, shapes)
    finish(shapes, times)


def _measure_bandwidth(uri: str) -> Bandwidth | None:
    with closing(Worker(BandwidthMeter)) as meter:
        try:
            return meter.call(_METER_TIMEOUT_S, BandwidthMeter.measure, uri)
        except WorkerError as error:
            print(f"The bandwidth could not be measured ({error}).")
            return None


def _print_bandwidth(bandwidth: Bandwidth, shapes: Sequence[Shape]) -> None:
    read, copy = map(number, (bandwidth.read_gbps, bandwidth.copy_gbps))
    print(f"Shares are of the faster of a read ({read} GB/s) and a copy ({copy} GB/s),", end=" ")
    print(f"timed by {bandwidth.timer}.")
    for each in shapes:
        if each.traffic_bytes < 2 * bandwidth.cache_bytes:
            print(f"- `{each}`: it is under twice the L2 cache's size, so its share flatters it")
