"""Bounds each element's error by how it was computed: a running error analysis.

Two right kernels differ where they round. What follows may magnify that: a batch norm subtracts a
mean from a sum that was rounded to f16, and leaves a small result with the error of a large one.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.mlir.indexing import reduced_loops
from candidates.problem import Attention
from candidates.problem.recognition import PRODUCTS, op_kind
from tuner.program.element_types import FLOAT_TYPES, VALUE_TYPES, Array
from tuner.program.signature import Argument, buffers_of
from tuner.program.sizing import Sizer
from tuner.program.slicing import Contents
from tuner.reference import attention, scalars, structured
from tuner.reference.interpreter import TENSOR_OPS, is_structured
from tuner.reference.products import SumOfProducts
from tuner.reference.tolerance import (
    ROUNDING_OPS,
    epsilon,
    error_of_a_sum,
    error_of_factors,
    typical_size,
)
from tuner.reference.views import Arrays

_ZERO = np.zeros((), np.float32)
_TO_INTEGER = ("arith.fptosi", "arith.fptoui")
# Ops whose result moves no further than their operands do together, times this.
_SLOPES = {
    **{f"arith.{name}": 1.0 for name in ("addf", "subf", "negf", "extf", "truncf")},
    **{f"arith.{name}": 1.0 for name in ("addi", "subi", "extsi", "extui", "trunci")},
    **{f"arith.{name}": 1.0 for name in ("maximumf", "minimumf", "maxnumf", "minnumf")},
    **{f"math.{name}": 1.0 for name in ("absf", "sin", "cos", "tanh")},
    "math.erf": 2 / math.sqrt(math.pi),
}


class _Bounded(NamedTuple):
    value: Array
    error: Array | None = None  # None if every kernel gives this very value


def error_bounds(contents: Contents, values: Arrays, sizer: Sizer, tf32: bool) -> dict[int, Array]:
    """For each output, by its position among the buffers. `values` are the interpreter's."""
    buffers = buffers_of(contents.function)
    outputs = {i: buffer for i, buffer in enumerate(buffers) if Argument.of(buffer.type).is_output}
    errors = {output: np.zeros(values[output].shape, np.float32) for output in outputs.values()}
    exact = {value: np.broadcast_to(_ZERO, array.shape) for value, array in values.items()}
    ops = mlir.body_ops(contents.function)
    # The root of these answers for its inputs' errors, which are as large as weights are.
    start = ops.index(contents.root) if contents.kind in (*PRODUCTS, Attention.kind) else 0
    with np.errstate(all="ignore"):
        for position, op in enumerate(ops):
            if op.name in TENSOR_OPS and any(operand in errors for operand in op.operands):
                found = [TENSOR_OPS[op.name](op, exact | errors, sizer)]
            elif position >= start:
                found = _errors_of(op, values, errors, sizer, tf32)
            else:
                continue
            errors.update(zip(op.results, found, strict=False))
    # Where a result is infinite, a bound says nothing.
    return {i: np.nan_to_num(errors[output], copy=False, posinf=0) for i, output in outputs.items()}


def _errors_of(
    op: ir.Operation, values: Arrays, errors: Arrays, sizer: Sizer, tf32: bool
) -> list[Array]:
    """For each result, unless all are exact."""
    kind = op_kind(op)
    if kind == Attention.kind:
        return attention.error_bounds(op, values)
    if op.name == "linalg.softmax":
        own = errors.get(op.operands[0], _ZERO)
        return [_magnitude(values[op.result]) * (own + own.max())]
    if not is_structured(op) or op.name == "linalg.fill":
        return []
    if kind not in PRODUCTS and not SumOfProducts.of(op):
        return _errors_of_body(op, values, errors, sizer)
    share = error_of_a_sum(op, sizer) + error_of_factors(op, tf32)
    sums = [values[result] for result in op.results if share]
    return [share * (_magnitude(total) + typical_size(total)) for total in sums]


