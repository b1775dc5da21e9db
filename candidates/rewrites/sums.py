"""The sum of a split's partial products on a GPU, by `TileAndFuse`.

IREE's default has four loads in flight for each thread, so with many parts it mostly waits.
"""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from iree.compiler import ir

from candidates import attributes, mlir
from candidates.cost import streaming_time_us
from candidates.errors import UntunableError
from candidates.indexing import indexing_maps, loop_sizes, reduced_loops
from candidates.outline import Outline
from candidates.points import Points, ceil_div, divisors
from candidates.problem import ElementTypes, LoopNest, Outlined, Reduction
from candidates.recognition import operands, roots_of
from candidates.space import Knob, Knobs, Space
from candidates.target import GpuTarget
from candidates.tiling import per_loop, spread_tile, tile_sizes

_KNOBS = tuple(map(Knob, ("tile", "vector", "unroll")))
_VECTORS = (1, 2, 4)
_SUBGROUPS = (1, 4)
_MAX_IN_FLIGHT = 64  # elements, for each thread


@dataclass(frozen=True)
class PartialSum(Outlined):
    """In `nest`, k runs over the parts, and n over the result."""

    kind: ClassVar[str] = Reduction.kind


@mlir.context()
def read_sum(kernel: str) -> PartialSum:
    """From its function as a spec's matchers see it."""
    module = ir.Module.parse(kernel)
    function = module.body.operations[0].operation
    kind, roots = roots_of(function)
    if kind != PartialSum.kind or len(roots) > 1:
        raise UntunableError("IREE fuses the sum with more than an epilogue")
    (root,), sizes = roots, loop_sizes(roots[0])
    *kept, summed = range(len(sizes))
    if not kept or reduced_loops(root) != [summed]:
        raise UntunableError("IREE rearranges the sum's loops")
    element = operands.element_type(root.result)
    return PartialSum(
        types=ElementTypes(element, element, element),
        indexing_maps=str(indexing_maps(root)),
        nest=LoopNest(sizes, (), (), tuple(kept), (summed,), (kept[-1],) * 3),
        matched_sizes=(),
        description={"sizes": "x".join(map(str, sizes)), "dtype": element},
        tensors=operands.tensors(root),
        reads_whole_buffers=False,
        outline=Outline.of(function, root),
    )


def sum_space(problem: PartialSum, target: GpuTarget) -> Space:
    """A thread loads `unroll` parts of `vector` elements at a time."""
    nest, parts = problem.nest, problem.nest.volume("k")
    rows = {
        (
            tile_sizes(nest.extents("n"), vector, count * target.subgroup_size * vector)[-1],
            vector,
            unroll,
        )
        for vector in _VECTORS
        if nest.extents("n")[-1] % vector == 0
        for count in _SUBGROUPS
        for unroll in divisors(parts, _MAX_IN_FLIGHT // vector)[-1:]
    }
    points = Points.of_rows([knob.name for knob in _KNOBS], sorted(rows))
    traffic = mlir.bit_width(problem.types.lhs) / 8 * parts * nest.volume("n")
    estimate = streaming_time_us(
        target.chip,
        np.asarray(traffic * (1 + 0.5 / points["vector"])),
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
        "thread": per_loop(nest, dict.fromkeys(nest.n, 1) | {nest.n[-1]: vector}),
        "reduction": per_loop(nest, {nest.k[0]: unroll}),
    }
    launch = attributes.GpuLaunch(
        pipeline="TileAndFuse",
        threads=math.ceil(tile / vector / target.subgroup_size) * target.subgroup_size,
        subgroup_size=target.subgroup_size,
        implicit_gemm=False,
        pad_shared_memory=True,
    )
    return attributes.gpu_compilation_info(config, launch)
