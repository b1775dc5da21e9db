"""Copies a GEMM's inputs into aligned rows, with zeros to the end of a longer K.

`cp.async` cannot read rows that start at odd addresses, and a large GEMM reads each row many times.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from iree.compiler import ir
from iree.compiler.dialects import arith, flow, linalg, tensor

from candidates.cost import LINE_BYTES
from candidates.mlir.indexing import operand_subscripts
from candidates.mlir.linalg_builder import constant, copy_onto, generic, tensor_type
from candidates.problem import Gemm, Problem
from candidates.rewrites.method import Method
from candidates.space import Knobs
from candidates.target import GpuTarget, Target

_TOLERABLE_BYTES = 8  # rows with this much alignment cost less than a copy
_LEAST_REUSE = 256  # products for each element that is copied
_LEAST_MACS = 2**29  # below it, two more launches cost more than they can gain


@dataclass(frozen=True)
class Padding(Method):
    kind: ClassVar[str] = "padding"

    k: int

    @staticmethod
    def applies_to(problem: Problem) -> bool:
        if not (isinstance(problem, Gemm) and problem.body.is_plain and problem.reads_from_buffers):
            return False
        nest = problem.nest
        return len(nest.k) == 1 and not nest.dynamic and _row_alignment(problem) < LINE_BYTES

    @staticmethod
    def may_pay(problem: Problem, target: Target) -> bool:
        m, n = problem.nest.volume("m"), problem.nest.volume("n")
        return (
            isinstance(target, GpuTarget)
            and _row_alignment(problem) < _TOLERABLE_BYTES
            and m * n >= _LEAST_REUSE * (m + n)
            and math.prod(problem.nest.sizes) >= _LEAST_MACS
        )

    @classmethod
    def choices(
        cls, problem: Problem, target: Target, size: int, others: Collection[Problem]
    ) -> list[Self]:
        """K always grows, to a size that no other op has, so that no entry can mistake the two."""
        line = LINE_BYTES * 8 // problem.input_bits
        sizes = itertools.count(size + line - size % line, line)
        return [cls(next(k for k in sizes if _with_k(problem, k) not in others))]

    @property
    def label(self) -> str:
        return f"K padded to {self.k}"

    @property
    def knobs(self) -> Knobs:
        return {"k": self.k}

    def build(self, op: ir.Operation, operands: Sequence[ir.Value], loop: int) -> ir.Value:
        *inputs, init = operands
        axes = (own.index({loop: 1}) for own in operand_subscripts(op))
        padded = [_padded(value, axis, self.k) for value, axis in zip(inputs, axes, strict=False)]
        return copy_onto(op, [*padded, init]).result


def _row_alignment(problem: Problem) -> int:
    """In bytes, of the input whose rows have least."""
    size = problem.input_bits // 8
    return math.gcd(LINE_BYTES, *(tensor.shape[-1] * size for tensor in problem.tensors[:2]))


def _with_k(problem: Problem, k: int) -> Problem:
    return replace(problem, matched_sizes=(*problem.matched_sizes[:-1], (k,)))


def _padded(value: ir.Value, k_axis: int, k: int) -> ir.Value:
    """Rows across K are only spaced out, so that the result and its epilogue keep their sizes."""
    element, shape = value.type.element_type, list(value.type.shape)
    shape[k_axis] = k
    stored = [*shape[:-1], shape[-1] + -shape[-1] % (LINE_BYTES * 8 // element.width)]
    copy = _copy(value, stored, k_axis)
    if stored == shape:
        return copy
    starts, steps = [0] * len(shape), [1] * len(shape)
    return tensor.extract_slice(tensor_type(shape, element), copy, [], [], [], starts, shape, steps)


def _copy(value: ir.Value, shape: Sequence[int], k_axis: int) -> ir.Value:
    """A dispatch of its own, so that IREE fuses nothing else into it. `tensor.pad` would be two."""
    element, index = value.type.element_type, ir.IndexType.get()

    def pick(_: ir.Value) -> ir.Value:
        wanted = [linalg.IndexOp(axis).result for axis in range(len(shape))]
        last = [constant(index, size - 1) for size in value.type.shape]
        found = tensor.extract(value, list(map(arith.minui, wanted, last)))
        exists = arith.cmpi(arith.CmpIPredicate.ule, wanted[k_axis], last[k_axis])
        return arith.select(exists, found, constant(element, 0))

    region = flow.DispatchRegionOp([tensor_type(shape, element)], [], [])
    with ir.InsertionPoint(region.body.blocks.append()):
        flow.ReturnOp([generic([], tensor.empty(shape, element), [range(len(shape))], pick)])
    return region.result[0]
