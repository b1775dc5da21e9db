"""Traces values back to a dispatch's arguments, such as those whose elements index memory."""

from collections.abc import Iterator

from iree.compiler import ir

from candidates import mlir
from tuner.program.signature import buffers_of
from tuner.program.sizing import Sizer

_SAME_NUMBER = ("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.fptosi")
# Their first operand is a tensor that is passed on as it is.
_SAME_ELEMENTS = (
    "flow.dispatch.tie_shape",
    "iree_tensor_ext.dispatch.tensor.load",
    "tensor.collapse_shape",
    "tensor.expand_shape",
    "tensor.extract",
    "tensor.extract_slice",
)


def index_limits(function: ir.Operation, sizer: Sizer) -> dict[int, int]:
    """By position among the buffers. Where an index is computed from one, only 0 is safe."""
    buffers = buffers_of(function)
    limits: dict[int, int] = {}
    for index, size in _indices(function, sizer):
        for buffer, is_direct in _sources(index, True, set()):
            if buffer in buffers:
                position, limit = buffers.index(buffer), size if is_direct else 1
                limits[position] = min(limit, limits.get(position, limit))
    return limits


def _indices(function: ir.Operation, sizer: Sizer) -> Iterator[tuple[ir.Value, int]]:
    """Each index, or tensor of them, with the size of the axis that it picks from."""
    for op in mlir.nested_ops(function):
        if op.name == "tensor.extract":
            table, *indices = op.operands
            yield from zip(indices, sizer.shape(table), strict=True)
        elif op.name in ("iree_linalg_ext.gather", "iree_linalg_ext.scatter"):
            shape = sizer.shape(op.operands[0 if op.name.endswith("gather") else -1])
            yield op.operands[1], min(shape[axis] for axis in op.attributes["dimension_map"])


def arguments_behind(value: ir.Value) -> set[ir.Value]:
    """Those that a value is computed from, even within an op's body."""
    return {argument for argument, _ in _sources(value, True, set())}


def _sources(
    value: ir.Value, is_direct: bool, seen: set[tuple[ir.Value, bool]]
) -> Iterator[tuple[ir.Value, bool]]:
    """Each argument that a value depends on, and whether the value is just an element of it."""
    if (value, is_direct) in seen:
        return
    seen.add((value, is_direct))
    if isinstance(value.owner, ir.Block):
        parent = value.owner.owner.operation
        if parent.name == "func.func":
            yield value, is_direct
        elif parent.name.startswith("linalg."):
            operand = parent.operands[ir.BlockArgument(value).arg_number]
            yield from _sources(operand, is_direct, seen)
        return
    op = value.owner.operation
    if op.name in (*_SAME_NUMBER, *_SAME_ELEMENTS):
        yield from _sources(op.operands[0], is_direct, seen)
    elif op.name == "linalg.generic":
        yield from _sources(mlir.body_ops(op)[-1].operands[value.result_number], is_direct, seen)
    elif op.name == "arith.select" and _wraps_negatives(op):
        yield from _sources(op.operands[2], is_direct, seen)
    else:
        for operand in op.operands:
            yield from _sources(operand, False, seen)


def _wraps_negatives(select: ir.Operation) -> bool:
    """Frameworks write an index `i` as `i < 0 ? i + size : i`."""
    condition, _, otherwise = select.operands
    test = mlir.defining_op(condition, "arith.cmpi")
    return test is not None and test.operands[0] == otherwise
