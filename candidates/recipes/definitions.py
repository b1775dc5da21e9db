"""Builds the definitions that a spec must hold for its recipes."""

import math
from collections.abc import Iterable, Iterator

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
from candidates.recipes.attention.geometry import AttentionGeometry
from candidates.recipes.attention.main_loop import build_attention
from candidates.recipes.attention.recipe import AttentionRecipe
from candidates.recipes.geometry import Geometry
from candidates.recipes.lowering import Lowering
from candidates.recipes.main_loop import build_main_loop
from candidates.recipes.recipe import WARP_SIZE, Recipe

_PIECE = 8  # elements


def define(lowerings: Iterable[Lowering]) -> Iterator[Definition]:
    """Builds each distinct step, recipe and main loop once, at the insertion point."""
    distinct = list(dict.fromkeys(lowerings))
    for step in {step.name: step for each in distinct for step in each.steps}.values():
        yield Definition(_build_step(step), step.purpose)
    yield from widening.define()
    yield from guards.define()
    for each in distinct:
        main_loop = f"{each.name}_main_loop"
        knobs = ", ".join(f"{name}={value}" for name, value in each.recipe.knobs.items())
        yield Definition(_build_recipe(each, main_loop), knobs)
        yield Definition(_build_main_loop(each, main_loop))


def _build_main_loop(lowering: Lowering, name: str) -> ir.Operation:
    recipe, geometry = lowering.recipe, lowering.geometry
    if isinstance(recipe, Recipe) and isinstance(geometry, Geometry):
        return build_main_loop(name, geometry, recipe)
    assert isinstance(recipe, AttentionRecipe) and isinstance(geometry, AttentionGeometry)
    return build_attention(name, geometry, recipe)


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
    (tile, *rest), geometry = lowering.steps, lowering.geometry
    with ir.InsertionPoint(sequence.body):
        function = structured.MatchOp.match_op_names(sequence.bodyTarget, ["func.func"]).result
        counts = guards.count_unaligned(function)
        # IREE copies an entry's config to every op, so only now can the root alone get its tile.
        config = attributes.workgroup_tiling(geometry.workgroup_tile)
        annotate(_root(function), "lowering_config", config)
        (function,) = include(tile.name, [function], [function.type])
        _substitute(_root(function), main_loop)
        _share_out_relayouts(function, geometry.result_rank)
        if isinstance(geometry, Geometry) and geometry.columns.ragged_axis is not None:
            _share_out_ragged_rows(function, geometry, lowering.recipe.threads)
        for step in rest:
            (function,) = include(step.name, [function], [function.type])
        include(guards.REQUIRE_ALIGNED, [function], [])
        (function,) = include(widening.NAME, [function, *counts], [function.type])
        annotate(
            function, "translation_info", attributes.lowered(lowering.recipe.threads, WARP_SIZE)
        )
        transform.YieldOp([])
    return sequence.operation


def _share_out_relayouts(function: ir.Value, rank: int) -> None:
    """A store that reshapes has no thread tile of IREE's own where a workgroup's tile is ragged."""
    stores = structured.MatchOp.match_op_names(function, ["iree_linalg_ext.map_store"]).result
    piece = attributes.gpu_lowering_config({"thread": [1] * (rank - 1) + [_PIECE]})
    annotate(stores, "lowering_config", piece)


def _share_out_ragged_rows(function: ir.Value, geometry: Geometry, threads: int) -> None:
    """Each thread goes down part of a column. By itself, IREE would divide for every element."""
    *sizes, width = (size for size, *_ in geometry.result_axes)
    down = sizes.index(max(sizes))
    strip = math.ceil(sizes[down] / max(threads * sizes[down] // (math.prod(sizes) * width), 1))
    axes = range(geometry.result_rank)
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
