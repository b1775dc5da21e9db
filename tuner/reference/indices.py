"""Finds the operands of a dispatch whose elements index memory, and how large they may be."""

from collections.abc import Iterator

from iree.compiler import ir

from candidates import mlir
from tuner.program.signature import buffers_of
from tuner.program.sizing import Sizer
from tuner.reference.provenance import sources


def index_limits(function: ir.Operation, sizer: Sizer) -> dict[int, int]:
    """By position among the buffers. Where an index is computed from one, only 0 is safe."""
    buffers = buffers_of(function)
    limits: dict[int, int] = {}
    for index, size in _indices(function, sizer):
        for buffer, is_direct in sources(index):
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
            shape = sizer.shape(
                op.operands[0 if op.name.endswith("gather") else len(op.operands) - 1]
            )
            yield op.operands[1], min(shape[axis] for axis in op.attributes["dimension_map"])
