"""Holds a recipe to what it takes for granted about memory, on whatever model it meets.

| Where the model has                             | Then                                    |
| Inputs that are computed, or that lie otherwise | The entry does not match                |
| Another operand in an unknown part of a buffer  | The epilogue's vectors are not widened  |
| A buffer that starts at a misaligned offset     | The compile fails                       |
"""

from collections.abc import Iterable, Iterator, Sequence

from iree.compiler import ir
from iree.compiler.dialects import transform

from candidates.mlir import attributes
from candidates.mlir.linalg_builder import tensor_type
from candidates.mlir.sequences import (
    Definition,
    any_op,
    count_of,
    find,
    function_of,
    include,
    named_sequence,
    number_type,
    producer,
    require_count,
    require_operand_type,
)
from candidates.problem import Attention, Conv, Problem, Tensor, row_major_strides
from candidates.problem.slices import SUBVIEW, Slice
from candidates.recipes.geometry import CHUNK_BYTES
from candidates.space.points import powers_of_two

REQUIRE_ALIGNED = f"require_buffers_aligned_to_{CHUNK_BYTES}_bytes"
_FIND_SLICES = "find_slices_behind"

_COUNT_UNALIGNED = "count_unaligned_operands"
_ALIGNED_MARK = "iree_tune.aligned"
_SLICING = SUBVIEW, "tensor.extract_slice", "tensor.insert_slice", "tensor.pad", "scf.forall"
_INDEXING = "tensor.extract", "memref.load", "iree_linalg_ext.gather", "iree_linalg_ext.map_load"
_DEEPEST_VIEW = 5  # ops from a load back to its binding
_ATTENTION_INPUTS = 0, 1, 2, 4  # the scale comes before the mask
_COUNTS = "Counts what may misalign the epilogue's loads, and what may misalign its stores."
_WANTED = f"buffers aligned to {CHUNK_BYTES} bytes (a recipe needs them; tune this model itself)"


def define() -> Iterator[Definition]:
    for name, body, purpose in (
        (_FIND_SLICES, _find_slices, "Fails unless an input is loaded from a buffer."),
        (_COUNT_UNALIGNED, _count_unaligned, _COUNTS),
        (REQUIRE_ALIGNED, _require_aligned, "Fails the compile rather than fault on the GPU."),
    ):
        yield Definition(named_sequence(name, body), purpose)


def require_inputs(root: ir.Value, problem: Problem) -> None:
    """Builds transform ops that fail unless the inputs have the strides of the main loop."""
    if isinstance(problem, Attention):
        _require_plain_softmax(root, problem)
    for position, tensor in _inputs(problem):
        load = producer(root, position)
        element = ir.Type.parse(problem.types.rhs if position else problem.types.lhs)
        (slices,) = include(_FIND_SLICES, [load], [root.type])
        require_count(slices, int(bool(tensor.sampled_strides)))
        if isinstance(problem, Conv):  # its loops do not tell how large its image is
            sizes = [-1 if i <= tensor.last_dynamic_axis else n for i, n in enumerate(tensor.shape)]
            require_operand_type(root, position, tensor_type(sizes, element))
        if tensor.sampled_strides:
            starts = {"static_offsets": ir.DenseI64ArrayAttr.get([0] * len(tensor.shape))}
            types = _buffer_types(tensor.shape, tensor.sampled_strides, element)
            view = producer(load, 0)
            found = [find(view, SUBVIEW, having=starts, filter_result_type=kind) for kind in types]
            require_count(transform.MergeHandlesOp(found).result, 1)


def has_slices_to_mark(problem: Problem) -> bool:
    return bool(_aligned(problem.slices)) or any(t.sampled_strides for _, t in _inputs(problem))


