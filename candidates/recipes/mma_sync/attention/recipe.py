"""The knobs from which an attention's kernel is written."""

from dataclasses import dataclass
from enum import IntEnum

from candidates.recipes.family import Recipe
from candidates.recipes.mma_sync.tensor_cores import TENSOR_CORES, WARP_SIZE
from candidates.space import SharedLayout

SLICE = TENSOR_CORES["f16"].k


class Queries(IntEnum):
    """Where a warp keeps its queries from one step to the next."""

    registers = 0
    shared = 1


@dataclass(frozen=True)
class AttentionRecipe(Recipe):
    """A workgroup takes `tile_m` queries, and `tile_k` keys at each step."""

    released = (
        "AttentionRecipe(tile_m={tile_m}, tile_k={tile_k}, subgroups_m={subgroups_m}, "
        "subgroups_k={subgroups_k}, stages={stages}, "
        "queries=<Queries.{queries.name}: {queries:d}>, "
        "shared_layout=<SharedLayout.{shared_layout.name}: {shared_layout:d}>)"
    )

    tile_m: int
    tile_k: int
    subgroups_m: int
    subgroups_k: int
    stages: int
    queries: Queries
    shared_layout: SharedLayout

    @property
    def threads(self) -> int:
        return self.subgroups_m * self.subgroups_k * WARP_SIZE
