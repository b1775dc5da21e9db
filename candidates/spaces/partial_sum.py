"""The sum of a split's partial products on a GPU, by `TileAndFuse`.

IREE's default has four loads in flight for each thread, so with many parts it mostly waits.
"""

import functools

from iree.compiler import ir

from candidates.cost import streaming_time_us
from candidates.mlir import attributes
from candidates.problem import PartialSum
from candidates.space import Knob, Knobs, Space
from candidates.space.points import Points, ceil_div, divisors
from candidates.space.tiling import innermost, per_loop, spread_tile, tile_sizes
from candidates.target import GpuTarget

_KNOBS = tuple(map(Knob, ("tile", "vector", "unroll")))
_VECTORS = (1, 2, 4)
_SUBGROUPS = (1, 4)
_MAX_IN_FLIGHT = 64  # elements, for each thread


def sum_space(problem: PartialSum, target: GpuTarget) -> Space:
    """A thread loads `unroll` parts of `vector` elements at a time."""
    nest, parts = problem.nest, problem.nest.volume("k")
    rows = {
        (tile, vector, divisors(parts, _MAX_IN_FLIGHT // vector)[-1])
        for vector in _VECTORS
        for threads in (count * target.subgroup_size for count in _SUBGROUPS)
        for tile in tile_sizes(nest.extents("n"), vector, threads * vector)[-1:]
    }
    points = Points.of_rows([knob.name for knob in _KNOBS], sorted(rows))
    traffic = problem.input_bytes * parts * nest.volume("n")
    estimate = streaming_time_us(
        target.chip,
        traffic * (1 + 0.5 / points["vector"]),
        workgroups=ceil_div(nest.volume("n"), points["tile"]),
        threads=points["tile"] // points["vector"],
        steps=parts // points["unroll"],
    )
    return Space(_KNOBS, points, estimate, functools.partial(_lower, problem, target))


def _lower(problem: PartialSum, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest = problem.nest
    tile, vector, unroll = (int(knobs[knob.name]) for knob in _KNOBS)
    config = {
        "workgroup": per_loop(nest, spread_tile(nest, "n", tile)),
        "thread": innermost(nest, n=vector),
        "reduction": innermost(nest, k=unroll),
    }
    return attributes.gpu_compilation_info(
        "TileAndFuse", config, tile // vector, target.subgroup_size
    )
