"""Gets a group of dispatches ready for a search: their test data, defaults and space."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.recipes.geometry import share_geometry
from candidates.space import Candidate, Space
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.in_model import failure_in_model
from tuner.compiler.iree_compile import iree_version
from tuner.errors import DefaultError, DispatchError
from tuner.measure.benchmark import Benchmark, Drawn
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.program.dispatch import Dispatch
from tuner.results.progress import Progress
from tuner.tuning.campaign import Prepared, Repair
from tuner.tuning.fallbacks import fallbacks
from tuner.tuning.recipe_check import first_failure, recipe_fault
from tuner.workspace.plan import Plan


@dataclass(frozen=True)
class Preparer:
    """Any thread may call it."""

    plan: Plan
    measurer: Measurer
    checks: Checks
    progress: Progress
    broken: Mapping[Dispatch, str]  # why a default does not compile within its model

    def prepare(self, group: Sequence[Dispatch], failed: Collection[str] = ()) -> Prepared:
        """Raises `UntunableError` or `DispatchError`. No config that has `failed` stands in."""
        problem, target = group[0].problem, self.plan.target
        is_alike = share_geometry([each.problem for each in group])
        allowed = self.plan.allowed if is_alike else Allowed(recipes=False)
        space, repair = build_space(problem, target, allowed), None
        with ExitStack() as test_data:
            drawn, defaults = [], []
            for dispatch in group:
                with _naming(dispatch, group):
                    drawn.append(test_data.enter_context(self.measurer.draw(dispatch, self.checks)))
                    defaults.append(self._default(drawn[-1], group, test_data))
            benchmarks = [each for each in defaults if isinstance(each, Benchmark)]
            if fault := next((each for each in defaults if isinstance(each, str)), None):
                space = build_space(problem, target, replace(allowed, slow_pipelines=True))
                repair, benchmarks = self._repaired(
                    drawn, fallbacks(space, failed), fault, test_data
                )
            space = self._without_broken_recipes(space, benchmarks, repair)
            return Prepared(benchmarks, space, repair, test_data.pop_all())

    def _default(
        self, drawn: Drawn, group: Sequence[Dispatch], test_data: ExitStack
    ) -> Benchmark | str:
        """Or why it needs a fallback. That replaces all a group's defaults, so each is checked."""
        dispatch = drawn.dispatch
        if verdict := self.measurer.reference.witness.condemned.get(dispatch):
            return _named(dispatch, group, verdict)
        try:
            benchmark = test_data.enter_context(self.measurer.benchmark(drawn))
        except DefaultError as fault:
            return _named(dispatch, group, str(fault))
        if failure := self.broken.get(dispatch):
            return f"{self.measurer.builder.baseline} does not compile ({failure})"
        return benchmark

    def _repaired(
        self,
        drawn: Sequence[Drawn],
        candidates: Iterable[Candidate],
        fault: str,
        test_data: ExitStack,
    ) -> tuple[Repair, list[Benchmark]]:
        group = [each.dispatch for each in drawn]
        if self.checks.exact and not any(each in self.broken for each in group):
            raise DispatchError(f"{fault}, so there are no right bits for --exact to match")
        (first, *others), tried = (each.problem for each in group), 0
        for candidate in candidates:
            spec, tried = (
                render_spec([SpecEntry(first, candidate.config, others=others)]),
                tried + 1,
            )
            if benchmarks := self._sound_benchmarks(drawn, spec, test_data):
                return Repair(candidate, fault), benchmarks
        raise DispatchError(f"{fault}, and {tried} configs from all its pipelines fail too")

    def _sound_benchmarks(
        self, drawn: Sequence[Drawn], fallback: str, test_data: ExitStack
    ) -> list[Benchmark] | None:
        """A fallback stays in the spec without winning any finals, so it gets their checks here."""
        measurer, benchmarks = self.measurer, []
        with ExitStack() as own, suppress(DefaultError):
            for each in drawn:
                if failure_in_model(
                    measurer.builder.kernels, self.plan.inventory.models, each.dispatch, fallback
                ):
                    return None
                benchmarks.append(
                    benchmark := own.enter_context(measurer.benchmark(each, fallback))
                )
                times_us = [size.default_us for size in benchmark.sizes]
                if benchmark.check_repeatable(benchmark.timed_on, benchmark.default, times_us):
                    return None
            test_data.enter_context(own.pop_all())
            return benchmarks
        return None

    def _without_broken_recipes(
        self, space: Space, benchmarks: Sequence[Benchmark], repair: Repair | None
    ) -> Space:
        problem = benchmarks[0].dispatch.problem
        attempt = functools.partial(
            first_failure, self.measurer, self.plan.inventory.models, benchmarks
        )
        fault = recipe_fault(problem, space, attempt)
        if fault is None or repair:  # a fallback has its rank in this space
            return space
        self.progress.stage(
            f"Recipes do not work on {benchmarks[0].dispatch.name} with IREE {iree_version()} "
            f"({fault}). Going on with plain configs."
        )
        return build_space(problem, self.plan.target, Allowed(recipes=False))


@contextmanager
def _naming(dispatch: Dispatch, group: Sequence[Dispatch]) -> Iterator[None]:
    try:
        yield
    except (UntunableError, DispatchError) as error:
        error.args = (_named(dispatch, group, str(error)),)
        raise


def _named(dispatch: Dispatch, group: Sequence[Dispatch], fault: str) -> str:
    """A fault bears on the whole group, so it says which of them it is about."""
    return fault if len(group) == 1 else f"its entry reaches {dispatch.name}, where {fault}"
