"""A linalg op's indexing maps as plain numbers."""

from iree.compiler import ir
from iree.compiler.dialects import linalg

from candidates.errors import UntunableError

# One subscript as {loop: coefficient}: `d1 * 2 + d4` is {1: 2, 4: 1}, and `0` is {}.
Subscript = dict[int, int]


def subscripts(affine_map: ir.AffineMap) -> list[Subscript]:
    return [_linear_terms(result) for result in affine_map.results]


def operand_subscripts(op: ir.Operation) -> list[list[Subscript]]:
    return [subscripts(attribute.value) for attribute in linalg.get_indexing_maps(op)]


def loop_sizes(op: ir.Operation) -> tuple[int, ...]:
    sizes: dict[int, int] = {}
    for operand, axes in zip(op.operands, operand_subscripts(op), strict=True):
        for axis, subscript in enumerate(axes):
            if list(subscript.values()) == [1]:
                sizes[next(iter(subscript))] = operand.type.shape[axis]
    return tuple(size for _, size in sorted(sizes.items()))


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
