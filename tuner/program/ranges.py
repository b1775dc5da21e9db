"""What a program promises about an integer, by `util.assume.int`."""

import math
import re
from dataclasses import dataclass

from iree.compiler import ir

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
        op = value.owner.operation if isinstance(value, ir.OpResult) else None
        if op is not None and op.name == "arith.constant":
            return Range(*[int(op.attributes["value"].value)] * 3)
        if op is None or op.name != _ASSUME:
            return Range()
        each_call = list(map(_read, op.attributes["assumptions"][value.result_number]))
        return Range(
            min(each.least for each in each_call),
            max(each.most for each in each_call),
            math.gcd(*(each.multiple for each in each_call)),
        )

    def fit(self, size: int) -> int:
        """The first value in the range from `size` on, or else the last."""
        step = self.multiple or 1
        return min(math.ceil(max(size, self.least) / step), self.most // step) * step

    def assume(self, value: ir.Value) -> ir.Value:
        divisor = f", udiv = {self.multiple}" if self.multiple > 1 else ""
        text = f"[[#util.int.assumption<umin = {self.least}, umax = {self.most}{divisor}>]]"
        promise = {"assumptions": ir.Attribute.parse(text)}
        return ir.Operation.create(_ASSUME, [value.type], [value], promise).result


def _read(assumption: ir.Attribute) -> Range:
    # The attribute has no Python class.
    found = {name: int(number) for name, number in re.findall(r"(\w+) = (\d+)", str(assumption))}
    most = min(found.get("umax", _LARGEST), _LARGEST)
    return Range(found.get("umin", 0), most, found.get("udiv", 1) if most else 0)
