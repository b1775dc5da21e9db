"""What a target makes of a shape, as far as that is known without compiling it."""

from dataclasses import replace

from candidates.target import CpuTarget, Target
from tuner.shapes.attention import AttentionShape
from tuner.shapes.base import Shape
from tuner.shapes.precision import FNUZ_FP8, FP8, OPEN_FP8, mlir_name
from tuner.shapes.product import ProductShape


def for_target(shape: Shape, target: Target) -> Shape:
    """Gives `f8` and `bf8` the forms that the target's matrix cores take."""
    own = FNUZ_FP8 if FNUZ_FP8["f8"] in _matrix_fp8_types(target) else OPEN_FP8
    if isinstance(shape, ProductShape):
        shape = replace(shape, rhs_dtype=own.get(shape.rhs_dtype, shape.rhs_dtype))
    if isinstance(shape, ProductShape | AttentionShape):
        shape = replace(shape, dtype=own.get(shape.dtype, shape.dtype))
    return shape


def why_unsupported(shape: Shape, target: Target) -> str | None:
    """The shape must have been through `for_target`."""
    if isinstance(target, CpuTarget):
        return "attention is tuned only on GPUs" if isinstance(shape, AttentionShape) else None
    own = _matrix_fp8_types(target)
    types = shape.dtype, shape.rhs_dtype if isinstance(shape, ProductShape) else shape.dtype
    for dtype in filter(FP8.__contains__, types):
        if isinstance(shape, AttentionShape) and not target.is_amd:
            return "IREE cannot compile attention in 8-bit floats for NVIDIA"
        if not own:
            advice = "" if target.is_amd else "; on Ada and Hopper, use --target sm_89"
            return f"{target.arch} has no matrix instruction for 8-bit floats{advice}"
        if dtype not in own:
            return f"{target.arch} has no {dtype}; its own 8-bit floats are {' and '.join(own)}"
    return None


def _matrix_fp8_types(target: Target) -> list[str]:
    intrinsics = () if isinstance(target, CpuTarget) else target.intrinsics
    inputs = {intrinsic.types.lhs for intrinsic in intrinsics}
    return [dtype for dtype in FP8 if mlir_name(dtype) in inputs]
