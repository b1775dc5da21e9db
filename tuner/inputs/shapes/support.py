"""What a target makes of a shape, as far as that is known without compiling it."""

from dataclasses import replace

from candidates.target import CpuTarget, Target
from tuner.inputs.shapes.base import Shape
from tuner.inputs.shapes.precision import FNUZ_FP8, FP8, OPEN_FP8, mlir_name
from tuner.inputs.shapes.product import ProductShape


def for_target(shape: Shape, target: Target) -> Shape:
    """Gives `f8` and `bf8` the forms that the target's matrix cores take."""
    if not isinstance(shape, ProductShape):
        return shape
    own = FNUZ_FP8 if FNUZ_FP8["f8"] in _matrix_fp8_types(target) else OPEN_FP8
    lhs, rhs = (own.get(each, each) for each in (shape.dtype, shape.rhs_dtype))
    return replace(shape, dtype=lhs, rhs_dtype=rhs)


def why_unsupported(shape: Shape, target: Target) -> str | None:
    """The shape must have been through `for_target`."""
    if isinstance(target, CpuTarget) or not isinstance(shape, ProductShape):
        return None
    own = _matrix_fp8_types(target)
    for dtype in {shape.dtype, shape.rhs_dtype} & {*FP8} - {*own}:
        if own:
            return f"{target.arch} has no {dtype}; its own 8-bit floats are {' and '.join(own)}"
        advice = "" if target.is_amd else "; on Ada and Hopper, use --target sm_89"
        return f"{target.arch} has no matrix instruction for 8-bit floats{advice}"
    return None


def _matrix_fp8_types(target: Target) -> list[str]:
    intrinsics = () if isinstance(target, CpuTarget) else target.intrinsics
    inputs = {each.types.lhs for each in intrinsics}
    return [each for each in FP8 if mlir_name(each) in inputs]
