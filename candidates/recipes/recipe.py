"""A recipe: the few numbers and choices from which a whole lowering is written."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

from candidates.allowed import Precision
from candidates.problem import Role
from candidates.space import Order, SharedLayout

WARP_SIZE = 32
CHUNK_BYTES = 16  # what one thread copies at a time, and one row of an `ldmatrix` matrix
SLICE_BYTES = 32  # how far along k one `mma.sync` reaches
MMA_ROWS = 16
MMA_COLUMNS = 8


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


class Cache(IntEnum):
    """The nearest cache that keeps what a `cp.async` of a whole chunk reads."""

    l2 = 0
    l1 = 1


@dataclass(frozen=True)
class Knobbed:
    """Field names are those of the knobs."""

    @classmethod
    def of(cls, knobs: Mapping[str, int | str]) -> Self:
        def typed(kind: Any, value: int | str) -> Any:
            return int(value) if kind is int else kind[value]

        given = (each for each in fields(cls) if each.name in knobs)
        return cls(**{each.name: typed(each.type, knobs[each.name]) for each in given})

    @property
    def knobs(self) -> dict[str, int | str]:
        return {name: getattr(value, "name", value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Recipe(Knobbed):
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

    def tile(self, role: Role) -> int:
        return self.tile_m if role == "m" else self.tile_n

    @property
    def label(self) -> str:
        return f"{self.tile_m}x{self.tile_n}x{self.tile_k}"
