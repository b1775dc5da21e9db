"""An op's indexing maps as plain numbers."""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import linalg

from candidates.errors import UntunableError

# One subscript as {loop: coefficient}: `d1 * 2 + d4` is {1: 2, 4: 1}, and `0` is {}.
Subscript = dict[int, int]


def subscripts(affine_map: ir.AffineMap) -> list[Subscript]:
    return [_linear_terms(result) for result in affine_map.results]


def indexing_maps(op: ir.Operation) -> ir.ArrayAttr:
    is_linalg = op.name.startswith("linalg.")
    return linalg.get_indexing_maps(op) if is_linalg else op.attributes["indexing_maps"]


def affine_maps(op: ir.Operation) -> list[ir.AffineMap]:
    return [attribute.value for attribute in indexing_maps(op)]


def operand_subscripts(op: ir.Operation) -> list[list[Subscript]]:
    return list(map(subscripts, affine_maps(op)))


def loops_in(axes: Sequence[Subscript]) -> set[int]:
    return {loop for axis in axes for loop in axis}


def loop_sizes(op: ir.Operation, shapes: Sequence[Sequence[int]] | None = None) -> tuple[int, ...]:
    """From the operands' shapes, which are those of their types unless they are given."""
    sizes: dict[int, int] = {}
    shapes = shapes or [static_shape(operand) for operand in op.operands]
    for shape, axes in zip(shapes, operand_subscripts(op), strict=True):
        for size, subscript in zip(shape, axes, strict=True):
            if list(subscript.values()) == [1] and sizes.get(min(subscript), -1) < 0:
                sizes[min(subscript)] = size
    return tuple(size for _, size in sorted(sizes.items()))


def static_shape(value: ir.Value) -> tuple[int, ...]:
    """A dynamic size is negative, and a scalar has no axes."""
    return tuple(getattr(value.type, "shape", ()))


def reduced_loops(op: ir.Operation) -> list[int]:
    """Those that a linalg op's last result lacks."""
    result = affine_maps(op)[-1]
    kept = loops_in(subscripts(result))
    return [loop for loop in range(result.n_dims) if loop not in kept]


def _linear_terms(expr: ir.AffineExpr) -> Subscript:
    if isinstance(expr, ir.AffineDimExpr):
        return {expr.position: 1}
    if isinstance(expr, ir.AffineConstantExpr) and expr.value == 0:
        return {}
    if isinstance(expr, ir.AffineAddExpr):
        return _linear_terms(expr.lhs) | _linear_terms(expr.rhs)
    if isinstance(expr, ir.AffineMulExpr):
        factor = expr.rhs
        if isinstance(factor, ir.AffineConstantExpr) and factor.value > 0:
            return {loop: c * factor.value for loop, c in _linear_terms(expr.lhs).items()}
    raise UntunableError(f"the subscript `{expr}` is not a sum of loop indices")
