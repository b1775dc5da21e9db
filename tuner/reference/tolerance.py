"""How far a right result may lie from the reference, given the types that produce it."""

import math

import ml_dtypes
from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.recognition import op_kind
from tuner.reference.scalars import FLOAT_TYPES, element_type

_LOOSEST_USEFUL = 0.3
_TF32_EPSILON = 2.0**-10


def relative_tolerance(function: ir.Operation, problem: Problem, tf32: bool = False) -> float:
    """An element may be off by this share of its own size plus the tensor's typical size."""
    ops = list(mlir.nested_ops(function))
    root = next(position for position, op in enumerate(ops) if op_kind(op))
    types = {element_type(result) for op in ops[root:] for result in op.results}
    rounding = 2 * max((_epsilon(name) for name in types), default=0)
    if tf32 and problem.types.lhs == "f32":  # both inputs are rounded
        rounding += 2 * 2 * _TF32_EPSILON

    # The error of a sum grows like a random walk. Wide accumulators get more room, because matrix
    # cores truncate their partial sums and epilogues approximate functions such as exp.
    accumulator = problem.types.accumulator
    room = 32 if mlir.bit_width(accumulator) >= 32 else 1
    summation = room * _epsilon(accumulator) * math.sqrt(problem.nest.volume("k"))

    tolerance = rounding + summation + (1e-5 if rounding else 0)
    if tolerance > _LOOSEST_USEFUL:
        raise UntunableError("it rounds too coarsely to tell a wrong result from a right one")
    return tolerance


def _epsilon(name: str) -> float:
    return float(ml_dtypes.finfo(FLOAT_TYPES[name]).eps) if name in FLOAT_TYPES else 0.0
