"""Reads contractions and convolutions, by the same inference that IREE's matchers use."""

import math
from collections.abc import Sequence
from typing import Any, get_args

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, linalg

from candidates.errors import UntunableError
from candidates.mlir import element_type
from candidates.mlir.indexing import (
    Subscript,
    affine_maps,
    loop_sizes,
    operand_subscripts,
    subscripts,
)
from candidates.mlir.linalg_builder import projection
from candidates.problem import Conv, Description, ElementTypes, Gemm, LoopNest, Role
from candidates.problem.body import Body
from candidates.problem.outline import OpForm
from candidates.problem.recognition.operands import (
    ShapeOf,
    is_whole_buffer,
    sampled_strides,
    tensors,
    typical_loops,
)
from candidates.problem.slices import slices_beside


def is_strided_contraction(op: ir.Operation) -> bool:
    """One that steps through an input, as a strided 1x1 convolution does once it has no taps.

    IREE takes it for a reduction, and none of its matchers takes it.
    """
    if op.name != "linalg.generic" or len(op.operands) != 3:
        return False
    try:
        *inputs, result = operand_subscripts(op)
        axes = [axis for operand in inputs for axis in operand]
        if any(len(axis) != 1 for axis in (*axes, *result)) or not _has_steps(axes):
            return False
        nest = _contraction_nest(_without_steps(op), loop_sizes(op), frozenset())
    except UntunableError:
        return False
    return bool(nest.k) and not _has_steps(result) and Body.of(op).multiplies


def _has_steps(axes: Sequence[Subscript]) -> bool:
    return any(step > 1 for axis in axes for step in axis.values())


def _without_steps(op: ir.Operation) -> ir.ArrayAttr:
    rank = affine_maps(op)[0].n_dims
    maps = (projection(rank, list(map(min, axes))) for axes in operand_subscripts(op))
    return ir.ArrayAttr.get(list(map(ir.AffineMapAttr.get, maps)))


def gemm(op: ir.Operation, shape_of: ShapeOf | None) -> Gemm:
    _require_tensors(op)
    maps, is_strided = linalg.get_indexing_maps(op), is_strided_contraction(op)
    nest = _contraction_nest(
        _without_steps(op) if is_strided else maps, *typical_loops(op, shape_of)
    )
    if not nest.k:
        raise UntunableError("outer products are not supported")
    sizes = {role: nest.describe(role) for role in get_args(Role)}
    layout = ("n" if nest.is_k_contiguous(0) else "t") + ("t" if nest.is_k_contiguous(1) else "n")
    return Gemm(
        **_common(op, nest, (nest.batch, nest.m, nest.n, nest.k)),
        description={**sizes, "layout": layout, "dtype": element_type(op.operands[0])},
        strided_form=OpForm.of(op) if is_strided else None,
    )


def convolution(op: ir.Operation, shape_of: ShapeOf | None) -> Conv:
    _require_tensors(op)
    dims = linalg.infer_convolution_dimensions(op)
    sizes, dynamic = typical_loops(op, shape_of)
    if not dynamic <= {*list(dims.batch)[:1]}:
        raise UntunableError("only the batch of a convolution may be dynamic")
    maps = linalg.get_indexing_maps(op)
    parallel = dims.batch, dims.output_image, dims.output_channel
    groups = *parallel, dims.filter_loop, dims.input_channel, dims.depth
    stored = [loop for axis in subscripts(maps[2].value) for loop in axis]
    nest = LoopNest(
        sizes=sizes,
        batch=tuple(dims.depth),
        m=tuple(sorted([*dims.batch, *dims.output_image], key=stored.index)),
        n=tuple(dims.output_channel),
        k=(*dims.filter_loop, *dims.input_channel),
        contiguous=_contiguous_loops(maps),
        dynamic=dynamic,
    )
    return Conv(
        **_common(op, nest, groups),
        description=_describe_conv(op, dims, nest),
        implicit_gemm=_implicit_gemm(op) if Body.of(op).is_plain_and_signed else None,
        is_strided=any(stride > 1 for stride in dims.strides),
        starts_from_bias=_is_computed(op.operands[2]),
    )


def _is_computed(init: ir.Value) -> bool:
    maker = init.owner.name if isinstance(init, ir.OpResult) else ""
    return maker.startswith("linalg.") and maker != "linalg.fill"


def _implicit_gemm(op: ir.Operation) -> LoopNest | None:
    igemm = iree_codegen.get_igemm_generic_conv_details(op)
    if igemm is None:
        return None
    nest = _contraction_nest(igemm.igemm_contraction_maps, igemm.igemm_loop_bounds, frozenset())
    # With the filters between the taps and the channels, IREE gathers the wrong windows.
    return nest if len(nest.k) == 1 else None


def _describe_conv(
    op: ir.Operation, dims: "linalg.ConvolutionDimensions", nest: LoopNest
) -> Description:
    image = op.operands[0].type
    axes = subscripts(affine_maps(op)[0])
    windows = [
        (size, math.prod(nest.sizes[loop] for loop in axis if loop in dims.filter_loop))
        for size, axis in zip(image.shape, axes, strict=True)
        if any(loop in dims.output_image for loop in axis)
    ]
    (h, kh), (w, kw) = [(1, 1), *windows][-2:]  # IREE folds axes of size 1 away
    depth = dict(zip(("d", "kd"), windows[0], strict=True)) if len(windows) > 2 else {}
    groups = nest.volume("batch")
    return {
        "n": "?" if nest.dynamic else math.prod(nest.sizes[loop] for loop in dims.batch),
        "h": h,
        "w": w,
        "c": groups * math.prod(nest.sizes[loop] for loop in dims.input_channel),
        "f": groups * nest.volume("n"),
        "kh": kh,
        "kw": kw,
        **depth,
        "groups": groups,
        "layout": "nhwc" if nest.contiguous[2] in (*nest.n, *nest.batch) else "nchw",
        "direction": "fwd",
        "dtype": str(image.element_type),
    }


def _contraction_nest(
    maps: ir.ArrayAttr, sizes: Sequence[int], dynamic: frozenset[int]
) -> LoopNest:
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
        dynamic=dynamic,
    )


def _contiguous_loops(maps: ir.ArrayAttr) -> tuple[int, int, int]:
    lhs, rhs, result = (min(subscripts(entry.value)[-1], default=-1) for entry in maps)
    return lhs, rhs, result


def _require_tensors(op: ir.Operation) -> None:
    if not all(isinstance(operand.type, ir.RankedTensorType) for operand in op.operands):
        raise UntunableError("an operand is not a tensor")
    if len(op.operands) != 3:
        raise UntunableError("it has more than two inputs")
    if any(operand.type.rank == 0 for operand in op.operands):
        raise UntunableError("dot products are not supported")


def _common(op: ir.Operation, nest: LoopNest, groups: Sequence[Sequence[int]]) -> dict[str, Any]:
    """The fields that these problems share. `groups` has the loops that the matcher reports."""
    sizes, inputs = loop_sizes(op), list(op.operands)[:2]
    return {
        "types": ElementTypes(*map(element_type, op.operands)),
        "indexing_maps": str(linalg.get_indexing_maps(op)),
        "nest": nest,
        "matched_sizes": tuple(tuple(sizes[loop] for loop in group) for group in groups),
        "tensors": tensors(op),
        "reads_from_buffers": all(
            is_whole_buffer(operand) or sampled_strides(operand) for operand in inputs
        ),
        "slices": slices_beside(op, inputs),
        "body": Body.of(op),
    }
