"""Reads the dispatches that memory bounds: elementwise ops, transposes and reductions."""

from dataclasses import replace
from typing import Any

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import element_type
from candidates.mlir.indexing import indexing_maps, loop_sizes, reduced_loops
from candidates.problem import ElementTypes, Elementwise, LoopNest, PartialSum, Reduction
from candidates.problem.outline import Outline, compute_ops
from candidates.problem.recognition import operands
from candidates.problem.recognition.operands import ShapeOf


def elementwise(op: ir.Operation, shape_of: ShapeOf | None) -> Elementwise:
    (sizes, dynamic), tensors = operands.typical_loops(op, shape_of), operands.tensors(op)
    if not tensors[-1].loops:
        raise UntunableError("it computes a single element")
    *others, lanes = range(len(sizes))
    transposed = {
        i: tensor.loops[-1] for i, tensor in enumerate(tensors) if lanes in tensor.loops[:-1]
    }
    across = next(iter(transposed.values()), lanes)
    rows = tuple(sorted(others, key=lambda loop: loop == across))
    nest = LoopNest(sizes, (), rows, (lanes,), (), (across, across, lanes), dynamic)
    return Elementwise(**_common(op, nest), transposed_operands=tuple(transposed))


def reduction(op: ir.Operation, shape_of: ShapeOf | None) -> Reduction:
    """It takes the ops that IREE's own strategy has configured to be those along the rows."""
    row_ops = {
        position: other
        for position, other in enumerate(compute_ops(mlir.enclosing(op, "func.func")))
        if "lowering_config" in other.attributes
        and "lane_basis" in str(other.attributes["lowering_config"])
    }
    if op not in row_ops.values():
        raise UntunableError("IREE's reduction pipeline does not take it")
    sizes, dynamic = operands.typical_loops(op, shape_of)
    *rows, along = range(len(sizes))
    for other in row_ops.values():
        if loop_sizes(other) != loop_sizes(op) or reduced_loops(other) not in ([], [along]):
            raise UntunableError("only reductions along the last loop alone are supported")
    nest = LoopNest(sizes, (), tuple(rows), (), (along,), (along,) * 3, dynamic)
    reduces = {position: bool(reduced_loops(other)) for position, other in row_ops.items()}
    return Reduction(**_common(op, nest), row_ops=reduces)


def partial_sum(op: ir.Operation) -> PartialSum:
    """It runs across rows, and is no `reduction`. It is read only as a piece of a split."""
    sizes, element = loop_sizes(op), element_type(op.result)
    *kept, summed = range(len(sizes))
    if not kept or reduced_loops(op) != [summed]:
        raise UntunableError("IREE rearranges the sum's loops")
    nest = LoopNest(sizes, (), (), tuple(kept), (summed,), (kept[-1],) * 3)
    return replace(PartialSum(**_common(op, nest)), types=ElementTypes(element, element, element))


def _common(op: ir.Operation, nest: LoopNest) -> dict[str, Any]:
    """The fields that these problems share."""
    first, result = element_type(op.operands[0]), element_type(op.results[0])
    sizes = ("?" if loop in nest.dynamic else str(size) for loop, size in enumerate(nest.sizes))
    return {
        "types": ElementTypes(first, first, result),
        "indexing_maps": str(indexing_maps(op)),
        "nest": nest,
        "matched_sizes": (),
        "description": {"sizes": "x".join(sizes), "dtype": first},
        "tensors": operands.tensors(op),
        "reads_from_buffers": False,
        "outline": Outline.of(op),
    }
