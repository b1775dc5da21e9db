"""Writes an attention shape as IREE's PyTorch front end would."""

import math

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from candidates.mlir.linalg_builder import constant, generic, projection, sizes_of
from tuner.shapes.attention import AttentionShape
from tuner.shapes.values import Scope


def build_attention(shape: AttentionShape, scope: Scope) -> ir.Value:
    query, key, value, *mask = (each.value for each in scope.arguments.values())
    element, rank = ir.Type.parse(shape.result.dtype), query.type.rank + 2
    *heads, queries, width, head, keys = range(rank)
    if shape.mask == "causal":
        mask = [_causal_mask(sizes_of(query)[-2], sizes_of(key)[-2], element)]
    loops = [
        [*heads, queries, head],
        [heads[0], keys, head],
        [heads[0], keys, width],
        [],
        *[[queries, keys]] * len(mask),
        [*heads, queries, width],
    ]
    maps = [ir.AffineMapAttr.get(projection(rank, each)) for each in loops]
    scale = constant(ir.F32Type.get(), 1 / math.sqrt(shape.head))
    result = tensor.empty(sizes_of(query), element)
    # The dialect has no Python classes.
    op = ir.Operation.create(
        "iree_linalg_ext.attention",
        [result.type],
        [query, key, value, scale, *mask, result],
        {"indexing_maps": ir.ArrayAttr.get(maps)},
        regions=1,
    )
    block = op.regions[0].blocks.append(scale.type)
    with ir.InsertionPoint(block):
        ir.Operation.create("iree_linalg_ext.yield", [], list(block.arguments))
    return op.result


def _causal_mask(queries: int | ir.Value, keys: int | ir.Value, element: ir.Type) -> ir.Value:
    """Query i sees keys 0 to i."""

    def added(_: ir.Value) -> ir.Value:
        is_seen = arith.cmpi(arith.CmpIPredicate.sge, *(linalg.IndexOp(i).result for i in (0, 1)))
        return arith.select(is_seen, constant(element, 0), constant(element, -math.inf))

    return generic([], tensor.empty([queries, keys], element), [(0, 1)], added)