def mark_slices(root: ir.Value, problem: Problem) -> None:
    """Builds transform ops that mark the parts of buffers that cannot misalign the epilogue."""
    function = function_of(root)
    sampled = (position for position, tensor in _inputs(problem) if tensor.sampled_strides)
    found = [producer(producer(root, position), 0) for position in sampled]
    for part in _aligned(problem.slices):
        numbers = {"offsets": part.offsets, "sizes": part.sizes, "strides": part.steps}
        given = {f"static_{name}": ir.DenseI64ArrayAttr.get([*v]) for name, v in numbers.items()}
        for whole in _buffer_types(part.whole, None, ir.Type.parse(part.element_type)):
            types = [whole, *[ir.IndexType.get()] * part.dynamic_numbers]
            operands = ir.ArrayAttr.get(list(map(ir.TypeAttr.get, types)))
            found.append(find(function, SUBVIEW, having=given, filter_operand_types=operands))
    transform.AnnotateOp(transform.MergeHandlesOp(found).result, _ALIGNED_MARK)


def count_unaligned(function: ir.Value) -> list[ir.Value]:
    """The ops that may misalign loads, those that may misalign stores, and the marked ones."""
    return include(_COUNT_UNALIGNED, [function], [number_type()] * 3)


def _require_plain_softmax(root: ir.Value, problem: Attention) -> None:
    """The main loop reads none of the op's starting values, and gives no maxima."""
    require_count(transform.GetConsumersOfResult(root.type, root, 1).result, 0)
    for position, start in enumerate(Attention.STARTS, len(problem.tensors)):
        fill = producer(root, position)
        transform.MatchOperationNameOp(fill, ["linalg.fill"])
        require_count(find(producer(fill, 0), having={"value": ir.FloatAttr.get_f32(start)}), 1)


def _inputs(problem: Problem) -> Iterable[tuple[int, Tensor]]:
    positions = _ATTENTION_INPUTS if isinstance(problem, Attention) else (0, 1)
    return zip(positions, problem.tensors[:-1], strict=False)


def _aligned(slices: Iterable[Slice]) -> list[Slice]:
    return sorted(part for part in slices if part.has_rows_aligned_to(CHUNK_BYTES))


def _buffer_types(
    shape: Sequence[int], strides: Sequence[int] | None, element: ir.Type
) -> list[ir.Type]:
    """At the start of its binding, and further in, as a model may have it."""
    unknown, space = ir.ShapedType.get_dynamic_stride_or_offset(), attributes.binding_memory()
    dense = (
        unknown if min(shape[axis + 1 :], default=1) < 0 else stride
        for axis, stride in enumerate(row_major_strides(shape))
    )
    first = ir.StridedLayoutAttr.get(0, list(strides)) if strides else None
    later = ir.StridedLayoutAttr.get(unknown, list(strides or dense))
    return [ir.MemRefType.get(list(shape), element, layout, space) for layout in (first, later)]


def _find_slices(load: ir.Value) -> list[ir.Value]:
    """From the op that loads an input to the subviews among the views that it loads through."""
    transform.MatchOperationNameOp(load, ["iree_codegen.load_from_buffer"])
    # Past the binding there may be no producer, and each further handle is then empty.
    search = transform.SequenceOp(transform.FailurePropagationMode.Suppress, [any_op()], load)
    with ir.InsertionPoint(search.body):
        views = [search.bodyTarget]
        for _ in range(_DEEPEST_VIEW):
            views.append(producer(views[-1], 0))
        transform.YieldOp([transform.MergeHandlesOp(views).result])
    loop = transform.ForeachOp([any_op()] * 2, [search.results[0]])
    with ir.InsertionPoint(loop.body):
        view = loop.body.arguments[0]
        transform.YieldOp([find(view, SUBVIEW), find(view, "hal.interface.binding.subspan")])
    slices, bindings = loop.results
    require_count(bindings, 1)
    return [slices]


def _count_unaligned(function: ir.Value) -> list[ir.Value]:
    marked = find(function, SUBVIEW, having={_ALIGNED_MARK: attributes.flag()})
    found = find(function, *_SLICING, *_INDEXING), find(function, *_SLICING), marked
    return list(map(count_of, found))


def _require_aligned(function: ir.Value) -> None:
    """IREE works out each binding's alignment from the offsets that its callers pass."""
    too_small = (attributes.integer(size, 32) for size in powers_of_two(CHUNK_BYTES - 1))
    found = [find(function, "memref.assume_alignment", having={"alignment": n}) for n in too_small]
    # No op has this name, so the cast fails if there is any, and the error quotes it.
    transform.CastOp(transform.OperationType.get(_WANTED), transform.MergeHandlesOp(found).result)