def _errors_of_body(op: ir.Operation, values: Arrays, errors: Arrays, sizer: Sizer) -> list[Array]:
    sizes, reduced = structured.sizes_of(op, values), tuple(reduced_loops(op))
    totals = structured.combiners(op) if reduced else {}
    known = {x: errors.get(x, np.broadcast_to(_ZERO, values[x].shape)) for x in op.operands}
    views = (structured.operands_by_loop(op, arrays, sizes) for arrays in (values, known))
    arguments = [
        _Bounded(value, error if operand in errors else None)
        for operand, value, error in zip(op.operands, *views, strict=True)
    ]

    def run_step(step: ir.Operation, operands: list[_Bounded]) -> _Bounded:
        if step.name == "linalg.index":
            return _Bounded(structured.loop_index(step, sizes))
        if step not in totals:
            return _scalar_step(step, operands)
        start, terms = operands[totals[step]], operands[1 - totals[step]]
        share = error_of_a_sum(op, sizer, mlir.element_type(step.result))
        return _reduction_step(step, start, terms, sizes, reduced, share)

    outer = {value: _Bounded(array, errors.get(value)) for value, array in values.items()}
    yielded = structured.run_body(op, outer, arguments, run_step)
    if all(result.error is None for result in yielded):
        return []
    results = [np.empty(values[result].shape, np.float32) for result in op.results]
    return structured.stored(op, list(map(_error, yielded)), results, sizes)


def _reduction_step(
    step: ir.Operation,
    start: _Bounded,
    terms: _Bounded,
    sizes: Sequence[int],
    loops: tuple[int, ...],
    share: float,
) -> _Bounded:
    values, errors = (np.broadcast_to(array, sizes) for array in (terms.value, _error(terms)))
    total = structured.reduce(step, start.value, values, loops)
    total = total.astype(_working_type(step.result))
    if not step.name.startswith("arith.add"):  # it picks one of the terms
        return _Bounded(total, _error(start) + errors.max(loops, keepdims=True))
    norm = np.sqrt(np.square(_magnitude(values)).sum(loops, keepdims=True))
    own = share * (_magnitude(total) + norm)
    return _Bounded(total, _error(start) + errors.sum(loops, keepdims=True) + own)


def _scalar_step(step: ir.Operation, operands: list[_Bounded]) -> _Bounded:
    pairs = zip(step.operands, operands, strict=True)
    given: list[Array] = [
        held.value.astype(_working_type(operand), copy=False) for operand, held in pairs
    ]
    result = _unrounded(step, given)
    parts = [
        _moved_by(step, given, i, operand.error, result)
        for i, operand in enumerate(operands)
        if operand.error is not None
    ]
    if step.name.startswith(ROUNDING_OPS):
        parts.append(epsilon(mlir.element_type(step.result)) * _magnitude(result))
    return _Bounded(result, functools.reduce(np.add, parts) if parts else None)


def _moved_by(
    step: ir.Operation, given: list[Array], position: int, error: Array, result: Array
) -> Array:
    """How far the error of one operand can move the result."""
    if slope := _SLOPES.get(step.name):
        return error if slope == 1 else slope * error
    if step.name == "arith.mulf":
        return np.asarray(error * np.abs(given[1 - position]))
    if step.name == "arith.select" and position:
        return np.where(given[0] == (position == 1), error, _ZERO)
    furthest, (*before, own), after = _ZERO, given[: position + 1], given[position + 1 :]
    for other in [own ^ (error > 0)] if own.dtype == np.bool_ else [own - error, own + error]:
        moved = _unrounded(step, [*before, other.astype(own.dtype), *after])
        furthest = np.fmax(furthest, np.abs(np.subtract(moved, result, dtype=np.float32)))
    return furthest


def _unrounded(step: ir.Operation, operands: list[Array]) -> Array:
    """An error may take a float just beyond the integers that it is converted to."""
    result = np.trunc(*operands) if step.name in _TO_INTEGER else scalars.unrounded(step, operands)
    return np.asarray(result).astype(_working_type(step.result), copy=False)


def _working_type(value: ir.Value) -> type:
    """A bound needs only the size of a float, and NumPy is slow on narrow ones."""
    name = mlir.element_type(value)
    return np.float32 if name in FLOAT_TYPES and name != "f64" else VALUE_TYPES[name]


def _error(bounded: _Bounded) -> Array:
    return _ZERO if bounded.error is None else bounded.error


def _magnitude(values: Array) -> Array:
    return np.asarray(np.abs(values.astype(np.float32, copy=False)))
