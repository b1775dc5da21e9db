"""MLIR's scalar ops, applied to whole NumPy arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.mlir import element_type
from tuner.program.element_types import VALUE_TYPES, Array
from tuner.program.sizing import RELATIONS, apply_affine

_ERF_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


class UndefinedResultError(Exception):
    """MLIR defines no result for these operands, so right kernels may differ."""


def evaluate(op: ir.Operation, operands: list[Array]) -> Array:
    return unrounded(op, operands).astype(VALUE_TYPES[element_type(op.result)], copy=False)


def unrounded(op: ir.Operation, operands: list[Array]) -> Array:
    """In whatever type NumPy gives for these operands."""
    function = _FUNCTIONS.get(op.name) or partial(_OPS[op.name], op)
    return np.asarray(function(*operands))


def is_supported(op: ir.Operation) -> bool:
    if op.name == "arith.constant":
        return isinstance(op.attributes["value"], _CONSTANTS)
    return op.name in _FUNCTIONS or op.name in _OPS


def _constant(op: ir.Operation) -> Array:
    value = op.attributes["value"]
    if not isinstance(value, ir.DenseElementsAttr):
        return np.asarray(value.value)
    if value.is_splat:
        return np.broadcast_to(value.get_splat_value().value, op.result.type.shape)
    return mlir.elements_of(value)


def _signed(x: Array) -> Array:
    """The one bit of an i1 is its sign."""
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def _unsigned(x: Array) -> Array:
    return x if x.dtype == np.bool_ else x.view(f"u{x.dtype.itemsize}")


def _to_integer(op: ir.Operation, x: Array, is_signed: bool) -> Array:
    bits, whole = mlir.bit_width(element_type(op.result)), np.trunc(x.astype(np.float64))
    least = -(2.0 ** (bits - 1)) if is_signed else 0.0
    if not np.all((whole >= least) & (whole < least + 2.0**bits)):
        raise UndefinedResultError
    return whole.astype(np.int64 if is_signed else np.uint64)


def _shift(shift: np.ufunc, x: Array, amount: Array) -> Array:
    if np.any(_unsigned(amount) >= 8 * x.itemsize):
        raise UndefinedResultError
    return np.asarray(shift(x, amount))


def _divide(a: Array, b: Array) -> Array:
    """Rounds towards zero."""
    if not np.all(b):
        raise UndefinedResultError
    return np.asarray((a - np.fmod(a, b)) // b)


def _unsigned_op(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda a, b: function(_unsigned(a), _unsigned(b))


def _pick(table: Array, *indices: Array) -> Array:
    for index, size in zip(indices, table.shape, strict=True):
        if index.min() < 0 or index.max() >= size:
            raise UndefinedResultError
    return np.asarray(table[indices])


def _truncate(op: ir.Operation, x: Array) -> Array:
    return x & 1 if element_type(op.result) == "i1" else x


def erf(x: Array) -> Array:
    """Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7."""
    x = x.astype(np.float32, copy=False)
    t = 1 / (1 + 0.3275911 * np.abs(x))
    tail = np.exp(-x * x) * t
    tail *= np.polyval(np.array(_ERF_SERIES, np.float32), t)
    return np.asarray(np.copysign(1 - tail, x))


def _compare_floats(op: ir.Operation, a: Array, b: Array) -> Array:
    # The predicates are false, six ordered relations, ord, the six unordered, uno and true.
    predicate, unordered = op.attributes["predicate"].value, np.isnan(a) | np.isnan(b)
    relations = (np.equal, np.greater, np.greater_equal, np.less, np.less_equal, np.not_equal)
    if predicate in (0, 7, 14, 15):
        return np.where(unordered, predicate >= 14, predicate in (7, 15))
    return np.where(unordered, predicate > 7, relations[predicate % 7 - 1](a, b))


def _compare_integers(op: ir.Operation, a: Array, b: Array) -> Array:
    predicate = op.attributes["predicate"].value
    if predicate >= 6:  # unsigned
        a, b = _unsigned(a), _unsigned(b)
    return np.asarray(RELATIONS[predicate](a, b))


_CONSTANTS = (ir.FloatAttr, ir.IntegerAttr, ir.BoolAttr, ir.DenseElementsAttr)
_AS_IN_NUMPY = ("ceil", "cos", "exp", "exp2", "floor", "log", "log1p", "sin", "sqrt", "tanh")
# The ops that a reduction may fold its terms with.
COMBINERS: dict[str, np.ufunc] = {
    **dict.fromkeys(["arith.addf", "arith.addi"], np.add),
    **dict.fromkeys(["arith.maximumf", "arith.maxsi"], np.maximum),
    **dict.fromkeys(["arith.minimumf", "arith.minsi"], np.minimum),
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **COMBINERS,
    **dict.fromkeys(["arith.extf", "arith.truncf"], np.asarray),
    **dict.fromkeys(["arith.extsi", "arith.sitofp", "arith.index_cast"], _signed),
    **dict.fromkeys(["arith.extui", "arith.uitofp", "arith.index_castui"], _unsigned),
    **dict.fromkeys(["arith.subf", "arith.subi"], np.subtract),
    **dict.fromkeys(["arith.mulf", "arith.muli"], np.multiply),
    "arith.divf": np.divide,
    "arith.divsi": _divide,
    "arith.divui": _unsigned_op(_divide),
    "arith.remsi": np.fmod,
    "arith.remui": _unsigned_op(np.fmod),
    "arith.floordivsi": np.floor_divide,
    "arith.maxui": _unsigned_op(np.maximum),
    "arith.minui": _unsigned_op(np.minimum),
    "arith.negf": np.negative,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": partial(_shift, np.left_shift),
    "arith.shrsi": partial(_shift, np.right_shift),
    "arith.shrui": _unsigned_op(partial(_shift, np.right_shift)),
    "arith.select": np.where,
    **{f"math.{name}": getattr(np, name) for name in _AS_IN_NUMPY},
    **dict.fromkeys(["math.absi", "math.absf"], np.abs),
    **dict.fromkeys(["math.powf", "math.fpowi"], np.power),
    "math.erf": erf,
    "math.fma": lambda a, b, c: a * b + c,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "tensor.extract": _pick,
}
# These need the op as well as its operands.
_OPS: dict[str, Callable[..., Any]] = {
    "arith.constant": _constant,
    "affine.apply": lambda op, *operands: apply_affine(op, operands),
    "arith.trunci": _truncate,
    "arith.cmpf": _compare_floats,
    "arith.cmpi": _compare_integers,
    "arith.fptosi": partial(_to_integer, is_signed=True),
    "arith.fptoui": partial(_to_integer, is_signed=False),
}
