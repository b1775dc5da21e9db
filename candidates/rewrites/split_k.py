"""Splits a long sum into parts, which one dispatch multiplies side by side and another adds."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from iree.compiler import ir
from iree.compiler.dialects import tensor

from candidates.mlir.indexing import affine_maps, operand_subscripts, reduced_loops
from candidates.mlir.linalg_builder import add, generic, tensor_type, with_other_loops, zeros
from candidates.problem import Contraction, Problem
from candidates.rewrites.method import Method
from candidates.space import Knobs
from candidates.target import GpuTarget, Target

_TILE = 128  # along m and n. Smaller tiles fill a chip too, but load each input more often
_WORKGROUPS_PER_UNIT = 2
_SHORTEST_K = 4096  # below it, a second launch costs more than the first can gain
_SHORTEST_PART = 512  # a shorter one moves more partial sums than inputs
_FEWEST_WORTH_TRYING = 4
_CHOICES = 3
_SPACING = 1.7  # between two choices


@dataclass(frozen=True)
class SplitK(Method):
    kind: ClassVar[str] = "split-k"

    parts: int

    @staticmethod
    def applies_to(problem: Problem) -> bool:
        is_a_sum = isinstance(problem, Contraction) and problem.body.is_plain
        return is_a_sum and not problem.nest.dynamic

    @staticmethod
    def may_pay(problem: Problem, target: Target) -> bool:
        """Where the result's tiles leave most of a GPU idle, and K is long."""
        is_long = problem.nest.volume("k") >= _SHORTEST_K
        return is_long and _most_parts(problem, target) >= _FEWEST_WORTH_TRYING

    @classmethod
    def choices(
        cls, problem: Problem, target: Target, size: int, others: Collection[Problem]
    ) -> list[Self]:
        """Divisors of the size, from the largest that is of use."""
        counts: list[int] = []
        for count in range(max(_most_parts(problem, target), _FEWEST_WORTH_TRYING), 1, -1):
            is_apart = not counts or count * _SPACING <= counts[-1]
            if size % count == 0 and is_apart and _keeps_alignment(problem.nest.volume("k"), count):
                counts.append(count)
        return list(map(cls, counts[:_CHOICES]))

    @property
    def label(self) -> str:
        return f"split-K in {self.parts} parts"

    @property
    def knobs(self) -> Knobs:
        return {"parts": self.parts}

    def build(self, op: ir.Operation, operands: Sequence[ir.Value], loop: int) -> ir.Value:
        *inputs, init = operands
        return _total(_partial_products(op, inputs, loop, self.parts), init)


def _most_parts(problem: Problem, target: Target) -> int:
    if not isinstance(target, GpuTarget):
        return 1
    nest = problem.nest
    rows, columns = (math.ceil(size / _TILE) for size in (nest.volume("m"), nest.volume("n")))
    tiles = nest.volume("batch") * rows * columns
    filling = _WORKGROUPS_PER_UNIT * target.chip.units // tiles
    return min(filling, nest.volume("k") // _SHORTEST_PART)


def _keeps_alignment(k: int, count: int) -> bool:
    """A part must not lose the tensor cores' steps along K, where the whole has them."""
    return k // count % math.gcd(k, 16) == 0


def _partial_products(
    op: ir.Operation, inputs: Sequence[ir.Value], loop: int, parts: int
) -> ir.Value:
    """The op with one more loop, its first, which is also the first axis of its result."""
    maps = affine_maps(op)
    axes = [own.index({loop: 1}) for own in operand_subscripts(op)[:-1]]
    expanded = [_expand(value, axis, parts) for value, axis in zip(inputs, axes, strict=True)]
    init = zeros([parts, *op.result.type.shape], op.result.type.element_type)
    maps, summed = list(map(_with_first_loop, maps, [*axes, 0])), reduced_loops(op)
    return with_other_loops(op, [*expanded, init], maps, [1 + loop for loop in summed])


def _expand(value: ir.Value, axis: int, parts: int) -> ir.Value:
    shape = list(value.type.shape)
    groups = [[i + (i > axis)] if i != axis else [i, i + 1] for i in range(len(shape))]
    shape[axis : axis + 1] = parts, shape[axis] // parts
    return tensor.expand_shape(
        tensor_type(shape, value.type.element_type), value, groups, [], shape
    )


def _with_first_loop(old: ir.AffineMap, axis: int) -> ir.AffineMap:
    subscripts = [result.shift_dims(old.n_dims, 1) for result in old.results]
    subscripts.insert(axis, ir.AffineDimExpr.get(0))
    return ir.AffineMap.get(1 + old.n_dims, 0, subscripts)


def _total(partial: ir.Value, init: ir.Value) -> ir.Value:
    """`init` is added by an op of its own, which IREE fuses as it would have without the split."""
    shape, element = init.type.shape, init.type.element_type
    loops = range(len(shape))
    total = generic([partial], zeros(shape, element), [[len(shape), *loops], loops], add)
    result = tensor.empty(shape, element)
    return generic([total, init], result, [loops] * 3, lambda a, b, _: add(a, b))
