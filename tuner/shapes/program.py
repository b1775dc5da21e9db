"""Writes a shape as a program of one function."""

from collections.abc import Callable
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import func

from candidates import mlir
from candidates.mlir.linalg_builder import tensor_type
from tuner.shapes.attention_ir import build_attention
from tuner.shapes.base import DYNAMIC, Shape
from tuner.shapes.conv_ir import build_conv
from tuner.shapes.gemm_ir import build_gemm
from tuner.shapes.values import Scope, element_type

_BUILDERS: dict[str, Callable[[Any, Scope], ir.Value]]
_BUILDERS = {"gemm": build_gemm, "conv": build_conv, "attention": build_attention}


def dim_names(shape: Shape) -> tuple[tuple[tuple[int, int], str], ...]:
    """A convolution's `n` goes by `batch`, as in the other kinds."""
    return tuple(
        ((position, axis), "batch" if shape.kind == "conv" else name)
        for position, operand in enumerate(shape.arguments.values())
        for axis, (name, size) in enumerate(zip(operand.axes, operand.sizes, strict=True))
        if size == DYNAMIC
    )


@mlir.context()
def shape_module(shape: Shape) -> str:
    arguments = shape.arguments
    types = [tensor_type(each.sizes, element_type(each.dtype)) for each in arguments.values()]

    def main(*values: ir.Value) -> ir.Value:
        return _BUILDERS[shape.kind](shape, Scope(arguments, values))

    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        func.FuncOp.from_py_func(*types)(main)
    return str(module)
