"""Writes a convolution shape as the linalg ops that a framework would export for it."""

from collections.abc import Mapping

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from candidates.mlir.indexing import Subscript
from candidates.mlir.linalg_builder import constant, generic, sizes_of, tensor_type, zeros
from tuner.shapes.base import Operand
from tuner.shapes.conv import BACKWARD_DATA, ConvShape
from tuner.shapes.epilogue_ir import build_epilogue
from tuner.shapes.values import Named, Scope, added, converted, multiplied


def build_conv(shape: ConvShape, scope: Scope) -> ir.Value:
    """Each direction slides a window over its lhs. Going back to the data, it slides backwards."""
    lhs, rhs, windows = scope.arguments["lhs"], scope.arguments["rhs"], shape.windows
    if shape.direction == BACKWARD_DATA:
        lhs, rhs = _spread(shape, scope, lhs), _flipped(shape, scope, rhs)
        sliding = {f"o{w.name}": {w.name: 1, f"k{w.name}": w.dilation} for w in windows}
    else:
        lhs = _padded(lhs, {w.name: (w.pad, w.pad_end) for w in windows})
        sliding = {w.name: {f"o{w.name}": w.stride, f"k{w.name}": w.dilation} for w in windows}
    result = shape.result
    loops = list(dict.fromkeys([*result.axes, *rhs.axes]))

    def subscript(axis: str) -> Subscript:
        return {loops.index(loop): step for loop, step in sliding.get(axis, {axis: 1}).items()}

    def multiply_add(a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
        return added(total, multiplied(converted(a, total.type), b))

    subscripts = [list(map(subscript, each.axes)) for each in (lhs, rhs, result)]
    start = scope.no_sums(result, shape.dtype)
    sums = generic([lhs.value, rhs.value], start, subscripts, multiply_add)
    return build_epilogue(scope, shape.epilogue, Named(sums, result.axes), result).value


def _padded(image: Named, margins: Mapping[str, tuple[int, int]]) -> Named:
    low, high = zip(*(margins.get(axis, (0, 0)) for axis in image.axes), strict=True)
    if not any([*low, *high]):
        return image
    element = image.value.type.element_type
    sizes = [sum(each) for each in zip(image.value.type.shape, low, high, strict=True)]
    zero = constant(element, 0)
    pad = tensor.PadOp(tensor_type(sizes, element), image.value, [], [], low, high)
    with ir.InsertionPoint(pad.regions[0].blocks.append(*[ir.IndexType.get()] * len(sizes))):
        tensor.YieldOp(zero)
    return Named(pad.result, image.axes)


def _spread(shape: ConvShape, scope: Scope, gradient: Named) -> Named:
    """Puts each element where its window ended, among zeros."""
    windows = {f"o{each.name}": each for each in shape.windows}
    if set(shape.stride) == {1}:
        margins = {axis: (w.reach - w.pad, w.reach - w.pad_end) for axis, w in windows.items()}
        return _padded(gradient, margins)
    along = [windows.get(axis) for axis in gradient.axes]
    source = gradient.value
    spread = tensor.InsertSliceOp(
        source,
        zeros(scope.sizes(shape.padded_lhs), source.type.element_type),
        offsets=[],
        sizes=[size for size in sizes_of(source) if isinstance(size, ir.Value)],
        strides=[],
        static_offsets=[each.reach - each.pad if each else 0 for each in along],
        static_sizes=source.type.shape,
        static_strides=[each.stride if each else 1 for each in along],
    )
    return Named(spread.result, gradient.axes)


def _flipped(shape: ConvShape, scope: Scope, weights: Named) -> Named:
    """Channels and filters change places too, which leaves a forward pass's layout.

    IREE's implicit GEMM is wrong where the filters lie between the axes that it sums over.
    """
    last_taps = {f"k{each.name}": each.taps - 1 for each in shape.windows if each.taps > 1}
    given = shape.arguments["rhs"]
    axes = [{"c": "f", "f": "c"}.get(axis, axis) for axis in given.axes]
    flipped = Operand.over(given.dtype, axes, dict(zip(given.axes, given.sizes, strict=True)))

    def position(axis: str) -> ir.Value:
        index = linalg.IndexOp(axes.index(axis)).result
        return (
            arith.subi(constant(index.type, last_taps[axis]), index) if axis in last_taps else index
        )

    def pick() -> ir.Value:
        return tensor.extract(weights.value, list(map(position, weights.axes)))

    return scope.mapped([], flipped, pick) if last_taps else weights
