"""How large a dispatch's random inputs are.

Sums near 1 neither drown a bias nor overflow an exp, and integer sums must not saturate.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from iree.compiler import ir

from candidates import mlir
from candidates.problem import Attention
from candidates.problem.recognition import PRODUCTS
from tuner.program.dispatch import Case
from tuner.program.element_types import FLOAT_TYPES
from tuner.program.signature import is_buffer
from tuner.program.slicing import Contents
from tuner.reference.provenance import arguments_behind
from tuner.reference.scalars import element_type

_USUAL_INTEGER = 8
_QUERY_BOUND = 2  # scores then spread enough for a softmax to favour some keys
_I8_SUM = 48  # a typical one, which leaves most within an i8
_RESCALING = ("arith.mulf", "arith.divf", "arith.muli", "arith.divsi", "arith.shrsi", "math.fma")


@dataclass(frozen=True)
class Ranges:
    factor_scale: float  # of the contraction's two inputs
    others: tuple[float, float]


# In the order to try them. An epilogue may need positive operands, as a batch norm's square root
# does, or much larger or smaller sums, as a quantiser's scale does. Sums that neither vanish in
# an i8 nor overflow it span a factor of ten, so the larger scales' squares lie closer than that.
_FACTOR_SCALES = (1, 15, 6, 2.5, 1 / 8)
RANGES = [Ranges(scale, others) for scale in _FACTOR_SCALES for others in ((-1, 1), (0.5, 1.5))]


@dataclass(frozen=True)
class Bounds:
    others: tuple[float, float]
    floats: Mapping[ir.Value, tuple[float, float]] = field(default_factory=dict)
    integers: Mapping[ir.Value, int] = field(default_factory=dict)

    def of_floats(self, buffer: ir.Value) -> tuple[float, float]:
        return self.floats.get(buffer, self.others)

    def of_integers(self, buffer: ir.Value) -> int:
        return self.integers.get(buffer, _USUAL_INTEGER)


def bounds_for(contents: Contents, case: Case, ranges: Ranges, terms: int) -> Bounds:
    if contents.kind not in (*PRODUCTS, Attention.kind):
        return Bounds(ranges.others)
    factors = set().union(*map(arguments_behind, contents.root.operands[:2]))
    # Factors within this bound give sums near 1.
    unit = _QUERY_BOUND if contents.kind == Attention.kind else math.sqrt(3) / terms**0.25
    bound, integer = ranges.factor_scale * unit, float(_USUAL_INTEGER)
    floats = dict.fromkeys(factors, (-bound, bound))
    outputs = {each.element_type for each in case.arguments if each.is_output}
    if element_type(contents.root.results[0]) not in FLOAT_TYPES:
        if outputs == {"i8"} and not _may_rescale(contents):
            integer = min(max(math.sqrt(_I8_SUM) * unit, 1), integer)
        elif outputs <= {*FLOAT_TYPES} and (scales := _dequantising(contents, factors)):
            share = (unit / integer) ** (2 / len(scales))  # together, they bring sums back to 1
            floats |= dict.fromkeys(scales, (share, 2 * share))
    return Bounds(ranges.others, floats, dict.fromkeys(factors, int(integer * ranges.factor_scale)))


def _may_rescale(contents: Contents) -> bool:
    ops = mlir.nested_ops(contents.function)
    return any(op.name in _RESCALING and op.parent.operation != contents.root for op in ops)


def _dequantising(contents: Contents, factors: set[ir.Value]) -> set[ir.Value]:
    """The buffers that the sums are multiplied by."""
    found = set()
    for op in mlir.nested_ops(contents.function, "arith.mulf"):
        for sums, scale in itertools.permutations(map(arguments_behind, op.operands)):
            if sums & factors and not scale & factors:
                found |= set(filter(is_buffer, scale))
    return found
