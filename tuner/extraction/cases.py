"""Describes a dispatch at one set of sizes."""

import math
from collections.abc import Sequence

from iree.compiler import ir

from candidates import mlir
from candidates.mlir.indexing import loop_sizes, operand_subscripts
from candidates.problem import Attention
from candidates.problem.recognition import PRODUCTS, roots_of
from tuner.program.dispatch import Case
from tuner.program.invocation import Calls
from tuner.program.signature import read_arguments, sizer_for
from tuner.program.sizing import Number, Sizer
from tuner.reference.provenance import index_limits


def case_of(function: ir.Operation, scalars: Sequence[Number], calls: Calls) -> Case:
    sizer, (kind, roots) = sizer_for(function, scalars), roots_of(function)
    return Case(
        scalars=tuple(scalars),
        arguments=read_arguments(function, scalars),
        index_limits=index_limits(function, sizer),
        flops=sum(_flops(kind, root, sizer) for root in roots),
        traffic_bytes=_traffic_bytes(function, sizer),
        calls=calls,
    )


def _flops(kind: str, root: ir.Operation, sizer: Sizer) -> int:
    if kind not in (*PRODUCTS, Attention.kind):
        return 0
    sizes = loop_sizes(root, list(map(sizer.shape, root.operands)))
    if kind in PRODUCTS:
        return 2 * math.prod(sizes)
    query, key, value = ({min(a) for a in axes if a} for axes in operand_subscripts(root)[:3])
    scores = query | key
    mixing = (scores - (query & key) | value) | (query - key)
    return 2 * sum(math.prod(sizes[loop] for loop in loops) for loops in (scores, mixing))


def _traffic_bytes(function: ir.Operation, sizer: Sizer) -> int:
    """What it loads and stores, except for tables that it only picks from."""
    total = 0
    for op in mlir.nested_ops(function):
        if op.name.startswith("iree_tensor_ext.dispatch.tensor."):
            moved = op.result if len(op.results) else op.operands[0]
            if not all(use.owner.operation.name == "tensor.extract" for use in moved.uses):
                bits = mlir.bit_width(str(moved.type.element_type))
                total += math.prod(sizer.shape(moved)) * bits // 8
    return total
