"""The CPU's knobs, and how a problem lies in its vector registers."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from candidates.mlir import bit_width
from candidates.problem import Conv, LoopNest, Problem, Role
from candidates.space import Knob
from candidates.space.points import Column, Points, ceil_div
from candidates.target import CpuTarget


class Edges(IntEnum):
    """What becomes of a register tile that overhangs the problem."""

    peeled = 0
    masked = 1


# A cache tile of 0 leaves its loop as it is.
KNOBS = (
    *map(Knob, ("tile_m", "tile_n", "vector_m", "vector_n", "vector_k")),
    *map(Knob, ("cache_m", "cache_n", "cache_k")),
    Knob.among("edges", Edges),
)


@dataclass(frozen=True)
class Layout:
    problem: Problem
    target: CpuTarget

    @property
    def is_conv(self) -> bool:
        return isinstance(self.problem, Conv)

    @property
    def nest(self) -> LoopNest:
        """A depthwise convolution has one filter to a group, so its groups take their place."""
        nest = self.problem.nest
        return replace(nest, batch=(), n=nest.batch) if self.is_conv and not nest.n else nest

    @property
    def lanes(self) -> int:
        return self.target.vector_bytes * 8 // bit_width(self.problem.types.accumulator)

    @property
    def along(self) -> Role:
        """The role that lies along the vector lanes. Its indices are called columns."""
        return "m" if self.nest.contiguous[2] in self.nest.m else "n"

    @property
    def across(self) -> Role:
        """The role that is broadcast. Its indices are called rows."""
        return "n" if self.along == "m" else "m"

    def extent(self, role: Role) -> int:
        """The size of the role's innermost loop, which is the one that the knobs tile."""
        return self.nest.inner_size(role)

    def is_k_contiguous(self, role: Role) -> bool:
        """Whether the input that has this role is stored `k`-fastest."""
        return self.nest.is_k_contiguous(0 if role == "m" else 1)

    def registers(self, points: Points, level: str) -> Column:
        """The vectors that the result's `tile` or `vector` takes."""
        rows, columns = points[f"{level}_{self.across}"], points[f"{level}_{self.along}"]
        return rows * ceil_div(columns, self.lanes)

    def block(self, points: Points, role: Role) -> Column:
        """One side of the part of the result that is finished before the next is begun."""
        cache = points[f"cache_{role}"]
        return np.where(cache, cache, points[f"tile_{role}"])
