"""Builds the definitions that a spec must hold for its recipes."""

import math
from collections.abc import Iterable, Iterator, Sequence

from iree.compiler import ir
from iree.compiler.dialects import transform
from iree.compiler.dialects.transform import structured

from candidates.mlir import attributes
from candidates.mlir.sequences import (
    APPLIED_MARK,
    Definition,
    annotate,
    include,
    inline_in_place_of,
    named_sequence,
)
from candidates.recipes import guards, steps, widening
from candidates.recipes.lowering import Lowering

_PIECE = 8  # elements


def define(lowerings: Iterable[Lowering]) -> Iterator[Definition]:
    """Builds each distinct step, recipe and main loop once, at the insertion point."""
    distinct = {lowering.name: lowering for lowering in lowerings}.values()
    used = (step for lowering in distinct for step in steps.for_order(lowering.launch.order))
    for step in {step.name: step for step in used}.values():
        yield Definition(_build_step(step), step.purpose)
    yield from widening.define()
    yield from guards.define()
    for each in distinct:
        main_loop = f"{each.name}_main_loop"
        knobs = ", ".join(f"{name}={value}" for name, value in each.recipe.knobs.items())
        yield Definition(_build_recipe(each, main_loop), knobs)
        yield Definition(each.family.emit(main_loop, each.recipe, each.geometry))


def _build_step(step: steps.Step) -> ir.Operation:
    handle = transform.AnyOpType.get()
    sequence = named_sequence(step.name, [handle], [handle], effect="consumed")
    function = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        for action in step.actions:
            function = _apply(action, function)
        transform.YieldOp([function])
    return sequence.operation


def _apply(action: steps.Pass | steps.Patterns, function: ir.Value) -> ir.Value:
    if isinstance(action, steps.Pass):
        options = dict(action.options)
        return transform.apply_registered_pass(
            function.type, function, action.name, options=options
        )
    i64 = ir.IntegerType.get_signless(64)
    settings = {name: ir.IntegerAttr.get(i64, value) for name, value in action.options.items()}
    with ir.InsertionPoint(transform.ApplyPatternsOp(function).patterns):
        ir.Operation.create(f"transform.apply_patterns.{action.name}", attributes=settings)
    return function


def _build_recipe(lowering: Lowering, main_loop: str) -> ir.Operation:
    sequence = named_sequence(lowering.name, [transform.AnyOpType.get()], [])
    (threads, lanes, order), geometry = lowering.launch, lowering.geometry
    tile, *rest = steps.for_order(order)
    with ir.InsertionPoint(sequence.body):
        function = structured.MatchOp.match_op_names(sequence.bodyTarget, ["func.func"]).result
        counts = guards.count_unaligned(function)
        # IREE copies an entry's config to every op, so only now can the root alone get its tile.
        config = attributes.workgroup_tiling(geometry.workgroup_tile)
        annotate(_root(function), "lowering_config", config)
        (function,) = include(tile.name, [function], [function.type])
        _substitute(_root(function), main_loop)
        _share_out_relayouts(function, len(geometry.result_tile))
        if geometry.has_ragged_rows:
            _share_out_ragged_rows(function, geometry.result_tile, threads)
        for step in rest:
            (function,) = include(step.name, [function], [function.type])
        include(guards.REQUIRE_ALIGNED, [function], [])
        (function,) = include(widening.NAME, [function, *counts], [function.type])
        annotate(function, "translation_info", attributes.lowered(threads, lanes))
        transform.YieldOp([])
    return sequence.operation


def _share_out_relayouts(function: ir.Value, rank: int) -> None:
    """A store that reshapes has no thread tile of IREE's own where a workgroup's tile is ragged."""
    stores = structured.MatchOp.match_op_names(function, ["iree_linalg_ext.map_store"]).result
    piece = attributes.gpu_lowering_config({"thread": [1] * (rank - 1) + [_PIECE]})
    annotate(stores, "lowering_config", piece)


def _share_out_ragged_rows(function: ir.Value, tile: Sequence[int], threads: int) -> None:
    """Each thread goes down part of a column. By itself, IREE would divide for every element."""
    *sizes, width = tile
    down = sizes.index(max(sizes))
    strip = math.ceil(sizes[down] / max(threads * sizes[down] // (math.prod(sizes) * width), 1))
    axes = range(len(tile))
    tiles = {
        "thread": [strip if axis == down else 1 for axis in axes],
        "reduction": [int(axis == down) for axis in axes],
    }
    stores = structured.MatchOp.match_op_names(function, ["tensor.parallel_insert_slice"]).result
    last = transform.GetProducerOfOperand(function.type, stores, 0).result
    annotate(last, "lowering_config", attributes.gpu_lowering_config(tiles))


def _root(function: ir.Value) -> ir.Value:
    marked = ir.DictAttr.get({APPLIED_MARK: attributes.flag()})
    return structured.MatchOp(transform.AnyOpType.get(), function, op_attrs=marked).result


def _substitute(root: ir.Value, function_name: str) -> None:
    inputs = transform.GetOperandOp(transform.AnyValueType.get(), root, [], is_all=True).result
    result = transform.GetResultOp(transform.AnyValueType.get(), root, [], is_all=True).result
    call = inline_in_place_of(root, inputs, result, function_name)
    with ir.InsertionPoint(call.regions[0].blocks.append()):
        ir.Operation.create("transform.type_conversion.tensor.cast_shape_dynamic_dims")
