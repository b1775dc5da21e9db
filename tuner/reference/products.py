"""Evaluates a sum of products by BLAS, where its body is one."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.mlir.indexing import (
    Subscript,
    loops_in,
    operand_subscripts,
    reduced_loops,
    static_shape,
)
from tuner.program.element_types import FLOAT_TYPES, Array
from tuner.reference import scalars
from tuner.reference.views import Arrays, by_loop, leading, view_at

_TOTAL_AT = {"arith.addf": (0, 1), "arith.addi": (0, 1), "arith.subf": (0,), "arith.subi": (0,)}
# Each gives the product of its operands. An integer's widening does not: its operand has wrapped.
_MULTIPLYING = ("arith.mulf", "arith.muli", "arith.extf")
_EXACT_IN_F64 = 2**53


class SumOfProducts(NamedTuple):
    """A body that adds `sign * factors...` to its total, where no factor reads both inputs."""

    op: ir.Operation
    factors: Mapping[int, Sequence[ir.Value]]  # by the position of the input that they read
    sign: int

    @staticmethod
    def of(op: ir.Operation) -> "SumOfProducts | None":
        """Any further inputs must be scalars."""
        inputs = [i for i, operand in enumerate(list(op.operands)[:-1]) if static_shape(operand)]
        if len(inputs) != 2 or len(op.results) != 1 or not _has_product_loops(op, inputs):
            return None
        *_, total = arguments = list(mlir.body(op).arguments)
        *steps, yielding = mlir.body_ops(op)
        last = next((step for step in steps if step.result == yielding.operands[0]), None)
        if last is None or any(step.name == "linalg.index" for step in steps):
            return None
        places = _TOTAL_AT.get(last.name, ())
        left = [last.operands[1 - i] for i in places if last.operands[i] == total]
        if not left:
            return None
        reads = {arguments[i]: {i} for i in (*inputs, -1)}
        for step in steps:
            reads[step.result] = set().union(*(reads.get(operand, ()) for operand in step.operands))
        factors: dict[int, list[ir.Value]] = {i: [] for i in inputs}
        sign = -1 if last.name.startswith("arith.sub") else 1
        for value in left:
            if side := [i for i in inputs if reads.get(value, set()) <= {i}]:
                factors[side[0]].append(value)
            elif value != total and value.owner.name in (*_MULTIPLYING, "arith.negf"):
                sign *= -1 if value.owner.name == "arith.negf" else 1
                left += value.owner.operands
            else:
                return None
        return SumOfProducts(op, factors, sign)

    def evaluate(self, values: Arrays, sizes: Sequence[int]) -> Array:
        init, subscripts = values[self.op.operands[-1]], operand_subscripts(self.op)
        sides = {position: list(self._evaluated(position, values)) for position in self.factors}
        terms = math.prod(sizes[loop] for loop in reduced_loops(self.op))
        working = _working_type(self.op.result, [*itertools.chain(*sides.values())], terms)
        lhs, rhs = (
            by_loop(_product(factors, working, values[self.op.operands[i]]), subscripts[i], sizes)
            for i, factors in sides.items()
        )
        sums: Array = np.zeros(init.shape, working)
        total = by_loop(sums, subscripts[-1], sizes)
        walked = _walked_loops([axis for i in sides for axis in subscripts[i]], lhs, rhs, total)
        for position in itertools.product(*(range(sizes[loop]) for loop in walked)):
            at = dict(zip(walked, position, strict=True))
            _accumulate(view_at(lhs, at), view_at(rhs, at), view_at(total, at))
        if np.issubdtype(init.dtype, np.integer):
            sums = sums.astype(np.int64, copy=False)  # from which a narrower type wraps around
        add = np.add if self.sign > 0 else np.subtract
        add(init.astype(sums.dtype, copy=False), sums, out=sums)
        return sums.astype(init.dtype, copy=False)

    def _evaluated(self, position: int, values: Arrays) -> Iterator[Array]:
        """An input's factors, computed as written on its elements, and not on every term."""
        block, operands = mlir.body(self.op), self.op.operands
        scope = {**values} | {
            argument: values[operand]
            for i, (argument, operand) in enumerate(zip(block.arguments, operands, strict=True))
            if i == position or not values[operand].ndim
        }

        def evaluated(value: ir.Value) -> Array:
            if value not in scope:
                step = value.owner.operation
                scope[value] = scalars.evaluate(step, list(map(evaluated, step.operands)))
            return scope[value]

        return map(evaluated, self.factors[position])


def _has_product_loops(op: ir.Operation, inputs: Sequence[int]) -> bool:
    """Something is summed, and no loop indexes one operand alone."""
    subscripts = operand_subscripts(op)
    lhs, rhs, result = (loops_in(subscripts[i]) for i in (*inputs, -1))
    return bool(reduced_loops(op)) and lhs | rhs == lhs | result == rhs | result


def _working_type(result: ir.Value, factors: Sequence[Array], terms: int) -> type:
    """BLAS takes only floats, which hold an integer sum exactly as long as it is small enough."""
    name = mlir.element_type(result)
    if name in FLOAT_TYPES:
        return np.float64 if name == "f64" else np.float32
    largest = math.prod(max(int(factor.max()), -int(factor.min())) for factor in factors)
    return np.float64 if largest * terms < _EXACT_IN_F64 else np.int64


def _product(factors: Sequence[Array], working: type, like: Array) -> Array:
    first, *rest = [x.astype(working, copy=False) for x in factors] or [np.ones((), working)]
    return np.broadcast_to(math.prod(rest, start=first), like.shape)


def _walked_loops(axes: Sequence[Subscript], lhs: Array, rhs: Array, total: Array) -> list[int]:
    """The shorter loop of each window, which keeps a convolution from being unfolded in memory.

    An image of few channels is unfolded until it is as large as the result: BLAS needs long sums.
    """
    sizes, walked = np.broadcast_shapes(lhs.shape, rhs.shape), []
    unfolded = max(lhs.size, rhs.size)
    for axis in axes:
        if len(axis) > 1 and unfolded > total.size:
            walked.append(min(axis, key=sizes.__getitem__))
            unfolded //= sizes[walked[-1]]
    return walked


def _accumulate(lhs: Array, rhs: Array, total: Array) -> None:
    def loops(*used: bool) -> list[int]:
        uses = zip(lhs.shape, rhs.shape, total.shape, strict=True)
        return [loop for loop, sizes in enumerate(uses) if tuple(s > 1 for s in sizes) == used]

    def matrices(array: Array, *groups: list[int]) -> Array:
        shape = [math.prod(array.shape[loop] for loop in group) for group in groups]
        stack = leading(array, [*itertools.chain(*groups)]).reshape(shape)
        # NumPy reaches BLAS only if one axis of each matrix is contiguous.
        return stack if stack.itemsize in stack.strides[1:] else np.ascontiguousarray(stack)

    batch, k = loops(True, True, True), loops(True, True, False)
    m, n = loops(True, False, True), loops(False, True, True)
    if not k:  # as in a depthwise convolution
        total += lhs * rhs
    elif not (m or n):  # as in the gradient of its weights
        total += (lhs * rhs).sum(tuple(k), keepdims=True)
    else:
        target = leading(total, [*batch, *m, *n])
        target += (matrices(lhs, batch, m, k) @ matrices(rhs, batch, k, n)).reshape(target.shape)
