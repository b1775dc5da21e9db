"""Chooses the space for a problem on a target."""

from collections.abc import Iterator

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.mma import Intrinsic
from candidates.problem import Attention, Conv, Elementwise, Outlined, Problem, Reduction
from candidates.space import Space
from candidates.spaces.attention import attention_space
from candidates.spaces.cpu import cpu_space
from candidates.spaces.direct import direct_space
from candidates.spaces.elementwise import elementwise_space
from candidates.spaces.matrix_core import matrix_core_space
from candidates.spaces.matvec import is_skinny, matvec_space
from candidates.spaces.recipes import recipe_space
from candidates.spaces.reduction import reduction_space
from candidates.spaces.simt import simt_space
from candidates.target import CpuTarget, GpuTarget, Target

# With more filters to a group than this, matrix cores are faster for all their padding.
_MAX_SCALAR_FILTERS = 16


def check_supported(problem: Problem, target: Target) -> None:
    """Raises `UntunableError` if no space serves this problem. Enumerates nothing."""
    if isinstance(problem, Outlined):
        return
    if not (problem.nest.m or problem.nest.n):
        raise UntunableError("dot products are not supported")
    if isinstance(target, CpuTarget) and isinstance(problem, Conv) and not problem.batch_sizes:
        # IREE rebuilds the op to give it a batch loop, and the config is lost.
        raise UntunableError("on the CPU, IREE drops a spec's config for a convolution of batch 1")


def build_space(problem: Problem, target: Target, allowed: Allowed) -> Space:
    check_supported(problem, target)
    if isinstance(target, CpuTarget):
        space = cpu_space(problem, target)
    elif isinstance(problem, Attention):
        space = attention_space(problem, target, allowed.recipes)
    elif isinstance(problem, Elementwise):
        space = elementwise_space(problem, target)
    elif isinstance(problem, Reduction):
        space = reduction_space(problem, target)
    else:
        space = Space.union(list(_product_spaces(problem, target, allowed)))
    if not len(space):
        raise UntunableError("no legal tiling fits these sizes")
    return space


def _product_spaces(problem: Problem, target: GpuTarget, allowed: Allowed) -> Iterator[Space]:
    nest, intrinsics = problem.nest, _intrinsics_for(problem, target)
    is_matrix_product = bool(nest.m and nest.n)
    if is_matrix_product and intrinsics:
        yield matrix_core_space(problem, target, intrinsics)
    elif is_matrix_product and problem.has_gemm_form:
        yield simt_space(problem, target)
    if isinstance(problem, Conv) and (not intrinsics or nest.volume("n") <= _MAX_SCALAR_FILTERS):
        yield direct_space(problem, target)
    if is_skinny(problem):
        yield matvec_space(problem, target)
    may_have_recipes = allowed.recipes and is_matrix_product
    if may_have_recipes and (recipes := recipe_space(problem, target, allowed.precision)):
        yield recipes


def _intrinsics_for(problem: Problem, target: GpuTarget) -> list[Intrinsic]:
    return [each for each in target.intrinsics if each.types == problem.types]
