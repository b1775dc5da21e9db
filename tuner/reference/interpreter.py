"""Runs a dispatch function on NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem import Problem
from tuner.reference import scalars, structured
from tuner.reference.scalars import Array
from tuner.reference.tolerance import relative_tolerance
from tuner.signature import read_arguments

_TERMINATORS = ("func.return", "linalg.yield", "tensor.yield")


def check_interpretable(function: ir.Operation, problem: Problem) -> None:
    """Raises `UntunableError` unless results of this dispatch can be checked."""
    for argument in read_arguments(function):
        if argument.element_type not in scalars.BUFFER_TYPES:
            raise UntunableError(f"buffers of {argument.element_type} are not supported")
    for op in mlir.nested_ops(function):
        if _is_structured(op):
            structured.check_structured(op)
        elif not (
            op.name in (*_TENSOR_OPS, *_TERMINATORS, "linalg.index") or scalars.is_supported(op)
        ):
            raise UntunableError(f"its result cannot be checked: {op.name} has no reference")
        for result in op.results:
            if scalars.element_type(result) not in scalars.VALUE_TYPES:
                raise UntunableError(f"values of type {result.type} are not supported")
    relative_tolerance(function, problem)


def interpret(
    function: ir.Operation, buffers: Sequence[Array], given: Mapping[ir.Value, Array]
) -> dict[ir.Value, Array]:
    """Runs the function on one array for each argument, storing into those that it writes.

    Returns every value. Those in `given` are taken as they are, and not computed.
    """
    block = mlir.body(function)
    values = {**dict(zip(block.arguments, buffers, strict=True)), **given}
    with np.errstate(all="ignore"):
        for op in (each.operation for each in block.operations):
            if any(result in given for result in op.results):
                continue
            if _is_structured(op):
                values.update(zip(op.results, structured.evaluate(op, values), strict=True))
            elif op.name in _TENSOR_OPS:
                result = _TENSOR_OPS[op.name](op, values)
                values.update(dict.fromkeys(op.results, result))
            elif op.name not in _TERMINATORS:
                values[op.result] = scalars.evaluate(op, [values[each] for each in op.operands])
    return values


def _is_structured(op: ir.Operation) -> bool:
    return bool(op.name.startswith("linalg.") and len(op.regions) and len(op.results))


def _window(op: ir.Operation) -> tuple[slice, ...]:
    parts = (op.attributes[f"static_{name}"] for name in ("offsets", "sizes", "strides"))
    return tuple(
        slice(start, start + size * step, step) for start, size, step in zip(*parts, strict=True)
    )


def _extract(op: ir.Operation, values: dict[ir.Value, Array]) -> Array:
    return np.asarray(values[op.operands[0]][_window(op)]).reshape(op.result.type.shape)


def _store(op: ir.Operation, values: dict[ir.Value, Array]) -> Array:
    value, buffer = (values[each] for each in op.operands)
    window = buffer[_window(op) or ...]
    window[...] = value.reshape(window.shape)
    return buffer


def _empty(op: ir.Operation, _: dict[ir.Value, Array]) -> Array:
    zero = np.zeros((), scalars.VALUE_TYPES[scalars.element_type(op.result)])
    return np.broadcast_to(zero, op.result.type.shape)


def _reshape(op: ir.Operation, values: dict[ir.Value, Array]) -> Array:
    return values[op.operands[0]].reshape(op.result.type.shape)


def _pad(op: ir.Operation, values: dict[ir.Value, Array]) -> Array:
    margins = list(zip(op.attributes["static_low"], op.attributes["static_high"], strict=True))
    (fill,) = next(mlir.nested_ops(op, "tensor.yield")).operands
    return np.pad(values[op.operands[0]], margins, constant_values=values[fill])


_TENSOR_OPS: dict[str, Callable[[ir.Operation, dict[ir.Value, Array]], Array]] = {
    "iree_tensor_ext.dispatch.tensor.load": _extract,
    "iree_tensor_ext.dispatch.tensor.store": _store,
    "tensor.empty": _empty,
    "tensor.extract_slice": _extract,
    "tensor.expand_shape": _reshape,
    "tensor.collapse_shape": _reshape,
    "tensor.pad": _pad,
}
