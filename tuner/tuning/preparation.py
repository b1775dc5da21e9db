"""Gets a task ready for its search: its test data, its defaults and its space."""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.recipes.geometry import share_geometry
from candidates.space import Candidate, Space
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.applied_configs import failure_in_model
from tuner.compiler.iree_compile import iree_version
from tuner.errors import DefaultError, DispatchError
from tuner.measure.benchmark import Benchmark, Fixtures
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Dispatch
from tuner.tuning.fallbacks import fallbacks
from tuner.tuning.recipe_check import first_failure, recipe_fault
from tuner.workspace.workspace import Workspace


@dataclass(frozen=True)
class Setup:
    """The search runs on the first benchmark, and the finals on all."""

    benchmarks: Sequence[Benchmark]
    space: Space
    test_data: ExitStack
    fault: str = ""  # of a default that is wrong, or that does not compile
    fallback: Candidate | None = None  # what takes that default's place in the benchmarks


def prepare(
    workspace: Workspace,
    dispatches: Sequence[Dispatch],
    compile_fault: str,
    failed: Collection[str],
) -> Setup:
    """Raises `UntunableError` or `DispatchError`. No config that has `failed` is the fallback.

    Any thread may call it.
    """
    plan, measurer, problem = workspace.plan, workspace.measurer, dispatches[0].problem
    is_alike = share_geometry([dispatch.problem for dispatch in dispatches])
    allowed = plan.allowed if is_alike else Allowed(recipes=False)
    space, fallback = build_space(problem, plan.target, allowed), None
    with ExitStack() as test_data:
        draws, defaults = [], []
        for dispatch in dispatches:  # a fallback replaces all their defaults, so each is checked
            with _naming(dispatch, dispatches):
                draws.append(test_data.enter_context(measurer.draw(dispatch, plan.checks)))
                default = _default_or_fault(measurer, draws[-1], test_data)
            is_right = isinstance(default, Benchmark)
            defaults.append(default if is_right else _named(dispatch, dispatches, str(default)))
        benchmarks = [default for default in defaults if isinstance(default, Benchmark)]
        fault = next((default for default in defaults if isinstance(default, str)), compile_fault)
        if fault and plan.checks.exact and not compile_fault:
            raise DispatchError(f"{fault}, so there are no right bits for --exact to match")
        if fault:
            space = build_space(problem, plan.target, replace(allowed, slow_pipelines=True))
            tries = fallbacks(space, failed)
            fallback, benchmarks = _find_fallback(workspace, draws, tries, fault, test_data)
        elif _recipes_fail(workspace, space, benchmarks):
            space = build_space(problem, plan.target, Allowed(recipes=False))
        return Setup(benchmarks, space, test_data.pop_all(), fault, fallback)


def _default_or_fault(measurer: Measurer, drawn: Fixtures, test_data: ExitStack) -> Benchmark | str:
    if verdict := measurer.reference.witness.wrong_defaults.get(drawn.dispatch):
        return verdict
    try:
        return test_data.enter_context(measurer.benchmark(drawn))
    except DefaultError as fault:
        return str(fault)


def _find_fallback(
    workspace: Workspace,
    draws: Sequence[Fixtures],
    candidates: Iterable[Candidate],
    fault: str,
    test_data: ExitStack,
) -> tuple[Candidate, list[Benchmark]]:
    (first, *others), tried = (drawn.dispatch.problem for drawn in draws), 0
    for candidate in candidates:
        spec = render_spec([SpecEntry(first, candidate.config, others=others)])
        if benchmarks := _sound_benchmarks(workspace, draws, spec, test_data):
            return candidate, benchmarks
        tried += 1
    raise DispatchError(f"{fault}, and {tried} configs from all its pipelines fail too")


def _sound_benchmarks(
    workspace: Workspace, draws: Sequence[Fixtures], fallback: str, test_data: ExitStack
) -> list[Benchmark] | None:
    """A fallback stays in the spec without winning any finals, so it gets their checks here."""
    measurer, models, benchmarks = workspace.measurer, workspace.plan.inventory.models, []
    with ExitStack() as own, suppress(DefaultError):
        for drawn in draws:
            if failure_in_model(measurer.builder.kernels, models, drawn.dispatch, fallback):
                return None
            benchmarks.append(benchmark := own.enter_context(measurer.benchmark(drawn, fallback)))
            times_us = [size.default_us for size in benchmark.sizes]
            if benchmark.check_repeatable(benchmark.timed_on, benchmark.default, times_us):
                return None
        test_data.enter_context(own.pop_all())
        return benchmarks
    return None


def _recipes_fail(workspace: Workspace, space: Space, benchmarks: Sequence[Benchmark]) -> bool:
    lead, models = benchmarks[0].dispatch, workspace.plan.inventory.models
    attempt = functools.partial(first_failure, workspace.measurer, models, benchmarks)
    if fault := recipe_fault(lead.problem, space, attempt):
        workspace.progress.stage(
            f"Recipes do not work on {lead.name} with IREE {iree_version()} ({fault}). "
            "Going on with plain configs."
        )
    return bool(fault)


@contextmanager
def _naming(dispatch: Dispatch, dispatches: Sequence[Dispatch]) -> Iterator[None]:
    try:
        yield
    except (UntunableError, DispatchError) as error:
        error.args = (_named(dispatch, dispatches, str(error)),)
        raise


def _named(dispatch: Dispatch, dispatches: Sequence[Dispatch], fault: str) -> str:
    """A fault bears on the whole task, so it says which dispatch it is about."""
    return fault if len(dispatches) == 1 else f"its entry reaches {dispatch.name}, where {fault}"
