"""Writes a shape as a function of the ops that a framework would export for it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith, func, linalg, tensor

from candidates import mlir
from candidates.mlir.indexing import Subscript
from candidates.mlir.linalg_builder import (
    constant,
    generic,
    projection,
    sizes_of,
    tensor_type,
    zeros,
)
from tuner.shapes.attention import AttentionShape
from tuner.shapes.base import DYNAMIC, Operand, Shape
from tuner.shapes.conv import BACKWARD_DATA, ConvShape
from tuner.shapes.gemm import GemmShape
from tuner.shapes.values import (
    Named,
    Scope,
    added,
    build_epilogue,
    converted,
    element_type,
    multiplied,
)


def dim_names(shape: Shape) -> tuple[tuple[tuple[int, int], str], ...]:
    """A convolution's `n` goes by `batch`, as in the other kinds."""
    return tuple(
        ((position, axis), "batch" if shape.kind == "conv" else name)
        for position, operand in enumerate(shape.arguments.values())
        for axis, (name, size) in enumerate(operand.size_of.items())
        if size == DYNAMIC
    )


@mlir.context()
def shape_module(shape: Shape) -> str:
    arguments = shape.arguments
    types = [tensor_type(arg.sizes, element_type(arg.dtype)) for arg in arguments.values()]

    def main(*values: ir.Value) -> ir.Value:
        return _BUILDERS[shape.kind](shape, Scope(arguments, values))

    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        func.FuncOp.from_py_func(*types)(main)
    return str(module)


def _gemm(shape: GemmShape, scope: Scope) -> ir.Value:
    given, first = scope.arguments, shape.first_result
    lhs = _gathered(shape, scope) if shape.routed else given["lhs"]

    def product(weights: Named) -> Named:
        rhs = _dequantised(shape, scope, weights) if shape.has_i8_weights else weights
        return _matmul(lhs, rhs, first, scope.zero_accumulator(first, shape.dtype))

    gated = product(given["gated"]) if "gated" in given else None
    result = build_epilogue(scope, shape.epilogue, product(given["rhs"]), first, gated)
    if shape.chain:
        start = scope.zero_accumulator(shape.result, shape.dtype)
        sums = _matmul(result, given["chained"], shape.result, start)
        result = build_epilogue(scope, (), sums, shape.result)
    return result.value


def _matmul(lhs: Named, rhs: Named, result: Operand, start: ir.Value) -> Named:
    loops = list(dict.fromkeys([*result.axes, *lhs.axes]))
    maps = [projection(len(loops), [*map(loops.index, x.axes)]) for x in (lhs, rhs, result)]
    build = linalg.batch_matmul if "batch" in loops else linalg.matmul
    return Named(build(lhs.value, rhs.value, outs=[start], indexing_maps=maps), result.axes)


def _gathered(shape: GemmShape, scope: Scope) -> Named:
    tokens, rows = scope.arguments["lhs"], shape.factors[0]

    def pick(token: ir.Value) -> ir.Value:
        column = linalg.IndexOp(len(rows.axes) - 1).result
        return tensor.extract(tokens.value, [arith.index_cast(column.type, token), column])

    return scope.elementwise([scope.arguments["routing"]], rows, pick)


def _dequantised(shape: GemmShape, scope: Scope, weights: Named) -> Named:
    scales = scope.arguments["weight_scales"]
    return scope.elementwise([scales, weights], shape.factors[1], multiplied)


def _conv(shape: ConvShape, scope: Scope) -> ir.Value:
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

    subscripts = [list(map(subscript, operand.axes)) for operand in (lhs, rhs, result)]
    start = scope.zero_accumulator(result, shape.dtype)
    sums = generic([lhs.value, rhs.value], start, subscripts, multiply_add)
    return build_epilogue(scope, shape.epilogue, Named(sums, result.axes), result).value


