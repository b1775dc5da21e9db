"""Builds linalg ops, and the epilogues of products, over tensors whose axes have names."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith, math, tensor

from candidates.mlir.linalg_builder import add, constant, generic, sizes_of, zeros
from tuner.shapes.base import DYNAMIC, Operand
from tuner.shapes.precision import accumulator_of, mlir_name
from tuner.shapes.product import GATE


class Named(NamedTuple):
    value: ir.Value
    axes: tuple[str, ...]


class Scope:
    """A function's arguments, from which every dynamic size follows."""

    def __init__(self, arguments: Mapping[str, Operand], values: Sequence[ir.Value]) -> None:
        pairs = zip(arguments.items(), values, strict=True)
        self.arguments = {name: Named(value, operand.axes) for (name, operand), value in pairs}
        self._sizes: dict[str, int | ir.Value] = {}
        for argument in reversed(self.arguments.values()):
            self._sizes.update(zip(argument.axes, sizes_of(argument.value), strict=True))

    def sizes(self, operand: Operand) -> list[int | ir.Value]:
        return [self._sizes[axis] if n == DYNAMIC else n for axis, n in operand.size_of.items()]

    def zero_accumulator(self, result: Operand, factor_type: str) -> ir.Value:
        return zeros(self.sizes(result), element_type(accumulator_of(factor_type)))

    def elementwise(
        self, inputs: Sequence[Named], result: Operand, body: Callable[..., ir.Value]
    ) -> Named:
        """`body` takes an element of each input."""
        loops = [[result.axes.index(axis) for axis in operand.axes] for operand in inputs]
        made = generic(
            [operand.value for operand in inputs],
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


def build_epilogue(
    scope: Scope, steps: Sequence[str], sums: Named, result: Operand, gated: Named | None = None
) -> Named:
    """Applies the steps in the accumulator's type, and rounds once at the end."""
    output = element_type(result.dtype)
    if not steps and sums.value.type.element_type == output:
        return sums
    available = scope.arguments | ({"gated": gated} if gated else {})
    names = [name for step in steps for name in _STEPS[step][1]]

    def body(value: ir.Value, *elements: ir.Value) -> ir.Value:
        given = dict(zip(names, elements, strict=True))
        for apply, operands in map(_STEPS.__getitem__, steps):
            value = apply(value, *map(given.__getitem__, operands))
        return converted(value, output)

    return scope.elementwise([sums, *map(available.__getitem__, names)], result, body)


def _dequantised(x: ir.Value, row_scale: ir.Value, scale: ir.Value) -> ir.Value:
    return multiplied(multiplied(row_scale, x), scale)


def _relu(x: ir.Value) -> ir.Value:
    maximum = arith.maximumf if isinstance(x.type, ir.FloatType) else arith.maxsi
    return maximum(x, constant(x.type, 0))


def _gelu(x: ir.Value) -> ir.Value:
    erf = math.erf(arith.mulf(x, constant(x.type, 0.5**0.5)))
    return arith.mulf(arith.mulf(x, constant(x.type, 0.5)), arith.addf(erf, constant(x.type, 1)))


def _silu(x: ir.Value) -> ir.Value:
    return arith.divf(x, arith.addf(math.exp(arith.negf(x)), constant(x.type, 1)))


# Each step, with the operands that it takes beside the value so far.
_STEPS: Mapping[str, tuple[Callable[..., ir.Value], Sequence[str]]] = {
    "dequant": (_dequantised, ["row_scales", "scales"]),
    "bias": (added, ["bias"]),
    "residual": (added, ["residual"]),
    "relu": (_relu, []),
    "gelu": (_gelu, []),
    "silu": (_silu, []),
    GATE: (lambda x, gated: multiplied(_silu(x), gated), ["gated"]),
}
