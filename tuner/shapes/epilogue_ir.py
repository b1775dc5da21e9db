"""Writes the steps that follow a product's sums."""

from collections.abc import Callable, Mapping, Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, math

from candidates.mlir.linalg_builder import constant
from tuner.shapes.base import Operand
from tuner.shapes.product import GATE
from tuner.shapes.values import Named, Scope, added, converted, element_type, multiplied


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

    return scope.mapped([sums, *map(available.__getitem__, names)], result, body)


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
