"""How far a right result may lie from the reference, given the types that produce it."""

import itertools
import math

import ml_dtypes
import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import element_type
from candidates.mlir.indexing import loop_sizes, reduced_loops
from candidates.problem import Attention
from candidates.problem.recognition import PRODUCTS, op_kind, roots_of
from tuner.program.element_types import FLOAT_TYPES, Array
from tuner.program.sizing import Sizer

_LOOSEST_USEFUL = 0.3
_TF32_EPSILON = 2.0**-10
_FP8_SUM_EPSILON = 2.0**-13  # all that Ada's fp8 matrix cores keep of an f32 sum
_MOST_ROUNDINGS = 8
_ARITHMETIC = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.")
ROUNDING_OPS = (*_ARITHMETIC, "arith.truncf")
_SAMPLED_ELEMENTS = 2**20


def relative_tolerance(function: ir.Operation, sizer: Sizer, tf32: bool = False) -> float:
    """Any element may be off by this share of its own size plus the tensor's typical size."""
    kind, (*_, root) = roots_of(function)
    ops = list(mlir.nested_ops(function))
    # A product reads its inputs exactly, however narrow. Elsewhere, every step may round.
    is_fp8_attention = kind == Attention.kind and _is_fp8(root)
    rounded = ops[ops.index(root) :] if kind in PRODUCTS or is_fp8_attention else ops
    types = {element_type(result) for op in rounded for result in op.results}
    coarsest = max(map(epsilon, types), default=0)
    least = 2 if kind in PRODUCTS else _MOST_ROUNDINGS if kind == Attention.kind else 4
    # Once two results differ by one rounding, each later step may round them further apart.
    steps = sum(_rounds_to(op, coarsest) for op in rounded)
    rounding = coarsest * min(max(least, steps), _MOST_ROUNDINGS)
    if kind in PRODUCTS:
        rounding += error_of_factors(root, tf32)
    if is_fp8_attention:  # IREE rounds the softmax's weights to the type of the values
        rounding += 1.5 * epsilon(element_type(root.operands[2]))
    summation = error_of_a_sum(root, sizer, "f32" if kind == Attention.kind else None)
    approximation = 1e-5 if kind in PRODUCTS else 1e-4
    tolerance = rounding + summation + (approximation if rounding else 0)
    if tolerance > _LOOSEST_USEFUL:
        raise UntunableError("it rounds too coarsely to tell a wrong result from a right one")
    return tolerance


def error_of_factors(root: ir.Operation, tf32: bool) -> float:
    """A kernel may leave a factor that it computes unrounded, such as a dequantised weight."""
    ops = mlir.nested_ops(mlir.enclosing(root, "func.func"))
    prologue = itertools.takewhile(lambda op: op != root, ops)
    computed = [element_type(op.result) for op in prologue if op.name.startswith(_ARITHMETIC)]
    error = 2 * max(map(epsilon, computed), default=0)
    if tf32 and element_type(root.operands[0]) == "f32":
        error += 2 * 2 * _TF32_EPSILON  # both inputs are rounded
    return error


def error_of_a_sum(op: ir.Operation, sizer: Sizer, accumulator: str | None = None) -> float:
    """It grows like a random walk. Wide accumulators get more room, as matrix cores truncate."""
    accumulator = accumulator or element_type(op.results[0])
    room = 32 if accumulator not in FLOAT_TYPES or mlir.bit_width(accumulator) >= 32 else 1
    is_fp8 = op_kind(op) in PRODUCTS and _is_fp8(op)
    term = max(room * epsilon(accumulator), 2 * _FP8_SUM_EPSILON if is_fp8 else 0)
    return term * math.sqrt(summed_terms(op, sizer))


def sample(values: Array) -> Array:
    return values.ravel()[:: values.size // _SAMPLED_ELEMENTS | 1].astype(np.float64)


def typical_size(values: Array) -> float:
    """The root mean square of the finite ones."""
    return math.sqrt(np.mean(np.nan_to_num(sample(values), posinf=0, neginf=0) ** 2))


def _is_fp8(root: ir.Operation) -> bool:
    return element_type(root.operands[0]).startswith("f8")


def _rounds_to(op: ir.Operation, step: float) -> bool:
    return bool(op.name.startswith(ROUNDING_OPS)) and epsilon(element_type(op.result)) == step


def summed_terms(root: ir.Operation, sizer: Sizer) -> int:
    shapes = list(map(sizer.shape, root.operands))
    if root.name == "linalg.softmax":
        return shapes[0][root.attributes["dimension"].value]  # type: ignore[no-any-return]
    sizes = loop_sizes(root, shapes)
    return math.prod(sizes[loop] for loop in reduced_loops(root))


def epsilon(name: str) -> float:
    return float(ml_dtypes.finfo(FLOAT_TYPES[name]).eps) if name in FLOAT_TYPES else 0.0
