"""What a program assumes of an integer, by `util.assume.int`."""

import math
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.mlir import opaque

_LARGEST = 2**53 - 1  # as IREE assumes of every size
_ASSUME = "util.assume.int"


@dataclass(frozen=True)
class Range:
    least: int = 0
    most: int = _LARGEST
    multiple: int = 1  # 0 if it is always zero

    @staticmethod
    def of(value: ir.Value) -> "Range":
        """Over all the calls of the function that it is in."""
        if op := mlir.defining_op(value, "arith.constant"):
            return Range(*[int(op.attributes["value"].value)] * 3)
        if not (op := mlir.defining_op(value, _ASSUME)):
            return Range()
        calls = list(map(_read, op.attributes["assumptions"][value.result_number]))
        least, most = min(call.least for call in calls), max(call.most for call in calls)
        return Range(least, most, math.gcd(*(call.multiple for call in calls)))

    def fit(self, size: int) -> int:
        """The first value in the range from `size` on, or else the last."""
        step = self.multiple or 1
        return min(math.ceil(max(size, self.least) / step), self.most // step) * step

    def assume(self, value: ir.Value) -> ir.Value:
        divisor = f", udiv = {self.multiple}" if self.multiple > 1 else ""
        text = f"[[#util.int.assumption<umin = {self.least}, umax = {self.most}{divisor}>]]"
        attributes = {"assumptions": ir.Attribute.parse(text)}
        return ir.Operation.create(_ASSUME, [value.type], [value], attributes).result


def _read(assumption: ir.Attribute) -> Range:
    least, most, multiple = opaque.int_assumption(assumption)
    most = _LARGEST if most is None else min(most, _LARGEST)
    return Range(least or 0, most, (1 if multiple is None else multiple) if most else 0)
