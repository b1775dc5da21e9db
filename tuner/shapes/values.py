"""Builds linalg ops over tensors whose axes have names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import arith, tensor

from candidates.mlir.linalg_builder import add, constant, generic, sizes_of, zeros
from tuner.shapes.base import DYNAMIC, Operand
from tuner.shapes.precision import accumulator_of, mlir_name


@dataclass(frozen=True)
class Named:
    value: ir.Value
    axes: tuple[str, ...]


class Scope:
    """A function's arguments, from which every dynamic size follows."""

    def __init__(self, arguments: Mapping[str, Operand], values: Sequence[ir.Value]) -> None:
        pairs = zip(arguments.items(), values, strict=True)
        self.arguments = {name: Named(value, each.axes) for (name, each), value in pairs}
        self._sizes: dict[str, int | ir.Value] = {}
        for each in reversed(self.arguments.values()):
            self._sizes.update(zip(each.axes, sizes_of(each.value), strict=True))

    def sizes(self, operand: Operand) -> list[int | ir.Value]:
        pairs = zip(operand.axes, operand.sizes, strict=True)
        return [self._sizes[axis] if size == DYNAMIC else size for axis, size in pairs]

    def no_sums(self, result: Operand, factor_type: str) -> ir.Value:
        return zeros(self.sizes(result), element_type(accumulator_of(factor_type)))

    def mapped(
        self, inputs: Sequence[Named], result: Operand, body: Callable[..., ir.Value]
    ) -> Named:
        """`body` takes an element of each input."""
        loops = [[result.axes.index(axis) for axis in each.axes] for each in inputs]
        made = generic(
            [each.value for each in inputs],
            tensor.empty(self.sizes(result), element_type(result.dtype)),
            [*loops, range(len(result.axes))],
            lambda *elements: body(*elements[:-1]),
        )
        return Named(made, result.axes)


def element_type(dtype: str) -> ir.Type:
    return ir.Type.parse(mlir_name(dtype))


def converted(number: ir.Value, to: ir.Type) -> ir.Value:
    """An integer that is narrowed saturates."""
    have = number.type
    if have == to:
        return number
    if isinstance(have, ir.FloatType):
        return (arith.extf if have.width < to.width else arith.truncf)(to, number)
    if isinstance(to, ir.FloatType):
        return arith.sitofp(to, number)
    if have.width < to.width:
        return arith.extsi(to, number)
    least = -(2 ** (to.width - 1))
    number = arith.minsi(arith.maxsi(number, constant(have, least)), constant(have, -least - 1))
    return arith.trunci(to, number)


def added(a: ir.Value, b: ir.Value) -> ir.Value:
    """In the first one's type."""
    return add(a, converted(b, a.type))


def multiplied(a: ir.Value, b: ir.Value) -> ir.Value:
    """In the first one's type."""
    return (arith.mulf if isinstance(a.type, ir.FloatType) else arith.muli)(a, converted(b, a.type))
