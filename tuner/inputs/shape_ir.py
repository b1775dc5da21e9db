"""Writes a shape as the linalg program that a framework would export for it."""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, func, linalg, math, tensor

from candidates import mlir
from candidates.linalg_builder import constant, generic, projection, zeros
from tuner.inputs.shape import ACCUMULATORS, ConvShape, GemmShape, Shape


@mlir.context()
def shape_module(shape: Shape) -> str:
    operand, accumulator = ir.Type.parse(shape.dtype), ir.Type.parse(ACCUMULATORS[shape.dtype])
    output = operand if isinstance(operand, ir.FloatType) else accumulator
    lhs, rhs, result = shape.tensors
    if isinstance(shape, ConvShape):
        lhs = shape.arrange(shape.n, shape.image, shape.c)
    channel = 1 if shape.layout == "nchw" else len(result) - 1
    addends = {"bias": [channel], "residual": list(range(len(result)))}
    addend_loops = [addends[step] for step in shape.epilogue if step in addends]
    arguments = [
        ir.RankedTensorType.get(lhs, operand),
        ir.RankedTensorType.get(rhs, operand),
        *(
            ir.RankedTensorType.get([result[loop] for loop in each], output)
            for each in addend_loops
        ),
    ]

    def main(a: ir.Value, b: ir.Value, *extra: ir.Value) -> ir.Value:
        init = zeros(result, accumulator)
        if isinstance(shape, GemmShape):
            product = _matmul(shape, a, b, init)
        else:
            product = _convolution(shape, a, b, init)
        if output == accumulator and not shape.epilogue:
            return product
        return generic(
            [product, *extra],
            tensor.empty(list(result), output),
            [range(len(result)), *addend_loops, range(len(result))],
            lambda value, *rest: _epilogue(shape.epilogue, value, rest[:-1], output),
        )

    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        func.FuncOp.from_py_func(*arguments)(main)
    return str(module)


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
        padded = ir.RankedTensorType.get(shape.tensors[0], element)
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
