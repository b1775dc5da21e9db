"""Sees through the transposes and broadcasts that front ends put before a product.

IREE later folds them into it. A rewrite must too, or they would become dispatches of their own.
"""

from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import linalg, tensor

from candidates import mlir
from candidates.mlir.indexing import indexing_maps, operand_subscripts, reduced_loops
from candidates.rewrites.copying import copy_onto, with_other_loops


@dataclass(frozen=True)
class Viewed:
    """A product's input, as some views of another tensor."""

    source: ir.Value
    indexing: ir.AffineMap  # from the product's loops to the source
    views: tuple[ir.Operation, ...] = ()  # from the source on

    @staticmethod
    def at_each_depth(op: ir.Operation, position: int) -> list["Viewed"]:
        """The first has no views, and the last has all that there are."""
        found = [Viewed(op.operands[position], indexing_maps(op)[position].value)]
        while (view := _view_behind(found[-1].source)) is not None:
            read, written = operand_subscripts(view)
            outer = found[-1].indexing
            axes = [outer.results[written.index(axis)] for axis in read]
            indexing = ir.AffineMap.get(outer.n_dims, 0, axes)
            found.append(Viewed(view.operands[0], indexing, (view, *found[-1].views)))
        return found

    def copy_onto(self, source: ir.Value) -> ir.Value:
        for view in self.views:
            shape, element = view.result.type.shape, view.result.type.element_type
            source = copy_onto(view, [source, tensor.empty(shape, element)]).result
        return source


def with_views_folded(op: ir.Operation) -> ir.Operation:
    """The same product, straight from its sources. It is built in front of the op."""
    inputs = [Viewed.at_each_depth(op, i)[-1] for i in range(2)]
    if not any(each.views for each in inputs):
        return op
    operands = [*(each.source for each in inputs), op.operands[2]]
    maps = [*(each.indexing for each in inputs), indexing_maps(op)[2].value]
    with ir.InsertionPoint(op):
        return with_other_loops(op, operands, maps, reduced_loops(op))


def _view_behind(value: ir.Value) -> ir.Operation | None:
    op = value.owner.operation if isinstance(value, ir.OpResult) else None
    if op is None or len(op.operands) != 2 or not linalg.get_indexing_maps(op):
        return None
    body, maps = mlir.body(op), [each.value for each in indexing_maps(op)]
    only_copies = list(body.operations[0].operands) == [body.arguments[0]]
    is_plain = maps[0].is_projected_permutation and maps[1].is_permutation
    return op if len(body.operations) == 1 and only_copies and is_plain else None
