"""Reductions along rows on a GPU, by `VectorDistribute`: softmax, and layer and group norms."""

import functools

from iree.compiler import ir

from candidates.cost import streaming_time_us
from candidates.mlir import attributes
from candidates.mlir.attributes import Entry
from candidates.problem import Reduction
from candidates.space import Knob, Knobs, Space
from candidates.space.points import Points, ceil_div, powers_of_two
from candidates.space.tiling import basis, innermost, per_loop
from candidates.target import GpuTarget

_KNOBS = tuple(map(Knob, ("subgroups_m", "subgroups_k", "vector", "unroll")))
_MAX_ROWS = 8
_MAX_VECTOR = 8
_MAX_UNROLL = 10
_MAX_THREAD_ELEMENTS = 64
_ELEMENT_BYTES = 4  # read and written


def reduction_space(problem: Reduction, target: GpuTarget) -> Space:
    """A step along a row has `unroll` vectors for each thread of `subgroups_k` subgroups."""
    nest, lanes = problem.nest, target.subgroup_size
    counts = powers_of_two(_MAX_ROWS if nest.m else 1)
    rows = [n for n in counts if n == 1 or nest.is_divided_by(nest.m[-1], n)]
    points = Points.of_rows(["subgroups_m"], zip(rows)).vary(
        subgroups_k=range(1, target.max_threads // lanes + 1),
        vector=powers_of_two(_MAX_VECTOR),
        unroll=range(1, _MAX_UNROLL + 1),
    )
    along, length = points["subgroups_k"], nest.volume("k")
    step = along * lanes * points["vector"] * points["unroll"]
    is_exact = (length % step == 0) & nest.is_static("k")
    is_plain = (
        (points["unroll"] == 1) & (along & (along - 1) == 0) & (step < 2 * max(length, lanes))
    )
    points = points.select(
        (is_exact if is_exact.any() else is_plain & (length % points["vector"] == 0))
        & (points["subgroups_m"] * along * lanes <= target.max_threads)
        & (points["vector"] * points["unroll"] <= _MAX_THREAD_ELEMENTS)
    )

    along, held = points["subgroups_k"], points["vector"] * points["unroll"]
    traffic = _ELEMENT_BYTES * nest.volume("m") * length * (1 + 1 / points["vector"])
    # Subgroups that share a row meet at a barrier, which costs about as much as one more step.
    steps = ceil_div(length, along * lanes * held) * len(problem.row_ops) + (along > 1)
    workgroups = nest.volume("m") // points["subgroups_m"]
    threads = points["subgroups_m"] * along * lanes
    estimate = streaming_time_us(target.chip, traffic, workgroups, threads, steps)
    return Space(_KNOBS, points, estimate, functools.partial(_lower, problem, target))


def _lower(problem: Reduction, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest, lanes = problem.nest, target.subgroup_size
    rows, along, vector, unroll = (int(knobs[knob.name]) for knob in _KNOBS)
    (row,), across = nest.k, dict.fromkeys(nest.m[-1:], rows)

    def config(reduces: bool) -> dict[str, Entry]:
        level = "partial_reduction" if reduces else "serial"
        return {
            level: per_loop(nest, {row: along * lanes * vector * unroll}),
            "thread": per_loop(nest, {row: vector}),
            "lane_basis": basis(nest, {row: lanes}),
            "subgroup_basis": basis(nest, across | {row: along}),
        }

    root = config(reduces=True) | {"workgroup": innermost(nest, m=rows)}
    if others := [op for op in problem.row_ops.items() if op[0] != problem.outline.root]:
        root[attributes.OTHER_OPS] = [
            [at, attributes.gpu_lowering_config(config(reduces))] for at, reduces in others
        ]
    return attributes.gpu_compilation_info("VectorDistribute", root, rows * along * lanes, lanes)
