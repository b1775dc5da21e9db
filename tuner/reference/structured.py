"""Evaluates linalg ops: contractions and convolutions by BLAS, and others by broadcasting."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.indexing import Subscript, loop_sizes, operand_subscripts, reduced_loops
from candidates.recognition import PRODUCTS, op_kind
from tuner.element_types import FLOAT_TYPES, Array
from tuner.reference import scalars

_PRODUCTS = ("arith.mulf", "arith.muli")
_SUMS = ("arith.addf", "arith.addi")
_COMBINERS: dict[str, np.ufunc] = {
    "arith.addf": np.add,
    "arith.addi": np.add,
    "arith.maximumf": np.maximum,
    "arith.maxnumf": np.fmax,
    "arith.maxsi": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.minnumf": np.fmin,
    "arith.minsi": np.minimum,
}


def check_structured(op: ir.Operation) -> None:
    names = [each.name for each in mlir.nested_ops(op)]
    if op_kind(op) in PRODUCTS:
        if not (set(names) & set(_PRODUCTS) and set(names) & set(_SUMS)):
            raise UntunableError("its contraction is not a sum of products")
    elif reduced_loops(op):
        _combiners(op)


def evaluate(op: ir.Operation, values: dict[ir.Value, Array]) -> list[Array]:
    """The op's results. `values` holds its operands and whatever its body captures."""
    operands, block = [values[operand] for operand in op.operands], mlir.body(op)
    sizes, subscripts = loop_sizes(op, [each.shape for each in operands]), operand_subscripts(op)
    if op_kind(op) in PRODUCTS:
        return [_contract(block, operands, subscripts, sizes)]

    views = (by_loop(*each, sizes) for each in zip(operands, subscripts, strict=True))
    scope = values | dict(zip(block.arguments, views, strict=True))
    *steps, terminator = (each.operation for each in block.operations)
    reduced = tuple(reduced_loops(op))
    combiners = _combiners(op) if reduced else {}
    last_use = {each: i for i, step in enumerate([*steps, terminator]) for each in step.operands}
    for i, step in enumerate(steps):
        if step.name == "linalg.index":
            scope[step.result] = np.indices(sizes, sparse=True)[step.attributes["dim"].value]
        elif step in combiners:
            start, terms = (scope[each] for each in combiners[step])
            scope[step.result] = _reduce(step, start, np.broadcast_to(terms, sizes), reduced)
        else:
            scope[step.result] = scalars.evaluate(step, [scope[each] for each in step.operands])
        # Each value is a whole tensor, and an epilogue may have dozens.
        scope = {each: array for each, array in scope.items() if last_use.get(each, i) > i}

    results = [np.empty_like(init, order="C") for init in operands[-len(op.results) :]]
    for result, axes, value in zip(
        results, subscripts[-len(results) :], terminator.operands, strict=True
    ):
        by_loop(result, axes, sizes)[...] = scope[value]
    return results


def _combiners(op: ir.Operation) -> dict[ir.Operation, tuple[ir.Value, ir.Value]]:
    """The op that folds terms into each result of a reduction, with its total and its term."""
    block, found = mlir.body(op), {}
    *_, terminator = block.operations
    for total, yielded in zip(
        list(block.arguments)[-len(op.results) :], terminator.operands, strict=True
    ):
        step, *others = [use.owner.operation for use in total.uses] or [op]
        if others or step.name not in _COMBINERS or step.result != yielded:
            raise UntunableError("its reduction is not a sum, a maximum or a minimum")
        found[step] = total, next(each for each in step.operands if each != total)
    return found


def _reduce(step: ir.Operation, start: Array, terms: Array, loops: tuple[int, ...]) -> Array:
    wide = np.float64 if scalars.element_type(step.result) in FLOAT_TYPES else np.int64
    combine = _COMBINERS[step.name]
    return np.asarray(
        combine(start.astype(wide), combine.reduce(terms.astype(wide), loops, keepdims=True))
    )


