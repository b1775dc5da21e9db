"""The sections that tune shapes, and time them beside IREE's default and the vendor's library."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from benchmarks.release.figures import Json
from benchmarks.release.iree_tune import failures, with_nothing_stored
from tuner.shapes import parse_shape
from tuner.system.shipped import read_toml, shipped_files

HEADLINE = "suite:headline"
FAMILIES = (
    *("batched", "unaligned", "decode", "types", "fp8", "fused", "dequant", "chained", "moe"),
    *("split-k", "conv-forward", "conv-backward-data", "conv-backward-weight", "conv-1d-3d"),
    *("conv-grouped", "conv-depthwise"),
)
CPU_SHAPES = "gemm:512x1536x384,f32,nn", "gemm:512x1536x384,f32,tn", "gemm:500x1531x383,f32,nt"

_FP8, _FP8_TARGET = "fp8", "--target=sm_89"  # the default target has no 8-bit floats
_DEFAULT_KEPT = "default-kept", "not-tuned"


def measure_shapes(inputs: Sequence[str], options: Sequence[str], *effort: str) -> Json:
    """`options` go to both `tune` and `compare`, and `effort` to `tune` alone."""
    with with_nothing_stored() as iree_tune:
        report, seconds = iree_tune.tune(*inputs, *options, *effort)
        comparison = iree_tune.compare(*inputs, *options)
    return {
        "timer": report["timer"],
        "tuning_s": seconds,
        "trials": sum(row["trials"] for row in report["dispatches"]),
        "shapes": times_by_shape(report, comparison),
        "failures": failures(report, comparison),
    }


def measure_families(suites: Mapping[str, Sequence[str]], device: str, *effort: str) -> Json:
    """Takes each family's shapes. They are tuned together, but for those of 8-bit floats."""
    family_of = {shape: name for name, shapes in suites.items() if name != _FP8 for shape in shapes}
    groups = (list(family_of), [device]), (suites.get(_FP8), [device, _FP8_TARGET])
    runs = [measure_shapes(shapes, options, *effort) for shapes, options in groups if shapes]
    return {
        "timer": runs[0]["timer"],
        "tuning_s": sum(run["tuning_s"] for run in runs),
        "trials": sum(run["trials"] for run in runs),
        # The target respells `f8`, so those shapes alone come back under other names.
        "shapes": {
            shape: times | {"family": family_of.get(shape, _FP8)}
            for run in runs
            for shape, times in run["shapes"].items()
        },
        "failures": [failure for run in runs for failure in run["failures"]],
    }


def shapes_of(suite: str) -> list[str]:
    """As the reports spell them."""
    rows = read_toml(shipped_files("suites")[suite])["shapes"]
    return [str(parse_shape(row["shape"])) for row in rows]


def times_by_shape(report: Json, comparison: Json) -> dict[str, Json]:
    """A shape's time is that of all its dispatches, which are named `SHAPE#1` and so on.

    Times are `compare`'s, unless it could not run IREE's default. Then they are those of `tune`,
    which measures against a fallback.
    """
    rows = {row["name"]: row for row in report["dispatches"]}
    rows |= {row["name"]: row for row in comparison["dispatches"] if row["default_us"]}
    by_shape = defaultdict(list)
    for name, row in rows.items():
        by_shape[name.partition("#")[0]].append(row)
    return {shape: _times(dispatches) for shape, dispatches in by_shape.items()}


def _times(dispatches: Sequence[Json]) -> Json:
    """The vendor runs only the products. A gather is never timed, and is left out."""
    products = [row for row in dispatches if row["kind"] != "elementwise"]
    counted = [row for row in dispatches if row in products or row["default_us"]]
    return {
        "default_us": _total(row["default_us"] for row in counted),
        "tuned_us": _total(
            row["default_us" if row["status"] in _DEFAULT_KEPT else "tuned_us"] for row in counted
        ),
        "vendor_us": _total(row.get("vendor_us") for row in products),
    }


def _total(times_us: Iterable[float | None]) -> float | None:
    parts = list(times_us)
    return sum(filter(None, parts)) if parts and all(parts) else None
