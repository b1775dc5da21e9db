"""Writes the part of a spec that IREE's preprocessing runs, which rewrites the chosen products.

It leaves ordinary ops, so the pieces are dispatches like any other.
"""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import transform

from candidates import mlir
from candidates.mlir.linalg_builder import copy_block, private_function
from candidates.mlir.sequences import (
    REWRITES_ENTRY_POINT,
    Pair,
    any_op,
    inline_in_place_of,
    named_sequence,
)
from candidates.rewrites.method import Rewrite
from candidates.rewrites.products import with_views_folded
from candidates.spec.text import SEQUENCES_MARK, with_rewrite_entries

MATCH_OP = "transform.iree.match.cast_compatible_dag_from_root"
_PREFIX = "rewrite_"


@mlir.context()
def with_rewrites(spec: str, rewrites: Sequence[Rewrite]) -> str:
    module, names = ir.Module.create(), [f"{_PREFIX}{i}" for i in range(len(rewrites))]
    with ir.InsertionPoint(module.body):
        pairs = list(map(_define, names, rewrites))
    module.operation.attributes[SEQUENCES_MARK] = ir.UnitAttr.get()
    module.operation.verify()
    sections = list(map(mlir.printed, mlir.ops_in(module.body)))
    return with_rewrite_entries(spec, sections, pairs)


def has_rewrites(spec: str) -> bool:
    if REWRITES_ENTRY_POINT not in spec:  # most specs need not be parsed
        return False
    with mlir.context():
        module = ir.Module.parse(spec)
        return REWRITES_ENTRY_POINT in ir.SymbolTable(module.operation)


@mlir.context()
def replacements_in(spec: str) -> str:
    """A program with a function for each rewrite, which holds what takes the product's place."""
    module, program = ir.Module.parse(spec), ir.Module.create()
    with ir.InsertionPoint(program.body):
        for function in mlir.nested_ops(module.operation, "util.func"):
            if mlir.symbol_name(function).startswith(_PREFIX):
                ir.SymbolTable.set_visibility(function.clone(), "public")
    return str(program)


def _define(name: str, rewrite: Rewrite) -> Pair:
    holder, values = ir.Module.parse(rewrite.product.function), transform.AnyValueType.get()
    body = mlir.body(holder.body.operations[0])

    def match(root: ir.Value) -> list[ir.Value]:
        """It compares each op's name, attributes, types and body."""
        dag = ir.Operation.create(MATCH_OP, [values, values], [root], regions=1)
        block = dag.regions[0].blocks.append(*mlir.types_of(body.arguments))
        with ir.InsertionPoint(block):
            copy_block(body, block.arguments)
            transform.YieldOp([])
        return [root, *dag.results]

    def apply(root: ir.Value, inputs: ir.Value, results: ir.Value) -> None:
        inline_in_place_of(root, inputs, results, name)

    pair = Pair(f"match_{name}", f"apply_{name}")
    named_sequence(pair.matcher, match)
    named_sequence(pair.action, apply, [any_op(), values, values])
    op = with_views_folded(body.operations[-1].operands[0].owner.operation)
    types, loop = mlir.types_of(op.operands), rewrite.product.loop
    private_function(name, types, lambda *operands: [rewrite.method.build(op, operands, loop)])
    return pair
