"""Holds a recipe to what it takes for granted about memory, on whatever model it meets.

| Where the model has                             | Then                                    |
| Inputs that are computed, or that lie otherwise | The entry does not match                |
| Another operand in an unknown part of a buffer  | The epilogue's vectors are not widened  |
| A buffer that starts at a misaligned offset     | The compile fails                       |
"""

from collections.abc import Iterable, Iterator, Sequence

from iree.compiler import ir
from iree.compiler.dialects import preprocessing_transform as matchers
from iree.compiler.dialects import transform
from iree.compiler.dialects.transform import structured

from candidates.mlir import attributes
from candidates.mlir.linalg_builder import tensor_type
from candidates.mlir.sequences import (
    Definition,
    count_of,
    include,
    named_sequence,
    number_type,
    require_count,
)
from candidates.problem import Attention, Conv, Problem, Tensor, row_major_strides
from candidates.problem.slices import SUBVIEW, Slice
from candidates.recipes.geometry import CHUNK_BYTES

REQUIRE_ALIGNED = f"require_buffers_aligned_to_{CHUNK_BYTES}_bytes"
_FIND_SLICES = "find_slices_behind"

_COUNT_UNALIGNED = "count_unaligned_operands"
_ALIGNED_MARK = "iree_tune.aligned"
_SLICING = SUBVIEW, "tensor.extract_slice", "tensor.insert_slice", "tensor.pad", "scf.forall"
_INDEXING = "tensor.extract", "memref.load", "iree_linalg_ext.gather", "iree_linalg_ext.map_load"
_DEEPEST_VIEW = 5  # ops from a load back to its binding
_ATTENTION_INPUTS = 0, 1, 2, 4  # the scale comes before the mask
_WANTED = f"buffers aligned to {CHUNK_BYTES} bytes (a recipe needs them; tune this model itself)"


def define() -> Iterator[Definition]:
    yield Definition(_build_find_slices(), "Fails unless an input is loaded from a buffer.")
    yield Definition(
        _build_count_unaligned(),
        "Counts what may misalign the epilogue's loads, and what may misalign its stores.",
    )
    yield Definition(_build_require_aligned(), "Fails the compile rather than fault on the GPU.")


def require_inputs(root: ir.Value, problem: Problem) -> None:
    """Builds transform ops that fail unless the inputs have the strides of the main loop."""
    if isinstance(problem, Attention):
        _require_plain_softmax(root, problem)
    for position, tensor in _inputs(problem):
        load = _producer(root, position)
        (slices,) = include(_FIND_SLICES, [load], [root.type])
        require_count(slices, int(bool(tensor.sampled_strides)))
        if isinstance(problem, Conv):  # its loops do not tell how large its image is
            value = transform.GetOperandOp(transform.AnyValueType.get(), root, [position])
            sizes = [-1 if i <= tensor.last_dynamic_axis else n for i, n in enumerate(tensor.shape)]
            matchers.MatchCastCompatibleTypesOp(
                value, tensor_type(sizes, _element(problem, position))
            )
        if tensor.sampled_strides:
            starts = {"static_offsets": ir.DenseI64ArrayAttr.get([0] * len(tensor.shape))}
            types = _buffer_types(tensor.shape, tensor.sampled_strides, _element(problem, position))
            view = _producer(load, 0)
            found = [_subviews(view, starts, filter_result_type=each) for each in types]
            require_count(transform.MergeHandlesOp(found).result, 1)


def has_slices_to_mark(problem: Problem) -> bool:
    return bool(_aligned(problem.slices)) or any(t.sampled_strides for _, t in _inputs(problem))


def mark_slices(root: ir.Value, problem: Problem) -> None:
    """Builds transform ops that mark the parts of buffers that cannot misalign the epilogue."""
    function = transform.GetParentOp(root.type, root, op_name="func.func").result
    sampled = (position for position, tensor in _inputs(problem) if tensor.sampled_strides)
    found = [_producer(_producer(root, position), 0) for position in sampled]
    for each in _aligned(problem.slices):
        numbers = {"offsets": each.offsets, "sizes": each.sizes, "strides": each.steps}
        given = {f"static_{name}": ir.DenseI64ArrayAttr.get([*v]) for name, v in numbers.items()}
        for whole in _buffer_types(each.whole, None, ir.Type.parse(each.element_type)):
            types = [whole, *[ir.IndexType.get()] * each.dynamic_numbers]
            operands = ir.ArrayAttr.get(list(map(ir.TypeAttr.get, types)))
            found.append(_subviews(function, given, filter_operand_types=operands))
    transform.AnnotateOp(transform.MergeHandlesOp(found).result, _ALIGNED_MARK)


def count_unaligned(function: ir.Value) -> list[ir.Value]:
    """The ops that may misalign loads, those that may misalign stores, and the marked ones."""
    return include(_COUNT_UNALIGNED, [function], [number_type()] * 3)


