"""Builds the definitions that a spec must hold for its recipes."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from iree.compiler import ir
from iree.compiler.dialects import transform

from candidates.mlir import attributes, size_in_bytes
from candidates.mlir.sequences import (
    APPLIED_MARK,
    Definition,
    annotate,
    any_op,
    find,
    if_equal,
    include,
    inline_in_place_of,
    named_sequence,
    number_type,
    producer,
    require_operand_type,
)
from candidates.recipes import guards, steps
from candidates.recipes.geometry import CHUNK_BYTES
from candidates.recipes.lowering import Lowering

_PIECE = 8  # elements
_WIDEN = "widen_epilogue"
_ELEMENTS = "f16", "bf16", "f32"
_LENGTHS = 4, 8
_UNROLLED_PIECES = 8  # so that their loads are in flight together


def define(lowerings: Iterable[Lowering]) -> Iterator[Definition]:
    """Builds each distinct step, recipe and main loop once, at the insertion point."""
    distinct = {lowering.name: lowering for lowering in lowerings}
    orders = (lowering.launch.order for lowering in distinct.values())
    for step in {step.name: step for order in orders for step in steps.for_order(order)}.values():
        run = functools.partial(_run_step, step)
        yield Definition(named_sequence(step.name, run, consumes=True), step.purpose)
    yield from _define_widening()
    yield from guards.define()
    for name, lowering in distinct.items():
        main_loop, recipe = f"{name}_main_loop", lowering.recipe
        knobs = ", ".join(f"{knob}={value}" for knob, value in recipe.knobs.items())
        lower = functools.partial(_lower, lowering, main_loop)
        yield Definition(named_sequence(name, lower), knobs)
        yield Definition(lowering.family.emit(main_loop, recipe, lowering.geometry))


def _run_step(step: steps.Step, function: ir.Value) -> list[ir.Value]:
    for action in step.actions:
        if isinstance(action, steps.Pass):
            function = _run_pass(action, function)
        else:
            settings = {name: attributes.integer(value) for name, value in action.options.items()}
            with ir.InsertionPoint(transform.ApplyPatternsOp(function).patterns):
                ir.Operation.create(f"transform.apply_patterns.{action.name}", attributes=settings)
    return [function]


def _run_pass(action: steps.Pass, op: ir.Value) -> ir.Value:
    return transform.apply_registered_pass(op.type, op, action.name, options=dict(action.options))


def _lower(lowering: Lowering, main_loop: str, variant: ir.Value) -> None:
    (threads, lanes, order), geometry = lowering.launch, lowering.geometry
    (tile, *rest), is_root = steps.for_order(order), {APPLIED_MARK: attributes.flag()}
    function = find(variant, "func.func")
    counts = guards.count_unaligned(function)
    # IREE copies an entry's config to every op, so only now can the root alone get its tile.
    # An op that updates a buffer in place is split into a product and a sum.
    config = {"workgroup": geometry.workgroup_tile, "convert_acc_gemm": attributes.flag()}
    _configure(find(function, having=is_root), config)
    (function,) = include(tile.name, [function], [any_op()])
    _substitute(find(function, having=is_root), main_loop)
    # A store that reshapes has no thread tile of IREE's own where a workgroup's tile is ragged.
    piece = [1] * (len(geometry.result_tile) - 1) + [_PIECE]
    _configure(find(function, "iree_linalg_ext.map_store"), {"thread": piece})
    if geometry.has_ragged_rows:
        _share_out_ragged_rows(function, geometry.result_tile, threads)
    for step in rest:
        (function,) = include(step.name, [function], [any_op()])
    include(guards.REQUIRE_ALIGNED, [function], [])
    (function,) = include(_WIDEN, [function, *counts], [any_op()])
    annotate(function, "translation_info", attributes.lowered(threads, lanes))


def _configure(ops: ir.Value, config: Mapping[str, attributes.Entry]) -> None:
    annotate(ops, "lowering_config", attributes.gpu_lowering_config(config))


def _substitute(root: ir.Value, function_name: str) -> None:
    inputs = transform.GetOperandOp(transform.AnyValueType.get(), root, [], is_all=True).result
    result = transform.GetResultOp(transform.AnyValueType.get(), root, [], is_all=True).result
    call = inline_in_place_of(root, inputs, result, function_name)
    with ir.InsertionPoint(call.regions[0].blocks.append()):
        ir.Operation.create("transform.type_conversion.tensor.cast_shape_dynamic_dims")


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
    _configure(producer(find(function, "tensor.parallel_insert_slice"), 0), tiles)


def _define_widening() -> Iterator[Definition]:
    """The step that makes an epilogue's loads and stores as wide as its vectors.

    LLVM splits a vector into single elements unless it can prove the address aligned, and its proof
    gives up on all but the simplest addresses. A recipe's tiles are whole chunks wide, so the step
    states the alignment, unless the dispatch takes parts of buffers that may break it.
    """
    loaded = [ir.VectorType.get([n], ir.Type.parse(name)) for name in _ELEMENTS for n in _LENGTHS]
    chunks = (vector for vector in loaded if size_in_bytes(vector) == CHUNK_BYTES)
    stored = {f"stores_{vector.shape[0]}x{vector.element_type}": vector for vector in chunks}

    def widen(function: ir.Value, *counts: ir.Value) -> list[ir.Value]:
        before_loads, before_stores, known_aligned = counts
        writes = find(function, "vector.transfer_write")
        loops = transform.GetParentOp(any_op(), writes, op_name="scf.for")
        loops.attributes["allow_empty_results"] = attributes.flag()
        annotate(loops.result, "loop_annotation", attributes.unrolling(_UNROLLED_PIECES))
        function = _run_pass(steps.Pass("iree-llvmgpu-vector-lowering"), function)
        with if_equal(before_loads, known_aligned, function) as aligned:
            for vector in loaded:
                _align(find(aligned, "vector.load", filter_result_type=vector), vector)
        with if_equal(before_stores, known_aligned, function) as aligned:
            for matcher, vector in stored.items():
                _align(transform.CollectMatchingOp([any_op()], aligned, matcher).results[0], vector)
        return [function]

    inputs = [any_op(), *[number_type()] * 3]
    purpose = "States that the epilogue's vectors are aligned, which LLVM often cannot prove."
    yield Definition(named_sequence(_WIDEN, widen, inputs, consumes=True), purpose)
    for matcher, vector in stored.items():
        yield Definition(named_sequence(matcher, functools.partial(_match_store, vector)))


def _match_store(vector: ir.VectorType, op: ir.Value) -> list[ir.Value]:
    transform.MatchOperationNameOp(op, ["vector.store"])
    require_operand_type(op, 0, vector)
    return [op]


def _align(ops: ir.Value, vector: ir.VectorType) -> None:
    annotate(ops, "alignment", attributes.integer(min(size_in_bytes(vector), CHUNK_BYTES)))
