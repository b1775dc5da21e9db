"""The step that makes an epilogue's loads and stores as wide as its vectors.

LLVM splits a vector into single elements unless it can prove the address aligned, and its proof
gives up on all but the simplest addresses. A recipe's tiles are whole chunks wide, so the step
simply states the alignment, unless the dispatch takes parts of buffers that may break it.
"""

from collections.abc import Iterator

from iree.compiler import ir
from iree.compiler.dialects import preprocessing_transform as matchers
from iree.compiler.dialects import transform
from iree.compiler.dialects.transform import structured

from candidates.mlir import attributes
from candidates.mlir.sequences import Definition, annotate, if_equal, named_sequence, number_type
from candidates.recipes.geometry import CHUNK_BYTES
from candidates.recipes.kernel.emit import size_in_bytes

NAME = "widen_epilogue"

_ELEMENTS = "f16", "bf16", "f32"
_LENGTHS = 4, 8
_UNROLLED_PIECES = 8  # so that their loads are in flight together


def define() -> Iterator[Definition]:
    vectors = [ir.VectorType.get([n], ir.Type.parse(each)) for each in _ELEMENTS for n in _LENGTHS]
    stored = [each for each in vectors if size_in_bytes(each) == CHUNK_BYTES]
    purpose = "States that the epilogue's vectors are aligned, which LLVM often cannot prove."
    yield Definition(_build_step(vectors, stored), purpose)
    yield from (Definition(_build_store_matcher(each)) for each in stored)


def _build_step(loaded: list[ir.VectorType], stored: list[ir.VectorType]) -> ir.Operation:
    handle = transform.AnyOpType.get()
    sequence = named_sequence(NAME, [handle, *[number_type()] * 3], [handle], effect="consumed")
    _, before_loads, before_stores, known_aligned = sequence.body.arguments
    with ir.InsertionPoint(sequence.body):
        writes = structured.MatchOp.match_op_names(sequence.bodyTarget, ["vector.transfer_write"])
        loops = transform.GetParentOp(handle, writes, op_name="scf.for")
        loops.attributes["allow_empty_results"] = attributes.flag()
        annotate(loops.result, "loop_annotation", attributes.unrolled_by(_UNROLLED_PIECES))
        lowering = "iree-llvmgpu-vector-lowering"
        function = transform.apply_registered_pass(handle, sequence.bodyTarget, lowering)
        with if_equal(before_loads, known_aligned, function) as aligned:
            for vector in loaded:
                loads = structured.MatchOp(
                    handle, aligned, ops=["vector.load"], filter_result_type=vector
                )
                annotate(loads.result, "alignment", _alignment(vector))
        with if_equal(before_stores, known_aligned, function) as aligned:
            for vector in stored:
                stores = transform.CollectMatchingOp([handle], aligned, _matcher_name(vector))
                annotate(stores.results[0], "alignment", _alignment(vector))
        transform.YieldOp([function])
    return sequence.operation


def _build_store_matcher(vector: ir.VectorType) -> ir.Operation:
    handle = transform.AnyOpType.get()
    sequence = named_sequence(_matcher_name(vector), [handle], [handle])
    with ir.InsertionPoint(sequence.body):
        transform.MatchOperationNameOp(sequence.bodyTarget, ["vector.store"])
        value = transform.GetOperandOp(transform.AnyValueType.get(), sequence.bodyTarget, [0])
        matchers.MatchCastCompatibleTypesOp(value, vector)
        transform.YieldOp([sequence.bodyTarget])
    return sequence.operation


def _matcher_name(vector: ir.VectorType) -> str:
    return f"stores_{vector.shape[0]}x{vector.element_type}"


def _alignment(vector: ir.VectorType) -> ir.Attribute:
    return ir.IntegerAttr.get(
        ir.IntegerType.get_signless(64), min(size_in_bytes(vector), CHUNK_BYTES)
    )
