"""Reads a problem from the root op of a dispatch."""

from iree.compiler import ir
from iree.compiler.dialects import linalg

from candidates.errors import UntunableError
from candidates.mlir.indexing import reduced_loops
from candidates.problem import Attention, Conv, Elementwise, Gemm, Problem, Reduction
from candidates.problem.outline import compute_ops
from candidates.problem.recognition.attention import ATTENTION_OPS, attention
from candidates.problem.recognition.operands import ShapeOf
from candidates.problem.recognition.products import convolution, gemm, is_strided_contraction
from candidates.problem.recognition.streaming import elementwise, reduction

OTHER = "other"
PRODUCTS = (Gemm.kind, Conv.kind)

_KINDS_BY_WEIGHT = (Attention.kind, Conv.kind, Gemm.kind, Reduction.kind, OTHER, Elementwise.kind)
_READERS = {
    Gemm.kind: gemm,
    Conv.kind: convolution,
    Attention.kind: attention,
    Reduction.kind: reduction,
    Elementwise.kind: elementwise,
}


def op_kind(op: ir.Operation) -> str | None:
    """None for an op that could not be the root of a dispatch."""
    if op.name in ATTENTION_OPS:
        return Attention.kind
    if op.name == "linalg.softmax":
        return Reduction.kind
    if not len(op.results) or op.name in ("linalg.fill", "linalg.index"):
        return None
    if not op.name.startswith("linalg.") or not len(op.regions):
        is_tileable = op.name.startswith(("linalg.", "iree_linalg_ext."))
        return OTHER if is_tileable and isinstance(op.results[0].type, ir.ShapedType) else None
    if linalg.isa_contraction_op(op):
        return Gemm.kind
    if linalg.isa_convolution_op(op):
        return Conv.kind
    if is_strided_contraction(op):
        return Gemm.kind
    try:
        return Reduction.kind if reduced_loops(op) else Elementwise.kind
    except UntunableError:
        return OTHER


def roots_of(function: ir.Operation) -> tuple[str, list[ir.Operation]]:
    """A dispatch's kind, and its ops of that kind. The last one is the root."""
    kinds = [(op_kind(op), op) for op in compute_ops(function)]
    for kind in _KINDS_BY_WEIGHT:
        if roots := [op for found, op in kinds if found == kind]:
            return kind, roots
    return OTHER, []


def recognize(op: ir.Operation, shape_of: ShapeOf | None = None) -> Problem:
    """`op` must be as a spec's matchers see it. `shape_of` gives typical dynamic sizes."""
    reader = _READERS.get(op_kind(op) or OTHER)
    if reader is None:
        raise UntunableError(f"there is no search space for {op.name}")
    return reader(op, shape_of)
