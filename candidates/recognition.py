"""Reads a problem from a linalg op, by the same inference that IREE's matchers use."""

import math
from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, linalg

from candidates.errors import UntunableError
from candidates.indexing import loop_sizes, operand_subscripts, subscripts
from candidates.problem import Conv, Description, ElementTypes, Gemm, LoopNest, Problem, Tensor

_LOAD = "iree_tensor_ext.dispatch.tensor.load"


def op_kind(op: ir.Operation) -> str | None:
    """The family of `op`, if it is one that `recognize` reads."""
    if not op.name.startswith("linalg."):
        return None
    if linalg.isa_contraction_op(op):
        return Gemm.kind
    return Conv.kind if linalg.isa_convolution_op(op) else None


def recognize(op: ir.Operation) -> Problem:
    """The problem of an op for which `op_kind` names a family."""
    if not all(isinstance(operand.type, ir.RankedTensorType) for operand in op.operands):
        raise UntunableError("an operand is not a tensor")
    if not all(operand.type.has_static_shape for operand in op.operands):
        raise UntunableError("dynamic shapes are not supported")
    if any(operand.type.rank == 0 for operand in op.operands):
        raise UntunableError("dot products are not supported")
    return _gemm(op) if op_kind(op) == Gemm.kind else _conv(op)


def _gemm(op: ir.Operation) -> Gemm:
    maps = linalg.get_indexing_maps(op)
    nest = _contraction_nest(maps, loop_sizes(op))
    if not nest.k:
        raise UntunableError("outer products are not supported")
    types = _element_types(op)
    layout = ("n" if nest.is_k_contiguous(0) else "t") + ("t" if nest.is_k_contiguous(1) else "n")
    return Gemm(
        types=types,
        indexing_maps=str(maps),
        nest=nest,
        matched_sizes=tuple(nest.extents(role) for role in ("batch", "m", "n", "k")),
        description={
            "batch": nest.volume("batch"),
            "m": nest.volume("m"),
            "n": nest.volume("n"),
            "k": nest.volume("k"),
            "layout": layout,
            "dtype": types.lhs,
        },
        tensors=_tensors(op),
        reads_whole_buffers=_reads_whole_buffers(op),
    )


def _conv(op: ir.Operation) -> Conv:
    dims = linalg.infer_convolution_dimensions(op)
    if dims.depth:
        raise UntunableError("grouped and depthwise convolutions are not supported")
    if len(dims.output_image) > 2:
        raise UntunableError("3-D convolutions are not supported")
    igemm = iree_codegen.get_igemm_generic_conv_details(op)
    if igemm is None or not dims.output_channel:
        raise UntunableError("IREE cannot write this convolution as an implicit GEMM")
    maps, sizes = linalg.get_indexing_maps(op), loop_sizes(op)
    groups = (
        dims.batch,
        dims.output_image,
        dims.output_channel,
        dims.filter_loop,
        dims.input_channel,
    )
    nest = LoopNest(
        sizes=sizes,
        batch=(),
        m=(*dims.batch, *dims.output_image),
        n=tuple(dims.output_channel),
        k=(*dims.filter_loop, *dims.input_channel),
        contiguous=_contiguous_loops(maps),
    )
    return Conv(
        types=_element_types(op),
        indexing_maps=str(maps),
        nest=nest,
        matched_sizes=tuple(tuple(sizes[loop] for loop in group) for group in groups),
        description=_describe_conv(op, dims, nest),
        tensors=_tensors(op),
        reads_whole_buffers=_reads_whole_buffers(op),
        implicit_gemm=_contraction_nest(igemm.igemm_contraction_maps, igemm.igemm_loop_bounds),
        is_strided=any(stride > 1 for stride in dims.strides),
    )


def _describe_conv(
    op: ir.Operation, dims: "linalg.ConvolutionDimensions", nest: LoopNest
) -> Description:
    image = op.operands[0].type
    axes = subscripts(linalg.get_indexing_maps(op)[0].value)
    windows = [
        (size, math.prod(nest.sizes[loop] for loop in axis if loop in dims.filter_loop))
        for size, axis in zip(image.shape, axes, strict=True)
        if any(loop in dims.output_image for loop in axis)
    ]
    (h, kh), (w, kw) = [(1, 1), *windows][-2:]  # IREE folds axes of size 1 away
    return {
        "n": math.prod(nest.sizes[loop] for loop in dims.batch),
        "h": h,
        "w": w,
        "c": math.prod(nest.sizes[loop] for loop in dims.input_channel),
        "f": nest.volume("n"),
        "kh": kh,
        "kw": kw,
        "groups": 1,
        "layout": "nhwc" if nest.contiguous[2] in nest.n else "nchw",
        "direction": "fwd",
        "dtype": str(image.element_type),
    }


def _contraction_nest(maps: ir.ArrayAttr, sizes: Sequence[int]) -> LoopNest:
    dims = linalg.infer_contraction_dimensions_from_maps([entry.value for entry in maps])
    if dims is None or sum(map(len, (dims.batch, dims.m, dims.n, dims.k))) != len(sizes):
        raise UntunableError("some loops are not those of a matrix product")
    return LoopNest(
        sizes=tuple(sizes),
        batch=tuple(dims.batch),
        m=tuple(dims.m),
        n=tuple(dims.n),
        k=tuple(dims.k),
        contiguous=_contiguous_loops(maps),
    )


def _contiguous_loops(maps: ir.ArrayAttr) -> tuple[int, int, int]:
    lhs, rhs, result = (min(subscripts(entry.value)[-1], default=-1) for entry in maps)
    return lhs, rhs, result


def _element_types(op: ir.Operation) -> ElementTypes:
    return ElementTypes(*(str(operand.type.element_type) for operand in op.operands))


def _tensors(op: ir.Operation) -> tuple[Tensor, ...]:
    return tuple(
        Tensor(tuple(operand.type.shape), tuple(tuple(axis.items()) for axis in axes))
        for operand, axes in zip(op.operands, operand_subscripts(op), strict=True)
    )


def _reads_whole_buffers(op: ir.Operation) -> bool:
    def is_whole_buffer(value: ir.Value) -> bool:
        if not isinstance(value, ir.OpResult):
            return False
        load = value.owner.operation
        # The dispatch tensor's type has no Python class. It prints as <access:tensor type>.
        return load.name == _LOAD and f":{value.type}>" in str(load.operands[0].type)

    return all(map(is_whole_buffer, list(op.operands)[:2]))
