"""Chooses the space for a problem on a target."""

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.mma import Intrinsic
from candidates.problem import Attention, Conv, Elementwise, Outlined, Problem, Reduction
from candidates.space import Space
from candidates.spaces.attention import attention_space
from candidates.spaces.cpu import cpu_space
from candidates.spaces.elementwise import elementwise_space
from candidates.spaces.matrix_core import matrix_core_space
from candidates.spaces.recipes import is_recipe, recipe_space
from candidates.spaces.reduction import reduction_space
from candidates.spaces.simt import simt_space
from candidates.target import CpuTarget, GpuTarget, Target


def check_supported(problem: Problem, target: Target) -> None:
    """Raises `UntunableError` if no space serves this problem. Enumerates nothing."""
    if isinstance(problem, Outlined):
        return
    nest = problem.gemm_nest
    if not isinstance(target, CpuTarget) and not (nest.m and nest.n):
        raise UntunableError("matrix-vector products are not supported on GPUs")
    takes_types = isinstance(target, CpuTarget) or _intrinsics_for(problem, target)
    if not (problem.has_gemm_form or takes_types):
        raise UntunableError("IREE cannot write this convolution as an implicit GEMM")
    if not (nest.m or nest.n):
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
    elif intrinsics := _intrinsics_for(problem, target):
        space = matrix_core_space(problem, target, intrinsics)
    else:
        space = simt_space(problem, target)
    may_have_recipes = allowed.recipes and not isinstance(problem, Outlined)
    if may_have_recipes and (recipes := recipe_space(problem, target, allowed.precision)):
        space = space.joined(recipes, is_recipe)
    if not len(space):
        raise UntunableError("no legal tiling fits these sizes")
    return space


def _intrinsics_for(problem: Problem, target: GpuTarget) -> list[Intrinsic]:
    return [each for each in target.intrinsics if each.types == problem.types]
