"""Writes a shape as the linalg program that a framework would export for it."""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, func, linalg, math, tensor

from candidates import mlir
from candidates.linalg_builder import constant, generic, projection, sizes_of, tensor_type, zeros
from tuner.inputs.attention_ir import build_attention
from tuner.inputs.shape import ACCUMULATORS, DYNAMIC, AttentionShape, ConvShape, GemmShape, Shape

_Axes = list[tuple[str, int]]  # the name and the size of each


def dim_names(shape: Shape) -> tuple[tuple[tuple[int, int], str], ...]:
    return tuple(
        ((position, axis), name)
        for position, axes in enumerate(_arguments(shape))
        for axis, (name, size) in enumerate(axes)
        if size == DYNAMIC
    )


@mlir.context()
def shape_module(shape: Shape) -> str:
    operand, arguments = ir.Type.parse(shape.dtype), _arguments(shape)
    output = operand if isinstance(operand, ir.FloatType) else ir.IntegerType.get_signless(32)
    types = [
        tensor_type([size for _, size in axes], output if position >= 2 else operand)
        for position, axes in enumerate(arguments)
    ]

    def main(*values: ir.Value) -> ir.Value:
        if isinstance(shape, AttentionShape):
            return build_attention(shape, *values)
        found = (
            zip(axes, sizes_of(each), strict=True)
            for axes, each in zip(arguments[:2], values, strict=False)
        )
        sizes = {name: size for pairs in found for (name, _), size in pairs}
        result = [sizes[name] if size == DYNAMIC else size for name, size in _result(shape)]
        return _product(shape, result, output, *values)

    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        func.FuncOp.from_py_func(*types)(main)
    return str(module)


def _arguments(shape: Shape) -> list[_Axes]:
    def named(names: Sequence[str], sizes: Sequence[int]) -> _Axes:
        return list(zip(["batch", *names][-len(sizes) :], sizes, strict=True))

    if isinstance(shape, AttentionShape):
        queries = ["group"] * (shape.group > 1) + ["queries", "head"]
        names = queries, ["keys", "head"], ["keys", "head"], ["queries", "keys"]
        return list(map(named, names, shape.tensors))
    if isinstance(shape, GemmShape):
        lhs, rhs = (
            ("mk" if shape.layout[0] == "n" else "km"),
            ("kn" if shape.layout[1] == "n" else "nk"),
        )
        factors = list(map(named, (lhs, rhs), shape.tensors))
    else:
        image = shape.arrange(shape.n, shape.image, shape.c)
        factors = [named([""] * 3, image), named([""] * 4, shape.tensors[1])]
    return [*factors, *([_result(shape)[loop] for loop in each] for each in _addend_loops(shape))]


def _result(shape: GemmShape | ConvShape) -> _Axes:
    sizes = shape.tensors[2]
    names = ["batch", "m", "n"] if isinstance(shape, GemmShape) else ["batch", "", "", ""]
    return list(zip(names[-len(sizes) :], sizes, strict=True))


def _addend_loops(shape: GemmShape | ConvShape) -> list[list[int]]:
    rank = len(shape.tensors[2])
    addends = {"bias": [1 if shape.layout == "nchw" else rank - 1], "residual": list(range(rank))}
    return [addends[step] for step in shape.epilogue if step in addends]


def _product(
    shape: GemmShape | ConvShape,
    result: list[int | ir.Value],
    output: ir.Type,
    a: ir.Value,
    b: ir.Value,
    *addends: ir.Value,
) -> ir.Value:
    accumulator = ir.Type.parse(ACCUMULATORS[shape.dtype])
    init = zeros(result, accumulator)
    if isinstance(shape, GemmShape):
        product = _matmul(shape, a, b, init)
    else:
        product = _convolution(shape, a, b, init)
    if output == accumulator and not shape.epilogue:
        return product
    return generic(
        [product, *addends],
        tensor.empty(result, output),
        [range(len(result)), *_addend_loops(shape), range(len(result))],
        lambda value, *rest: _epilogue(shape.epilogue, value, rest[:-1], output),
    )


def _matmul(shape: GemmShape, a: ir.Value, b: ir.Value, init: ir.Value) -> ir.Value:
    rank = init.type.rank + 1
    *batch, m, n, k = range(rank)
    lhs = (m, k) if shape.layout[0] == "n" else (k, m)
    rhs = (k, n) if shape.layout[1] == "n" else (n, k)
    maps = [projection(rank, [*batch, *loops]) for loops in (lhs, rhs, (m, n))]
    build = linalg.batch_matmul if batch else linalg.matmul
    return build(a, b, outs=[init], indexing_maps=maps)


def _convolution(shape: ConvShape, image: ir.Value, weights: ir.Value, init: ir.Value) -> ir.Value:
    if any(shape.pad):
        element, margins = image.type.element_type, shape.arrange(0, shape.pad, 0)
        padded = tensor_type(shape.tensors[0], element)
        zero = constant(element, 0)
        pad = tensor.PadOp(padded, image, [], [], margins, margins)
        with ir.InsertionPoint(pad.regions[0].blocks.append(*[ir.IndexType.get()] * 4)):
            tensor.YieldOp(zero)
        image = pad.result
    build = linalg.conv_2d_nhwc_hwcf if shape.layout == "nhwc" else linalg.conv_2d_nchw_fchw
    return build(image, weights, outs=[init], strides=shape.stride, dilations=shape.dilation)


def _epilogue(
    steps: Sequence[str], value: ir.Value, addends: Sequence[ir.Value], output: ir.Type
) -> ir.Value:
    """Applies the steps in the accumulator's type, and rounds once at the end."""
    remaining = iter(addends)
    for step in steps:
        value = _ACTIVATIONS[step](value) if step in _ACTIVATIONS else _add(value, next(remaining))
    return value if value.type == output else arith.truncf(output, value)


def _add(value: ir.Value, addend: ir.Value) -> ir.Value:
    if not isinstance(value.type, ir.FloatType):
        return arith.addi(value, addend)
    return arith.addf(
        value, addend if addend.type == value.type else arith.extf(value.type, addend)
    )


def _relu(x: ir.Value) -> ir.Value:
    maximum = arith.maximumf if isinstance(x.type, ir.FloatType) else arith.maxsi
    return maximum(x, constant(x.type, 0))


def _gelu(x: ir.Value) -> ir.Value:
    erf = math.erf(arith.mulf(x, constant(x.type, 0.5**0.5)))
    return arith.mulf(arith.mulf(x, constant(x.type, 0.5)), arith.addf(erf, constant(x.type, 1)))


def _silu(x: ir.Value) -> ir.Value:
    return arith.divf(x, arith.addf(math.exp(arith.negf(x)), constant(x.type, 1)))


_ACTIVATIONS = {"relu": _relu, "gelu": _gelu, "silu": _silu}
