"""Frozen descriptions of the ops that can be tuned.

Two problems are equal exactly when one spec matcher takes both.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal

Role = Literal["batch", "m", "n", "k"]
Description = dict[str, int | str]


@dataclass(frozen=True)
class LoopNest:
    """Loops seen as a matrix product. Each role lists its loops, outermost first."""

    sizes: tuple[int, ...]
    batch: tuple[int, ...]
    m: tuple[int, ...]
    n: tuple[int, ...]
    k: tuple[int, ...]
    # The loop that walks the last axis of the lhs, the rhs and the result.
    contiguous: tuple[int, int, int]

    def loops(self, role: Role) -> tuple[int, ...]:
        loops: tuple[int, ...] = getattr(self, role)
        return loops

    def extents(self, role: Role) -> tuple[int, ...]:
        return tuple(self.sizes[loop] for loop in self.loops(role))

    def volume(self, role: Role) -> int:
        return math.prod(self.extents(role))

    def is_k_contiguous(self, operand: int) -> bool:
        return self.contiguous[operand] in self.k


@dataclass(frozen=True)
class ElementTypes:
    lhs: str
    rhs: str
    accumulator: str


@dataclass(frozen=True)
class Tensor:
    """An operand, stored row-major. Each axis's subscript is a sum of (loop, coefficient) terms."""

    shape: tuple[int, ...]
    subscripts: tuple[tuple[tuple[int, int], ...], ...]

    @property
    def axis_strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def stride(self, loop: int) -> int:
        """How many elements one step of a loop moves on."""
        axes = zip(self.subscripts, self.axis_strides, strict=True)
        return sum(dict(terms).get(loop, 0) * stride for terms, stride in axes)


@dataclass(frozen=True)
class Problem:
    kind: ClassVar[str]

    types: ElementTypes
    indexing_maps: str  # as MLIR prints them
    nest: LoopNest
    # The sizes that this family's matcher op returns, in its order.
    matched_sizes: tuple[tuple[int, ...], ...]
    # A matcher sees none of the following.
    description: Description = field(compare=False)
    tensors: tuple[Tensor, ...] = field(compare=False)  # the lhs, the rhs and the result
    # Whether each input is loaded as it is, and is neither computed first nor part of a larger one.
    reads_whole_buffers: bool = field(compare=False)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.nest.sizes)

    @property
    def gemm_nest(self) -> LoopNest:
        """The loops of the matrix product that `TileAndFuse` tiles."""
        return self.nest


@dataclass(frozen=True)
class Gemm(Problem):
    kind: ClassVar[str] = "gemm"


@dataclass(frozen=True)
class Conv(Problem):
    """`nest` is the direct convolution: pixels are m, filters n, and channels the last k."""

    kind: ClassVar[str] = "conv"

    implicit_gemm: LoopNest
    is_strided: bool

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        return self.matched_sizes[0]

    @property
    def gemm_nest(self) -> LoopNest:
        return self.implicit_gemm
