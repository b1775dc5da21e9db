"""The ops that move a tensor's elements without changing them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from iree.compiler import ir

from candidates import mlir
from tuner.program.element_types import VALUE_TYPES, Array
from tuner.program.signature import Argument
from tuner.program.sizing import Sizer
from tuner.reference import scalars
from tuner.reference.scalars import UndefinedResultError

_Values = Mapping[ir.Value, Array]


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
    zero = np.zeros((), VALUE_TYPES[scalars.element_type(op.result)])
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
