"""Runs a dispatch function on NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem.recognition.attention import ATTENTION_OPS
from tuner.program.element_types import BUFFER_TYPES, VALUE_TYPES, Array
from tuner.program.signature import Argument, buffers_of, is_buffer, scalars_of, sizer_for
from tuner.program.sizing import Number, Sizer, is_size_arithmetic
from tuner.reference import attention, scalars, structured
from tuner.reference.scalars import UndefinedResultError
from tuner.reference.tolerance import relative_tolerance
from tuner.reference.views import Arrays, operands_of

_Values = dict[ir.Value, Array]

_TERMINATORS = ("func.return", "linalg.yield", "tensor.yield", "iree_linalg_ext.yield")
_INDICES = ("linalg.index", "iree_linalg_ext.index")
_WHOLE_OPS = dict.fromkeys(ATTENTION_OPS, attention.attention)
_WHOLE_OPS["linalg.softmax"] = attention.softmax


def check_interpretable(function: ir.Operation) -> None:
    """Raises `UntunableError` unless results of this dispatch can be checked."""
    for argument in (Argument.of(buffer.type) for buffer in buffers_of(function)):
        if argument.element_type not in BUFFER_TYPES:
            raise UntunableError(f"buffers of {argument.element_type} are not supported")
        if argument.element_type == "i1" and argument.is_output:
            raise UntunableError("results that are true or false cannot be checked to a tolerance")
    for op in mlir.nested_ops(function):
        if is_structured(op):
            structured.check_structured(op)
        elif not (
            op.name in (*TENSOR_OPS, *_WHOLE_OPS, *_TERMINATORS, *_INDICES)
            or scalars.is_supported(op)
            or (is_size_arithmetic(op) and op.parent.operation == function)
        ):
            raise UntunableError(f"its result cannot be checked: {op.name} has no reference")
        for result in op.results:
            if not is_buffer(result) and mlir.element_type(result) not in VALUE_TYPES:
                raise UntunableError(f"values of type {result.type} are not supported")
    relative_tolerance(function, Sizer({}, lambda _: 1))


def interpret(
    function: ir.Operation, buffers: Sequence[Array], given: Arrays, numbers: Sequence[Number] = ()
) -> _Values:
    """Runs the function on one array for each buffer, storing into those that it writes.

    Returns every value. Those in `given` are taken as they are, and not computed.
    """
    sizer = sizer_for(function, numbers)
    values = dict(zip(buffers_of(function), buffers, strict=True)) | dict(given)
    values |= {scalar: _number(scalar, sizer) for scalar in scalars_of(function)}
    return _evaluate(function, values, sizer)


def interpret_program(function: ir.Operation, arguments: Sequence[Array]) -> Array:
    """The result of a function of static tensors, before it is cut into dispatches."""
    given = dict(zip(mlir.body(function).arguments, arguments, strict=True))
    return _evaluate(function, given, Sizer({}))[mlir.body_ops(function)[-1].operands[0]]


def _evaluate(function: ir.Operation, values: _Values, sizer: Sizer) -> _Values:
    with np.errstate(all="ignore"):
        for op in mlir.body_ops(function):
            if op.name in _TERMINATORS or any(result in values for result in op.results):
                continue
            if is_structured(op):
                results = structured.evaluate(op, values)
            elif op.name in _WHOLE_OPS:
                results = _WHOLE_OPS[op.name](op, values)
            elif op.name in TENSOR_OPS:
                results = [TENSOR_OPS[op.name](op, values, sizer)]
            elif scalars.is_supported(op):
                results = [scalars.evaluate(op, operands_of(op, values))]
            else:
                results = [_number(result, sizer) for result in op.results]
            values.update(zip(op.results, results, strict=False))
    return values


def is_structured(op: ir.Operation) -> bool:
    return bool(op.name.startswith("linalg.") and len(op.regions) and len(op.results))


def _number(value: ir.Value, sizer: Sizer) -> Array:
    return np.asarray(sizer.number(value), VALUE_TYPES[str(value.type)])


def _window(op: ir.Operation, whole: Array, sizer: Sizer) -> Array:
    names = "offsets", "sizes", "strides"
    parts = [sizer.fill(op.attributes[f"static_{n}"], getattr(op.opview, n)) for n in names]
    slices = (slice(at, at + size * step, step) for at, size, step in zip(*parts, strict=True))
    at: Any = (*slices, ...)  # the ellipsis keeps a tensor of no axes an array
    window: Array = whole[at]
    if window.shape != parts[1]:
        raise UndefinedResultError
    return window


def _extract(op: ir.Operation, values: _Values, sizer: Sizer) -> Array:
    return _window(op, values[op.operands[0]], sizer).reshape(sizer.shape(op.result))


def _load(op: ir.Operation, values: _Values, sizer: Sizer) -> Array:
    loaded = _extract(op, values, sizer)
    return loaded.copy() if Argument.of(op.operands[0].type).is_output else loaded


def _store(op: ir.Operation, values: _Values, sizer: Sizer) -> Array:
    window = _window(op, values[op.operands[1]], sizer)
    window[...] = values[op.operands[0]].reshape(window.shape)
    return window


def _insert(op: ir.Operation, values: _Values, sizer: Sizer) -> Array:
    whole = values[op.operands[1]].copy()
    _store(op, {**values} | {op.operands[1]: whole}, sizer)
    return whole


def _empty(op: ir.Operation, _: _Values, sizer: Sizer) -> Array:
    zero = np.zeros((), VALUE_TYPES[mlir.element_type(op.result)])
    return np.broadcast_to(zero, sizer.shape(op.result))


def _reshape(op: ir.Operation, values: _Values, sizer: Sizer) -> Array:
    return values[op.operands[0]].reshape(sizer.shape(op.result))


def _pad(op: ir.Operation, values: _Values, sizer: Sizer) -> Array:
    low, high = (
        sizer.fill(op.attributes[f"static_{n}"], getattr(op.opview, n)) for n in ("low", "high")
    )
    (fill,) = next(mlir.nested_ops(op, "tensor.yield")).operands
    margins = list(zip(low, high, strict=True))
    return np.pad(values[op.operands[0]], margins, constant_values=values[fill])


# The ops that move elements without changing them.
TENSOR_OPS: dict[str, Callable[[ir.Operation, _Values, Sizer], Array]] = {
    "flow.dispatch.tie_shape": lambda op, values, _: values[op.operands[0]],
    "iree_tensor_ext.dispatch.tensor.load": _load,
    "iree_tensor_ext.dispatch.tensor.store": _store,
    "tensor.empty": _empty,
    "tensor.extract_slice": _extract,
    "tensor.insert_slice": _insert,
    "tensor.expand_shape": _reshape,
    "tensor.collapse_shape": _reshape,
    "tensor.pad": _pad,
}
