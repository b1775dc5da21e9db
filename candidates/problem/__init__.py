"""Frozen descriptions of the ops that can be tuned.

Two problems are equal exactly when one matcher of a plain config takes both. A recipe's matcher
also asks how the inputs lie in memory.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, get_args

import numpy as np

from candidates.mlir import bit_width
from candidates.problem.body import Body
from candidates.problem.outline import OpForm, Outline
from candidates.problem.slices import Slice

Role = Literal["batch", "m", "n", "k"]
INPUT_ROLES: tuple[Role, Role] = ("m", "n")  # that each input has beside k
Description = dict[str, int | str]


@dataclass(frozen=True)
class LoopNest:
    """Loops seen as a matrix product. Each role lists its loops, outermost first."""

    sizes: tuple[int, ...]
    batch: tuple[int, ...]
    m: tuple[int, ...]
    n: tuple[int, ...]
    k: tuple[int, ...]
    # The loop along the last axis of the lhs, the rhs and the result.
    contiguous: tuple[int, int, int]
    # Loops that may have any size. `sizes` holds a typical one, rounded up to a power of two.
    dynamic: frozenset[int] = frozenset()

    def loops(self, role: Role) -> tuple[int, ...]:
        loops: tuple[int, ...] = getattr(self, role)
        return loops

    def extents(self, role: Role) -> tuple[int, ...]:
        return tuple(self.sizes[loop] for loop in self.loops(role))

    def inner_size(self, role: Role) -> int:
        """Of the role's innermost loop, or 1 if it has none."""
        return (1, *self.extents(role))[-1]

    def volume(self, role: Role) -> int:
        return math.prod(self.extents(role))

    @property
    def volumes(self) -> tuple[int, ...]:
        """Of the batch, m, n and k."""
        return tuple(map(self.volume, get_args(Role)))

    def is_k_contiguous(self, operand: int) -> bool:
        return self.contiguous[operand] in self.k

    def is_static(self, role: Role) -> bool:
        return self.dynamic.isdisjoint(self.loops(role))

    def ends_dynamic(self, role: Role) -> bool:
        return not self.dynamic.isdisjoint(self.loops(role)[-1:])

    def is_divided_by(self, loop: int, tile: int) -> bool:
        return tile == 1 or (loop not in self.dynamic and self.sizes[loop] % tile == 0)

    def describe(self, role: Role) -> int | str:
        return self.volume(role) if self.is_static(role) else "?"


@dataclass(frozen=True)
class ElementTypes:
    lhs: str
    rhs: str
    accumulator: str

    @property
    def inputs(self) -> tuple[str, str]:
        return self.lhs, self.rhs

    @property
    def is_fp8(self) -> bool:
        return self.lhs.startswith("f8")


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Tensor:
    """An operand, stored row-major. Each axis's subscript is a sum of (loop, coefficient) terms.

    A dynamic axis counts as 1, so the true strides of the axes before it are multiples of these.
    """

    shape: tuple[int, ...]
    subscripts: tuple[tuple[tuple[int, int], ...], ...]
    last_dynamic_axis: int = -1
    sampled_strides: tuple[int, ...] = ()  # if it is only some elements of its buffer

    @property
    def axis_strides(self) -> tuple[int, ...]:
        return self.sampled_strides or row_major_strides(self.shape)

    @property
    def static_strides(self) -> tuple[int | None, ...]:
        """None where a dynamic axis lies further in."""
        strides = enumerate(self.axis_strides)
        return tuple(stride if axis >= self.last_dynamic_axis else None for axis, stride in strides)

    def stride(self, loop: int) -> int:
        """How many elements one step of a loop moves on."""
        axes = zip(self.subscripts, self.axis_strides, strict=True)
        return sum(dict(terms).get(loop, 0) * stride for terms, stride in axes)

    def has_static_stride(self, loop: int) -> bool:
        outer = self.subscripts[: max(self.last_dynamic_axis, 0)]
        return not any(loop in dict(terms) for terms in outer)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def loops(self) -> tuple[int, ...]:
        """The first loop of each axis that has one."""
        return tuple(terms[0][0] for terms in self.subscripts if terms)


@dataclass(frozen=True)
class Problem:
    kind: ClassVar[str]

    types: ElementTypes
    indexing_maps: str  # as MLIR prints them
    nest: LoopNest = field(compare=False)
    # The sizes that this family's matcher op returns, in its order, where it has such an op.
    matched_sizes: tuple[tuple[int, ...], ...]
    description: Description = field(compare=False)
    tensors: tuple[Tensor, ...] = field(compare=False)  # the inputs, and then the result
    # Whether each input is its buffer as `tensors` describes it, and is not computed first.
    reads_from_buffers: bool = field(compare=False)
    # Those of the dispatch's other operands, where a recipe could serve it.
    slices: frozenset[Slice] = field(default=frozenset(), compare=False, kw_only=True)

    @property
    def input_bits(self) -> int:
        """Of one element of the first input."""
        return bit_width(self.types.lhs)

    @property
    def input_bytes(self) -> float:
        return self.input_bits / 8

    @property
    def input_layout(self) -> str:
        if not self.reads_from_buffers:
            return "computed"
        return " ".join("x".join(map(str, tensor.axis_strides)) for tensor in self.tensors[:-1])

    @property
    def label(self) -> str:
        nest = self.nest
        sizes = ("D" if loop in nest.dynamic else size for loop, size in enumerate(nest.sizes))
        return f"{self.kind}_{'x'.join(map(str, sizes))}_{self.types.lhs}"

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.nest.sizes)

    @property
    def gemm_nest(self) -> LoopNest:
        """The loops of the matrix product that `TileAndFuse` tiles."""
        return self.nest


