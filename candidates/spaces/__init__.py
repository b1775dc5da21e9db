"""Chooses the space for a problem on a target."""

from collections.abc import Callable, Iterator

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.problem import (
    Attention,
    Contraction,
    Conv,
    Elementwise,
    Outlined,
    PartialSum,
    Problem,
    Reduction,
)
from candidates.space import Space
from candidates.spaces.attention import attention_space
from candidates.spaces.cpu import cpu_space
from candidates.spaces.direct import direct_space
from candidates.spaces.elementwise import elementwise_space
from candidates.spaces.matrix_core import matrix_core_space
from candidates.spaces.matvec import is_skinny, matvec_space
from candidates.spaces.partial_sum import sum_space
from candidates.spaces.recipes import recipe_space
from candidates.spaces.reduction import reduction_space
from candidates.spaces.simt import simt_space
from candidates.target import CpuTarget, GpuTarget, Intrinsic, Target

# With more filters to a group than this, matrix cores are faster for all their padding.
_MAX_SCALAR_FILTERS = 16
_OUTLINED_SPACES: dict[type[Problem], Callable[..., Space]] = {
    Attention: attention_space,
    Elementwise: elementwise_space,
    PartialSum: sum_space,
    Reduction: reduction_space,
}


def check_supported(problem: Problem, target: Target) -> None:
    """Raises `UntunableError` if no space serves this problem. Enumerates nothing."""
    if isinstance(problem, Outlined):
        return
    if isinstance(problem, Contraction) and not problem.body.multiplies:
        raise UntunableError("its contraction is not a sum of products")
    if not (problem.nest.m or problem.nest.n):
        raise UntunableError("dot products are not supported")
    if isinstance(target, CpuTarget) and isinstance(problem, Conv) and not problem.has_batch:
        # IREE rebuilds the op to give it a batch loop, and the config is lost.
        raise UntunableError("on the CPU, IREE drops a spec's config for a convolution of batch 1")
    if isinstance(target, GpuTarget) and not (
        _is_matrix_product(problem) or _has_scalar_form(problem, target)
    ):
        raise UntunableError(
            f"on {target.arch}, IREE compiles these 8-bit floats only for matrix cores, "
            "which this op cannot use"
        )


def build_space(problem: Problem, target: Target, allowed: Allowed) -> Space:
    check_supported(problem, target)
    if isinstance(target, CpuTarget):
        spaces = [cpu_space(problem, target)]
    else:
        spaces = list(_pipeline_spaces(problem, target, allowed))
        if allowed.recipes and (recipes := recipe_space(problem, target, allowed.precision)):
            spaces.append(recipes)
        if not spaces:
            raise UntunableError(f"IREE has no pipeline for these types on {target.arch}")
    if not any(spaces):
        raise UntunableError("no legal tiling fits these sizes")
    return Space.union(spaces)


def _pipeline_spaces(problem: Problem, target: GpuTarget, allowed: Allowed) -> Iterator[Space]:
    """Those of IREE's own pipelines."""
    if isinstance(problem, Contraction):
        yield from _product_spaces(problem, target, allowed)
    else:
        yield _OUTLINED_SPACES[type(problem)](problem, target)


def _product_spaces(problem: Contraction, target: GpuTarget, allowed: Allowed) -> Iterator[Space]:
    intrinsics = _intrinsics_for(problem, target)
    if matrix_cores := matrix_core_space(problem, target, intrinsics) if intrinsics else None:
        yield matrix_cores
    if _has_scalar_form(problem, target):
        is_wanted = allowed.slow_pipelines or not matrix_cores
        has_gemm_form = not isinstance(problem, Conv) or problem.implicit_gemm
        if _is_matrix_product(problem) and has_gemm_form and is_wanted:
            yield simt_space(problem, target)
        has_few_filters = problem.nest.volume("n") <= _MAX_SCALAR_FILTERS
        if isinstance(problem, Conv) and (has_few_filters or is_wanted):
            yield direct_space(problem, target)
        if is_skinny(problem):
            yield matvec_space(problem, target)


def _is_matrix_product(problem: Problem) -> bool:
    return bool(problem.nest.m and problem.nest.n)


def _has_scalar_form(problem: Problem, target: GpuTarget) -> bool:
    """IREE widens 8-bit floats only on AMD, and two types of them only in a depthwise filter."""
    types, is_depthwise = problem.types, isinstance(problem, Conv) and not problem.nest.n
    return not types.is_fp8 or (target.is_amd and (types.lhs == types.rhs or is_depthwise))


def _intrinsics_for(problem: Contraction, target: GpuTarget) -> list[Intrinsic]:
    is_theirs = _is_matrix_product(problem) and problem.suits_intrinsics
    intrinsics = target.intrinsics if is_theirs else ()
    return [intrinsic for intrinsic in intrinsics if intrinsic.types == problem.types]
