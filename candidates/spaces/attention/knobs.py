"""The knobs of attention's space. Queries are m, keys are k, and the head of a value is n."""

from enum import IntEnum

from candidates.recipes.attention.recipe import Queries
from candidates.space import Knob, SharedLayout
from candidates.target import GpuTarget


class Pipeline(IntEnum):
    VectorDistribute = 0
    VectorDistributeScalar = 1
    Recipe = 2


def knobs_for(target: GpuTarget) -> list[Knob]:
    intrinsics = [*(each.name for each in target.intrinsics), "none"]
    counts = ("subgroups_m", "subgroups_n", "subgroups_k", "lanes_head", "vector", "stages")
    return [
        Knob.among("pipeline", Pipeline),
        *(Knob(name, intrinsics, len(intrinsics) - 1) for name in ("intrinsic_qk", "intrinsic_pv")),
        *(Knob(name, absent=1) for name in ("tile_m", "tile_n", "tile_k", *counts)),
        Knob.among("queries", Queries),
        Knob.among("shared_layout", SharedLayout),
        *([Knob("waves_per_eu")] if target.is_amd else []),
    ]
