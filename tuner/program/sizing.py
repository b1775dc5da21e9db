"""Works out a function's sizes and offsets from the numbers that it is called with."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir.indexing import static_shape

Number = int | float

_SAME_VALUE = (
    "arith.extsi",
    "arith.extui",
    "arith.index_cast",
    "arith.index_castui",
    "arith.trunci",
    "iree_tensor_ext.dispatch.workload.ordinal",
    "util.assume.int",
    "util.optimization_barrier",
)
_DIM_OPS = ("tensor.dim", "memref.dim")
# By the predicate of `arith.cmpi`: eq, ne, four signed relations and the four unsigned.
RELATIONS = (operator.eq, operator.ne, *(operator.lt, operator.le, operator.gt, operator.ge) * 2)


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


# Sizes are never negative, so the signed and unsigned forms agree.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "arith.addi": operator.add,
    "arith.andi": operator.and_,
    "arith.ceildivsi": _ceil_div,
    "arith.ceildivui": _ceil_div,
    "arith.divsi": operator.floordiv,
    "arith.divui": operator.floordiv,
    "arith.floordivsi": operator.floordiv,
    "arith.maxsi": max,
    "arith.maxui": max,
    "arith.minsi": min,
    "arith.minui": min,
    "arith.muli": operator.mul,
    "arith.ori": operator.or_,
    "arith.remsi": operator.mod,
    "arith.remui": operator.mod,
    "arith.select": lambda condition, a, b: a if condition else b,
    "arith.shli": operator.lshift,
    "arith.subi": operator.sub,
}
_AFFINE: dict[type, Callable[[Any, Any], Any]] = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: operator.mod,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineCeilDivExpr: _ceil_div,
}


def is_size_arithmetic(op: ir.Operation) -> bool:
    others = ("arith.cmpi", "affine.apply", *_DIM_OPS)
    is_known = op.name in _ARITHMETIC or op.name in _SAME_VALUE or op.name in others
    return is_known and isinstance(op.results[0].type, ir.IndexType | ir.IntegerType)


def origin(value: ir.Value) -> ir.Value:
    """The value that casts and assumptions have passed on as this one."""
    while op := mlir.defining_op(value, *_SAME_VALUE):
        value = op.operands[value.result_number]
    return value


def apply_affine(op: ir.Operation, operands: Sequence[Any]) -> Any:
    """The result of an `affine.apply`, on numbers or on arrays."""
    mapping = op.attributes["map"].value

    def evaluate(term: ir.AffineExpr) -> Any:
        if isinstance(term, ir.AffineConstantExpr):
            return term.value
        if isinstance(term, ir.AffineDimExpr):
            return operands[term.position]
        if isinstance(term, ir.AffineSymbolExpr):
            return operands[mapping.n_dims + term.position]
        return _AFFINE[type(term)](evaluate(term.lhs), evaluate(term.rhs))

    return evaluate(mapping.results[0])


def _refuse(value: ir.Value) -> Number:
    raise UntunableError("its sizes depend on its data")


class Sizer:
    def __init__(
        self, known: Mapping[ir.Value, Number], guess: Callable[[ir.Value], Number] = _refuse
    ) -> None:
        """`guess` is asked for each number that does not follow from the known ones."""
        self._known: dict[ir.Value, Number] = dict(known)
        self._guess = guess

    def learn(self, value: ir.Value, number: Number) -> None:
        self._known[value] = number

    def number(self, value: ir.Value) -> Number:
        if value not in self._known:
            self._known[value] = self._compute(value)
        return self._known[value]

    def fill(self, static: Sequence[int], dynamic: Sequence[ir.Value]) -> tuple[int, ...]:
        """An op's sizes or offsets, from the attribute and the operands that hold them."""
        given = iter(dynamic)
        return tuple(size if size >= 0 else int(self.number(next(given))) for size in static)

    def shape(self, value: ir.Value) -> tuple[int, ...]:
        static = static_shape(value)
        unknown = sum(size < 0 for size in static)
        if not unknown:
            return static
        if not (op := mlir.defining_op(value)):
            raise UntunableError("its sizes depend on its data")
        operands = list(op.operands)
        if op.name.startswith(("linalg.", "iree_linalg_ext.")):
            return self.shape(operands[value.result_number - len(op.results)])
        if op.name == "tensor.pad":
            return self._padded(op)
        last = operands[-unknown:]
        if len(last) == unknown and all(isinstance(size.type, ir.IndexType) for size in last):
            return self.fill(static, last)
        source = self.shape(operands[0])
        if "reassociation" in op.attributes:
            groups = op.attributes["reassociation"]
            return tuple(math.prod(source[axis.value] for axis in group) for group in groups)
        return source

    def _padded(self, op: ir.Operation) -> tuple[int, ...]:
        low = self.fill(op.attributes["static_low"], op.opview.low)
        high = self.fill(op.attributes["static_high"], op.opview.high)
        return tuple(map(sum, zip(low, self.shape(op.operands[0]), high, strict=True)))

    def _compute(self, value: ir.Value) -> Number:
        op = mlir.defining_op(value)
        if op is not None and op.name == "arith.constant":
            constant: Number = op.attributes["value"].value
            return constant
        if op is None or not is_size_arithmetic(op):
            return self._guess(value)
        if op.name in _SAME_VALUE:
            return self.number(op.operands[value.result_number])
        if op.name in _DIM_OPS:
            return self.shape(op.operands[0])[int(self.number(op.operands[1]))]
        operands = list(map(self.number, op.operands))
        try:
            if op.name == "arith.cmpi":
                return int(RELATIONS[op.attributes["predicate"].value](*operands))
            if op.name == "affine.apply":
                return int(apply_affine(op, operands))
            return int(_ARITHMETIC[op.name](*operands))
        except ZeroDivisionError:
            return 0  # as an empty tensor's size would be
