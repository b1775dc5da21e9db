"""Reads an attention."""

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import element_type
from candidates.mlir.indexing import indexing_maps
from candidates.problem import Attention, ElementTypes, LoopNest
from candidates.problem.outline import Outline
from candidates.problem.recognition import operands
from candidates.problem.recognition.operands import ShapeOf
from candidates.problem.slices import slices_beside

# IREE turns the first into the second, and a division, before a spec sees it.
ATTENTION_OPS = ("iree_linalg_ext.attention", "iree_linalg_ext.online_attention")
_SCALE = 3


def attention(op: ir.Operation, shape_of: ShapeOf | None) -> Attention:
    inputs = list(op.operands)[: -len(op.results)]
    query, key, value, scale, *mask = inputs
    maps = indexing_maps(op)
    dims = iree_codegen.get_attention_op_detail(*(maps[i].value for i in (0, 1, 2, len(inputs))))
    if dims is None or not (dims.k1_dims and dims.k2_dims and dims.n_dims):
        raise UntunableError("an attention needs keys, and heads of more than one element")
    sizes, dynamic = operands.typical_loops(op, shape_of)
    if dynamic & {*dims.k1_dims, *dims.n_dims}:
        raise UntunableError("heads of a dynamic size are not supported")
    tensors = tuple(t for i, t in enumerate(operands.tensors(op)[: len(inputs) + 1]) if i != _SCALE)
    nest = LoopNest(
        sizes=sizes,
        batch=tuple(dims.batch_dims),
        m=tuple(dims.m_dims),
        n=tuple(dims.n_dims),
        k=tuple(dims.k2_dims),
        contiguous=(tensors[0].loops[-1], tensors[1].loops[-1], tensors[-1].loops[-1]),
        dynamic=dynamic,
    )
    *steps, yielding = mlir.nested_ops(op)
    is_identity = not steps and yielding.operands[0] == mlir.body(op).arguments[0]
    maxima = list(op.results)[1:2]
    return Attention(
        types=ElementTypes(element_type(query), element_type(value), "f32"),
        indexing_maps=str(maps),
        nest=nest,
        matched_sizes=(),
        description={
            "batch": nest.describe("batch"),
            "queries": nest.describe("m"),
            "keys": nest.describe("k"),
            "head": nest.describe("n"),
            "mask": element_type(mask[0]) if mask else "none",
            "dtype": element_type(query),
        },
        tensors=tensors,
        reads_from_buffers=all(map(operands.is_whole_buffer, (query, key, value, *mask))),
        slices=slices_beside(op, inputs),
        outline=Outline.of(op, with_body=True),
        head=tuple(dims.k1_dims),
        row_loops=operands.tensors(op)[-1].loops,
        scale_type=element_type(scale),
        mask_type=element_type(mask[0]) if mask else None,
        is_plain=is_identity
        and element_type(key) == element_type(query)
        and not any(list(maximum.uses) for maximum in maxima)
        and (
            not maxima or tuple(map(_filled_with, op.operands[len(inputs) :])) == Attention.STARTS
        ),
    )


def _filled_with(value: ir.Value) -> float | None:
    fill = mlir.defining_op(value, "linalg.fill")
    constant = fill and mlir.defining_op(fill.operands[0], "arith.constant")
    return float(constant.attributes["value"].value) if constant else None
