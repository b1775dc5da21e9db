"""The knobs of the matrix-core space. Member names are the values that users see."""

from collections.abc import Sequence
from enum import IntEnum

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


class SharedLayout(IntEnum):
    """How shared memory avoids bank conflicts."""

    padded = 0
    plain = 1
    swizzled = 2


class Order(IntEnum):
    """The order in which workgroups walk the result."""

    default = 0
    transposed = 1


def knobs_for(target: GpuTarget, intrinsics: Sequence[Intrinsic]) -> list[Knob]:
    # CUDA compiles the same binary whatever the prefetch depth, and has no waves per EU.
    amd_only = [Knob("prefetch"), Knob("waves_per_eu")] if target.is_amd else []
    return [
        _choice("pipeline", Pipeline),
        Knob("intrinsic", [intrinsic.name for intrinsic in intrinsics]),
        *map(Knob, ("tile_m", "tile_n", "tile_k", "subgroups_m", "subgroups_n")),
        _choice("promote", Promote),
        _choice("shared_layout", SharedLayout),
        _choice("order", Order),
        *amd_only,
    ]


def _choice(name: str, options: type[IntEnum]) -> Knob:
    return Knob(name, [option.name for option in options])
