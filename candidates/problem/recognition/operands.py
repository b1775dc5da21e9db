"""What every family reads from its root's operands."""

import operator
from collections.abc import Callable, Sequence

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.indexing import loop_sizes, operand_subscripts, static_shape
from candidates.problem import Tensor, row_major_strides
from candidates.problem.slices import FLOW_LOAD, buffer_type

ShapeOf = Callable[[ir.Value], Sequence[int]]

_BUFFER_LOAD = "iree_codegen.load_from_buffer"
_WHOLE_VIEWS = ("memref.expand_shape", "memref.collapse_shape", "amdgpu.fat_raw_buffer_cast")


def typical_loops(
    op: ir.Operation, shape_of: ShapeOf | None
) -> tuple[tuple[int, ...], frozenset[int]]:
    """The `sizes` and the `dynamic` of a loop nest."""
    static = loop_sizes(op)
    dynamic = frozenset(loop for loop, size in enumerate(static) if size < 0)
    typical = loop_sizes(op, list(map(shape_of, op.operands))) if dynamic and shape_of else static
    sizes = (
        1 << (max(size, 1) - 1).bit_length() if loop in dynamic else size
        for loop, size in enumerate(typical)
    )
    return tuple(sizes), dynamic


def tensors(op: ir.Operation) -> tuple[Tensor, ...]:
    found = []
    for operand, axes in zip(op.operands, operand_subscripts(op), strict=True):
        shape = static_shape(operand)
        last_dynamic = max((axis for axis, size in enumerate(shape) if size < 0), default=-1)
        subscripts = tuple(tuple(axis.items()) for axis in axes)
        sizes = tuple(max(size, 1) for size in shape)
        found.append(Tensor(sizes, subscripts, last_dynamic, sampled_strides(operand)))
    return tuple(found)


def sampled_strides(value: ir.Value) -> tuple[int, ...]:
    """Those of a static buffer that is loaded in part: in steps, or without the ends of rows."""
    op = mlir.defining_op(value, FLOW_LOAD)
    if op is None or any(op.attributes["static_offsets"]):
        return ()
    steps, shape = list(op.attributes["static_strides"]), buffer_type(op.operands[0]).shape
    loaded = value.type.shape
    if shape == loaded or len(shape) != len(loaded) or min(*shape, *loaded, *steps) < 0:
        return ()
    return tuple(map(operator.mul, steps, row_major_strides(shape)))


def is_whole_buffer(value: ir.Value) -> bool:
    if op := mlir.defining_op(value, FLOW_LOAD):
        is_shifted = (
            any(op.attributes["static_offsets"]) or max(op.attributes["static_strides"]) > 1
        )
        return buffer_type(op.operands[0]) == value.type and not is_shifted
    if op := mlir.defining_op(value, _BUFFER_LOAD, *_WHOLE_VIEWS):
        return is_whole_buffer(op.operands[0])
    return bool(mlir.defining_op(value, "hal.interface.binding.subspan"))