def _require_plain_softmax(root: ir.Value, problem: Attention) -> None:
    """The main loop reads none of the op's starting values, and gives no maxima."""
    require_count(transform.GetConsumersOfResult(root.type, root, 1).result, 0)
    for position, start in enumerate(Attention.STARTS, len(problem.tensors)):
        fill = _producer(root, position)
        transform.MatchOperationNameOp(fill, ["linalg.fill"])
        value = ir.DictAttr.get({"value": ir.FloatAttr.get_f32(start)})
        constant = structured.MatchOp(root.type, _producer(fill, 0), op_attrs=value)
        require_count(constant.result, 1)


def _inputs(problem: Problem) -> Iterable[tuple[int, Tensor]]:
    positions = _ATTENTION_INPUTS if isinstance(problem, Attention) else (0, 1)
    return zip(positions, problem.tensors[:-1], strict=False)


def _element(problem: Problem, position: int) -> ir.Type:
    return ir.Type.parse((problem.types.lhs, problem.types.rhs)[position])


def _aligned(slices: Iterable[Slice]) -> list[Slice]:
    return sorted(each for each in slices if each.has_rows_aligned_to(CHUNK_BYTES))


def _producer(op: ir.Value, operand: int) -> ir.Value:
    return transform.GetProducerOfOperand(op.type, op, operand).result


def _named(within: ir.Value, names: Sequence[str]) -> ir.Value:
    return structured.MatchOp.match_op_names(within, list(names)).result


def _subviews(within: ir.Value, given: dict[str, ir.Attribute], **filters: object) -> ir.Value:
    settings = ir.DictAttr.get(given)
    return structured.MatchOp(
        within.type, within, ops=[SUBVIEW], op_attrs=settings, **filters
    ).result


def _buffer_types(
    shape: Sequence[int], strides: Sequence[int] | None, element: ir.Type
) -> list[ir.Type]:
    """At the start of its binding, and further in, as a model may have it."""
    unknown, space = ir.ShapedType.get_dynamic_stride_or_offset(), attributes.binding_memory()
    dense = (
        unknown if min(shape[axis + 1 :], default=1) < 0 else each
        for axis, each in enumerate(row_major_strides(shape))
    )
    first = ir.StridedLayoutAttr.get(0, list(strides)) if strides else None
    later = ir.StridedLayoutAttr.get(unknown, list(strides or dense))
    return [ir.MemRefType.get(list(shape), element, each, space) for each in (first, later)]


def _build_find_slices() -> ir.Operation:
    """From the op that loads an input to the subviews among the views that it loads through."""
    handle = transform.AnyOpType.get()
    sequence = named_sequence(_FIND_SLICES, [handle], [handle])
    with ir.InsertionPoint(sequence.body):
        transform.MatchOperationNameOp(sequence.bodyTarget, ["iree_codegen.load_from_buffer"])
        # Past the binding there may be no producer, and each further handle is then empty.
        suppress = transform.FailurePropagationMode.Suppress
        views_of = transform.SequenceOp(suppress, [handle], sequence.bodyTarget)
        with ir.InsertionPoint(views_of.body):
            views = [views_of.bodyTarget]
            for _ in range(_DEEPEST_VIEW):
                views.append(_producer(views[-1], 0))
            transform.YieldOp([transform.MergeHandlesOp(views).result])
        each_view = transform.ForeachOp([handle, handle], [views_of.results[0]])
        with ir.InsertionPoint(each_view.body):
            view, names = each_view.body.arguments[0], (SUBVIEW, "hal.interface.binding.subspan")
            transform.YieldOp([_named(view, [name]) for name in names])
        slices, bindings = each_view.results
        require_count(bindings, 1)
        transform.YieldOp([slices])
    return sequence.operation


def _build_count_unaligned() -> ir.Operation:
    sequence = named_sequence(_COUNT_UNALIGNED, [transform.AnyOpType.get()], [number_type()] * 3)
    function = sequence.bodyTarget
    with ir.InsertionPoint(sequence.body):
        marked = _subviews(function, {_ALIGNED_MARK: attributes.flag()})
        found = _named(function, (*_SLICING, *_INDEXING)), _named(function, _SLICING), marked
        transform.YieldOp(list(map(count_of, found)))
    return sequence.operation


def _build_require_aligned() -> ir.Operation:
    """IREE works out each binding's alignment from the offsets that its callers pass."""
    sequence = named_sequence(REQUIRE_ALIGNED, [transform.AnyOpType.get()], [])
    function, i32 = sequence.bodyTarget, ir.IntegerType.get_signless(32)
    with ir.InsertionPoint(sequence.body):
        assumptions = [
            structured.MatchOp(
                function.type,
                function,
                ops=["memref.assume_alignment"],
                op_attrs=ir.DictAttr.get({"alignment": ir.IntegerAttr.get(i32, 1 << power)}),
            ).result
            for power in range(CHUNK_BYTES.bit_length() - 1)
        ]
        # No op has this name, so the cast fails if there is any, and the error quotes it.
        wanted = transform.OperationType.get(_WANTED)
        transform.CastOp(wanted, transform.MergeHandlesOp(assumptions).result)
        transform.YieldOp([])
    return sequence.operation
