"""The knobs of the matrix-core space. Member names are the values that users see."""

from collections.abc import Sequence
from enum import IntEnum

from candidates.problem import Conv, Problem
from candidates.space import Convolution, Knob, Order, SharedLayout
from candidates.target import GpuTarget, Intrinsic


class Pipeline(IntEnum):
    TileAndFuse = 0
    VectorDistribute = 1


class Promote(IntEnum):
    """Which operands pass through shared memory."""

    inputs = 0
    inputs_and_result = 1
    lhs = 2
    rhs = 3

    @property
    def operands(self) -> list[int]:
        return [[0, 1], [0, 1, 2], [0], [1]][self]


class Loads(IntEnum):
    """How AMD's chips bring the inputs' tiles to shared memory."""

    plain = 0
    cache_swizzled = 1  # rows a fixed stride apart are spread over the cache's channels
    direct_to_lds = 2  # without passing through registers


def has_groups(problem: Problem) -> bool:
    return isinstance(problem, Conv) and bool(problem.nest.batch)


def knobs_for(problem: Problem, target: GpuTarget, intrinsics: Sequence[Intrinsic]) -> list[Knob]:
    # CUDA compiles the same binary whatever these say.
    amd_only = [Knob("prefetch"), Knob("waves_per_eu"), Knob.among("loads", Loads)]
    groups = [Knob("tile_g", absent=1), Knob("subgroups_g", absent=1)]
    return [
        Knob.among("pipeline", Pipeline),
        *([Knob.among("convolution", Convolution)] if isinstance(problem, Conv) else []),
        Knob("intrinsic", [intrinsic.name for intrinsic in intrinsics]),
        *map(Knob, ("tile_m", "tile_n", "tile_k", "subgroups_m", "subgroups_n")),
        *(groups if has_groups(problem) else []),
        Knob.among("promote", Promote),
        Knob.among("shared_layout", SharedLayout),
        Knob.among("order", Order),
        *(amd_only if target.is_amd else []),
    ]
