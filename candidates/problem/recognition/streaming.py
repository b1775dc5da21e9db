"""Reads the dispatches that memory bounds: elementwise ops, transposes and reductions."""

from iree.compiler import ir

from candidates.errors import UntunableError
from candidates.mlir.indexing import indexing_maps, loop_sizes, reduced_loops
from candidates.problem import (
    Description,
    ElementTypes,
    Elementwise,
    LoopNest,
    PartialSum,
    Reduction,
    RowOp,
)
from candidates.problem.outline import Outline, compute_ops
from candidates.problem.recognition import operands
from candidates.problem.recognition.operands import ShapeOf, element_type


def elementwise(op: ir.Operation, shape_of: ShapeOf | None) -> Elementwise:
    (sizes, dynamic), tensors = operands.typical_loops(op, shape_of), operands.tensors(op)
    if not tensors[-1].loops:
        raise UntunableError("it computes a single element")
    *others, lanes = range(len(sizes))
    transposed = {i: each.loops[-1] for i, each in enumerate(tensors) if lanes in each.loops[:-1]}
    across = next(iter(transposed.values()), lanes)
    rows = tuple(sorted(others, key=lambda loop: loop == across))
    nest = LoopNest(sizes, (), rows, (lanes,), (), (across, across, lanes), dynamic)
    return Elementwise(
        types=_types(op),
        indexing_maps=str(indexing_maps(op)),
        nest=nest,
        matched_sizes=(),
        description=_describe(op, nest),
        tensors=tensors,
        reads_from_buffers=False,
        outline=Outline.of(operands.enclosing_function(op), op),
        transposed_operands=tuple(transposed),
    )


def reduction(op: ir.Operation, shape_of: ShapeOf | None) -> Reduction:
    """It takes the ops that IREE's own strategy has configured to be those that walk the rows."""
    function = operands.enclosing_function(op)
    walking = [
        (position, each)
        for position, each in enumerate(compute_ops(function))
        if "lowering_config" in each.attributes
        and "lane_basis" in str(each.attributes["lowering_config"])
    ]
    if not any(each == op for _, each in walking):
        raise UntunableError("IREE's reduction pipeline does not take it")
    sizes, dynamic = operands.typical_loops(op, shape_of)
    *rows, along = range(len(sizes))
    for _, each in walking:
        if loop_sizes(each) != loop_sizes(op) or reduced_loops(each) not in ([], [along]):
            raise UntunableError("only reductions along the last loop alone are supported")
    nest = LoopNest(sizes, (), tuple(rows), (), (along,), (along,) * 3, dynamic)
    return Reduction(
        types=_types(op),
        indexing_maps=str(indexing_maps(op)),
        nest=nest,
        matched_sizes=(),
        description=_describe(op, nest),
        tensors=operands.tensors(op),
        reads_from_buffers=False,
        outline=Outline.of(function, op),
        row_ops=tuple(RowOp(position, bool(reduced_loops(each))) for position, each in walking),
    )


def partial_sum(op: ir.Operation) -> PartialSum:
    """It runs across rows, and is no `reduction`. It is read only as a piece of a split."""
    sizes, element = loop_sizes(op), element_type(op.result)
    *kept, summed = range(len(sizes))
    if not kept or reduced_loops(op) != [summed]:
        raise UntunableError("IREE rearranges the sum's loops")
    nest = LoopNest(sizes, (), (), tuple(kept), (summed,), (kept[-1],) * 3)
    return PartialSum(
        types=ElementTypes(element, element, element),
        indexing_maps=str(indexing_maps(op)),
        nest=nest,
        matched_sizes=(),
        description=_describe(op, nest),
        tensors=operands.tensors(op),
        reads_from_buffers=False,
        outline=Outline.of(operands.enclosing_function(op), op),
    )


def _types(op: ir.Operation) -> ElementTypes:
    first, result = element_type(op.operands[0]), element_type(op.results[0])
    return ElementTypes(first, first, result)


def _describe(op: ir.Operation, nest: LoopNest) -> Description:
    sizes = ("?" if loop in nest.dynamic else str(size) for loop, size in enumerate(nest.sizes))
    return {"sizes": "x".join(sizes), "dtype": element_type(op.operands[0])}