@dataclass(frozen=True)
class Contraction(Problem):
    """A GEMM or a convolution."""

    body: Body

    @property
    def suits_intrinsics(self) -> bool:
        """Whether IREE's own pipelines can put it on matrix cores."""
        return self.body.is_plain_and_signed


@dataclass(frozen=True)
class Gemm(Contraction):
    kind: ClassVar[str] = "gemm"

    # If it steps through an input. It is then no contraction to IREE, and is matched by this.
    strided_form: OpForm | None = None

    @property
    def suits_intrinsics(self) -> bool:
        return super().suits_intrinsics and not self.strided_form


@dataclass(frozen=True)
class Conv(Contraction):
    """`nest` is the direct convolution: groups are the batch, pixels m, and filters n.

    Channels are the last k. A backward pass is a convolution too: for the weights' gradient, the
    filter's taps and channels take the place of the pixels, and the pixels that of the taps.
    """

    kind: ClassVar[str] = "conv"

    # IREE has none for a dynamic batch, nor for one filter to a group. It assumes a signed body.
    implicit_gemm: LoopNest | None = field(compare=False)
    is_strided: bool
    # IREE moves a bias to the epilogue, unless it is reshaped first, as ONNX's is for groups.
    starts_from_bias: bool = field(compare=False)

    @property
    def taps(self) -> tuple[int, ...]:
        """The loops of k that slide over the image."""
        sliding = {loop for axis in self.tensors[0].subscripts if axis[1:] for loop, _ in axis}
        return tuple(loop for loop in self.nest.k if loop in sliding)

    @property
    def channels(self) -> tuple[int, ...]:
        return tuple(loop for loop in self.nest.k if loop not in self.taps)

    @property
    def has_batch(self) -> bool:
        return bool(self.matched_sizes[0])

    @property
    def gemm_nest(self) -> LoopNest:
        return self.implicit_gemm or self.nest


@dataclass(frozen=True)
class Outlined(Problem):
    """A problem that is matched by all the ops of its dispatch, and not by its root alone."""

    outline: Outline


@dataclass(frozen=True)
class Attention(Outlined):
    """In `nest`, queries are m, keys are k, and the head of a value is n.

    `tensors` are the query, the key, the value, the mask if there is one, and the result.
    """

    kind: ClassVar[str] = "attention"
    # What IREE starts the result, the rows' maxima and their sums from. A sink has others.
    STARTS: ClassVar[tuple[float, ...]] = 0.0, float(np.finfo(np.float32).min), 0.0

    head: tuple[int, ...]  # the loops that a query and a key are multiplied over
    row_loops: tuple[int, ...]  # the axes of the rows' maxima and sums
    scale_type: str
    mask_type: str | None
    # Whether it has those starts, scores reach the softmax as they are, and no maximum is read.
    is_plain: bool = field(compare=False)

    @property
    def head_size(self) -> int:
        return math.prod(self.nest.sizes[loop] for loop in self.head)

    @property
    def flops(self) -> int:
        batch, m, n, k = self.nest.volumes
        return 2 * batch * m * k * (self.head_size + n)


@dataclass(frozen=True)
class Elementwise(Outlined):
    """In `nest`, n is the last loop, which neighbouring threads share out, and m has the others.

    If an operand is stored along another loop, as in a transpose, that one is the last of m.
    """

    kind: ClassVar[str] = "elementwise"

    transposed_operands: tuple[int, ...]


@dataclass(frozen=True)
class Reduction(Outlined):
    """In `nest`, k runs along a row, and m over the rows."""

    kind: ClassVar[str] = "reduction"

    # The ops that run along the rows, by their positions in the outline, and whether each reduces.
    row_ops: Mapping[int, bool] = field(compare=False)


@dataclass(frozen=True)
class PartialSum(Outlined):
    """The second piece of a split. In `nest`, k runs over the parts, and n over the result."""

    kind: ClassVar[str] = Reduction.kind


def with_all_slices(problems: Sequence[Problem]) -> Problem:
    """The first of some equal problems, knowing the slices of all, so that its entry suits each."""
    return replace(problems[0], slices=frozenset().union(*(problem.slices for problem in problems)))