def _padded(image: Named, margins: Mapping[str, tuple[int, int]]) -> Named:
    low, high = zip(*(margins.get(axis, (0, 0)) for axis in image.axes), strict=True)
    if not any([*low, *high]):
        return image
    element = image.value.type.element_type
    sizes = [sum(parts) for parts in zip(image.value.type.shape, low, high, strict=True)]
    zero = constant(element, 0)
    pad = tensor.PadOp(tensor_type(sizes, element), image.value, [], [], low, high)
    with ir.InsertionPoint(pad.regions[0].blocks.append(*[ir.IndexType.get()] * len(sizes))):
        tensor.YieldOp(zero)
    return Named(pad.result, image.axes)


def _spread(shape: ConvShape, scope: Scope, gradient: Named) -> Named:
    """Puts each element where its window ended, among zeros."""
    windows = {f"o{window.name}": window for window in shape.windows}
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
        static_offsets=[w.reach - w.pad if w else 0 for w in along],
        static_sizes=source.type.shape,
        static_strides=[w.stride if w else 1 for w in along],
    )
    return Named(spread.result, gradient.axes)


def _flipped(shape: ConvShape, scope: Scope, weights: Named) -> Named:
    """Channels and filters change places too, which leaves a forward pass's layout.

    IREE's implicit GEMM is wrong where the filters lie between the axes that it sums over.
    """
    last_taps = {f"k{window.name}": window.taps - 1 for window in shape.windows if window.taps > 1}
    given = shape.arguments["rhs"]
    axes = [{"c": "f", "f": "c"}.get(axis, axis) for axis in given.axes]
    flipped = Operand.over(given.dtype, axes, given.size_of)

    def position(axis: str) -> ir.Value:
        index = linalg.IndexOp(axes.index(axis)).result
        last = last_taps.get(axis)
        return arith.subi(constant(index.type, last), index) if last else index

    def pick() -> ir.Value:
        return tensor.extract(weights.value, list(map(position, weights.axes)))

    return scope.elementwise([], flipped, pick) if last_taps else weights


def _attention(shape: AttentionShape, scope: Scope) -> ir.Value:
    """As IREE's PyTorch front end writes it."""
    query, key, value, *mask = (argument.value for argument in scope.arguments.values())
    element, rank = ir.Type.parse(shape.result.dtype), query.type.rank + 2
    *heads, queries, width, head, keys = range(rank)
    if shape.mask == "causal":
        mask = [_causal_mask(sizes_of(query)[-2], sizes_of(key)[-2], element)]
    loops = [
        [*heads, queries, head],
        [heads[0], keys, head],
        [heads[0], keys, width],
        [],
        *([queries, keys] for _ in mask),
        [*heads, queries, width],
    ]
    maps = [ir.AffineMapAttr.get(projection(rank, axes)) for axes in loops]
    scale = constant(ir.F32Type.get(), 1 / math.sqrt(shape.head))
    result = tensor.empty(sizes_of(query), element)
    # The dialect has no Python classes.
    op = ir.Operation.create(
        "iree_linalg_ext.attention",
        [result.type],
        [query, key, value, scale, *mask, result],
        {"indexing_maps": ir.ArrayAttr.get(maps)},
        regions=1,
    )
    block = op.regions[0].blocks.append(scale.type)
    with ir.InsertionPoint(block):
        ir.Operation.create("iree_linalg_ext.yield", [], list(block.arguments))
    return op.result


def _causal_mask(queries: int | ir.Value, keys: int | ir.Value, element: ir.Type) -> ir.Value:
    """Query i sees keys 0 to i."""

    def bias(_: ir.Value) -> ir.Value:
        is_seen = arith.cmpi(arith.CmpIPredicate.sge, *(linalg.IndexOp(i).result for i in (0, 1)))
        return arith.select(is_seen, constant(element, 0), constant(element, -math.inf))

    return generic([], tensor.empty([queries, keys], element), [(0, 1)], bias)


_BUILDERS: dict[str, Callable[[Any, Scope], ir.Value]]
_BUILDERS = {"gemm": _gemm, "conv": _conv, "attention": _attention}
