"""The numbers and choices from which an attention's lowering is written."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

from candidates.allowed import Precision
from candidates.recipes.recipe import WARP_SIZE, Knobbed
from candidates.space import Order, SharedLayout


class Queries(IntEnum):
    """Where a warp keeps its queries from one step to the next."""

    registers = 0
    shared = 1


@dataclass(frozen=True)
class AttentionRecipe(Knobbed):
    """A workgroup takes `tile_m` queries, and `tile_k` keys at each step."""

    precision: ClassVar[Precision] = Precision.native
    order: ClassVar[Order] = Order.default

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

    @property
    def label(self) -> str:
        return f"attention_{self.tile_m}x{self.tile_k}"