def by_loop(array: Array, axes: Sequence[Subscript], sizes: Sequence[int]) -> Array:
    """A view with one axis for each loop, of size 1 where the loop does not index the array."""
    shape, strides = [1] * len(sizes), [0] * len(sizes)
    for axis, stride in zip(axes, array.strides, strict=True):
        for loop, coefficient in axis.items():
            shape[loop] = sizes[loop]
            strides[loop] += coefficient * stride
    # `as_strided` cannot carry ml_dtypes' types, so it works on their bits.
    bits = array.view(f"u{array.itemsize}")
    return np.lib.stride_tricks.as_strided(bits, shape, strides).view(array.dtype)


def view_at(view: Array, at: Mapping[int, int]) -> Array:
    """A view from `by_loop`, with some loops held at one position."""
    picked = (at.get(loop) if size > 1 else None for loop, size in enumerate(view.shape))
    return view[tuple(slice(None) if i is None else slice(i, i + 1) for i in picked)]


def _contract(
    block: ir.Block, operands: list[Array], subscripts: list[list[Subscript]], sizes: Sequence[int]
) -> Array:
    *_, init = operands
    # f64 holds every sum of integer products that fits an i32.
    is_narrow_float = scalars.element_type(block.arguments[2]) in {*FLOAT_TYPES} - {"f64"}
    working_type = np.float32 if is_narrow_float else np.float64
    factors = (_cast(block, position, operands[position]) for position in (0, 1))
    lhs, rhs, total = (
        by_loop(array.astype(working_type, copy=array is init), axes, sizes)
        for array, axes in zip((*factors, init), subscripts, strict=True)
    )
    walked = _walked_loops([*subscripts[0], *subscripts[1]], lhs, rhs, total)
    for position in itertools.product(*(range(sizes[loop]) for loop in walked)):
        at = dict(zip(walked, position, strict=True))
        _accumulate(view_at(lhs, at), view_at(rhs, at), view_at(total, at))
    result = np.empty_like(init, order="C")
    by_loop(result, subscripts[2], sizes)[...] = total
    return result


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


def _cast(block: ir.Block, position: int, array: Array) -> Array:
    """Applies the conversions that lie between an input and the multiplication."""
    value = block.arguments[position]
    for op in (each.operation for each in block.operations):
        if len(op.operands) == len(op.results) == 1 and op.operands[0] == value:
            value, array = op.result, scalars.evaluate(op, [array])
    return array


def _accumulate(lhs: Array, rhs: Array, total: Array) -> None:
    def loops(*used: bool) -> list[int]:
        uses = zip(lhs.shape, rhs.shape, total.shape, strict=True)
        return [loop for loop, sizes in enumerate(uses) if tuple(s > 1 for s in sizes) == used]

    def grouped(array: Array, *groups: list[int]) -> Array:
        order = [loop for group in groups for loop in group]
        return array.transpose(order + [loop for loop in range(array.ndim) if loop not in order])

    def matrices(array: Array, *groups: list[int]) -> Array:
        shape = [math.prod(array.shape[loop] for loop in group) for group in groups]
        stack = grouped(array, *groups).reshape(shape)
        # NumPy reaches BLAS only if one axis of each matrix is contiguous.
        return stack if stack.itemsize in stack.strides[1:] else np.ascontiguousarray(stack)

    batch, k = loops(True, True, True), loops(True, True, False)
    m, n = loops(True, False, True), loops(False, True, True)
    if not k:  # as in a depthwise convolution
        total += lhs * rhs
    elif not (m or n):  # as in the gradient of its weights
        total += (lhs * rhs).sum(tuple(k), keepdims=True)
    else:
        target = grouped(total, batch, m, n)
        target += (matrices(lhs, batch, m, k) @ matrices(rhs, batch, k, n)).reshape(target.shape)
