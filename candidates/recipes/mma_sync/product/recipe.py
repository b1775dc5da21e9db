"""The knobs from which a product's kernel is written."""

from dataclasses import dataclass
from enum import IntEnum

from candidates.allowed import Precision
from candidates.problem import Problem, Role
from candidates.recipes.family import Recipe
from candidates.recipes.geometry import CHUNK_BYTES
from candidates.recipes.geometry.iterators import ReadOrder, Route, can_take
from candidates.recipes.geometry.product import Input
from candidates.recipes.mma_sync.tensor_cores import WARP_SIZE, Cache
from candidates.space import Order, SharedLayout


class Schedule(IntEnum):
    """The order of copies, `ldmatrix` and `mma.sync` within one step along k."""

    sequential = 0
    interleaved = 1


class Tail(IntEnum):
    """The pipeline's epilogue: its last steps, which have nothing left to copy."""

    unpeeled = 0
    peeled = 1


class Misaligned(IntEnum):
    """How an input is read that has no aligned runs of a whole chunk.

    Where one way cannot serve an input, the one before it does.
    """

    gathered = 0  # an element at a time
    shifted = 1  # as the two aligned chunks around each run, which are shifted in registers
    narrow = 2  # by a `cp.async` of 4 or 8 bytes


@dataclass(frozen=True)
class ProductRecipe(Recipe):
    released = (
        "Recipe(tile_m={tile_m}, tile_n={tile_n}, tile_k={tile_k}, subgroups_m={subgroups_m}, "
        "subgroups_n={subgroups_n}, subgroups_k={subgroups_k}, stages={stages}, "
        "schedule=<Schedule.{schedule.name}: {schedule:d}>, tail=<Tail.{tail.name}: {tail:d}>, "
        "shared_layout=<SharedLayout.{shared_layout.name}: {shared_layout:d}>, "
        "order=<Order.{order.name}: {order:d}>, "
        "precision=<Precision.{precision.name}: {precision:d}>, "
        "misaligned=<Misaligned.{misaligned.name}: {misaligned:d}>, "
        "cache=<Cache.{cache.name}: {cache:d}>)"
    )

    tile_m: int
    tile_n: int
    tile_k: int
    subgroups_m: int
    subgroups_n: int
    subgroups_k: int
    stages: int
    schedule: Schedule
    tail: Tail
    shared_layout: SharedLayout
    order: Order
    precision: Precision
    misaligned: Misaligned = Misaligned.gathered
    cache: Cache = Cache.l2

    @property
    def threads(self) -> int:
        return self.subgroups_m * self.subgroups_n * self.subgroups_k * WARP_SIZE

    def warps_along(self, source: Input) -> int:
        return (self.subgroups_m, self.subgroups_n)[source.position]


def route_of(problem: Problem, role: Role, misaligned: Misaligned) -> Route:
    """The widest copy that an input can take. `ldmatrix` transposes only 16-bit elements."""
    smaller = {Misaligned.shifted: [0], Misaligned.narrow: [8, 4, 0]}.get(misaligned, [])
    can_transpose = problem.input_bits == 16
    accesses = [ReadOrder.ALONG_K, ReadOrder.ACROSS_K] if can_transpose else [ReadOrder.ALONG_K]
    routes = (Route(access, size) for size in (CHUNK_BYTES, *smaller) for access in accesses)
    usable = (route for route in routes if can_take(problem, role, route))
    return next(usable, Route(ReadOrder.GATHERED))
