"""The knobs of the matrix-core space. Member names are the values that users see."""

from collections.abc import Sequence
from enum import IntEnum

from candidates.choices import Order, SharedLayout
from candidates.mma import Intrinsic
from candidates.space import Knob
from candidates.target import GpuTarget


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


def knobs_for(target: GpuTarget, intrinsics: Sequence[Intrinsic]) -> list[Knob]:
    # CUDA compiles the same binary whatever the prefetch depth, and has no waves per EU.
    amd_only = [Knob("prefetch"), Knob("waves_per_eu")] if target.is_amd else []
    return [
        Knob.among("pipeline", Pipeline),
        Knob("intrinsic", [intrinsic.name for intrinsic in intrinsics]),
        *map(Knob, ("tile_m", "tile_n", "tile_k", "subgroups_m", "subgroups_n")),
        Knob.among("promote", Promote),
        Knob.among("shared_layout", SharedLayout),
        Knob.among("order", Order),
        *amd_only,
    ]
