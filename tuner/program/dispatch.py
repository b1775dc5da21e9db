"""Dispatches: the kernels that IREE cuts a program into."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from candidates.problem import Description, Problem, with_all_slices
from tuner.program.invocation import Calls, Invocation, Weight
from tuner.program.signature import Argument
from tuner.program.sizing import Number
from tuner.program.source import Source

# Until they are measured, dispatches are ranked as if moving a byte cost this many operations.
_FLOPS_PER_BYTE = 100

_Found = TypeVar("_Found", bound="Found")


@dataclass(frozen=True)
class Site:
    """Where a dispatch occurs: a source, and the executable's name in it."""

    source: Source
    executable: str


@dataclass(frozen=True, eq=False)
class Case:
    """A dispatch at one set of sizes."""

    scalars: tuple[Number, ...]
    arguments: tuple[Argument, ...]
    index_limits: Mapping[int, int]  # for each argument whose elements index memory
    flops: int
    traffic_bytes: int
    calls: Calls = field(default_factory=dict)

    @property
    def work(self) -> int:
        return max(self.flops, _FLOPS_PER_BYTE * self.traffic_bytes)

    @property
    def label(self) -> str:
        return ",".join(map(str, self.scalars))


@dataclass(frozen=True, eq=False, kw_only=True)
class Found:
    """What is known of any dispatch. With no cases, it cannot be run by itself."""

    name: str
    kind: str
    calls: int  # in one call of each entry point
    description: Description = field(default_factory=dict)
    ir: str = ""  # a program that holds this dispatch alone, with names that never vary
    cases: tuple[Case, ...] = ()
    awkward_cases: tuple[Case, ...] = ()  # where kernels are verified, and not timed
    other_cases: tuple[Case, ...] = ()  # smaller and larger ones, where finalists are timed too
    sites: tuple[Site, ...] = ()

    @property
    def is_dynamic(self) -> bool:
        return any(case.scalars for case in self.cases)

    @property
    def cost(self) -> float:
        return self.calls * self.typical(lambda case: case.work)

    @property
    def flops(self) -> int:
        return round(self.typical(lambda case: case.flops))

    @property
    def is_in_model(self) -> bool:
        return any(site.source.is_model for site in self.sites)

    def executables_in(self, source: Source) -> list[str]:
        return [site.executable for site in self.sites if site.source == source]

    def typical(self, figure: Callable[[Case], float]) -> float:
        return across_sizes(list(map(figure, self.cases)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Dispatch(Found):
    """A dispatch that can be tuned."""

    problem: Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Skipped(Found):
    reason: str
    # Ops in it that a spec entry meant for another dispatch would configure too.
    problems: tuple[Problem, ...] = ()

    @staticmethod
    def of(dispatch: Dispatch, reason: str) -> "Skipped":
        common = {name: getattr(dispatch, name) for name in Found.__annotations__}
        return Skipped(**common, reason=reason, problems=(dispatch.problem,))


@dataclass(frozen=True, eq=False)
class Model:
    """A source, beyond its dispatches."""

    source: Source
    invocations: Sequence[Invocation]
    weights: Sequence[Weight]
    front_end_s: float  # how long IREE takes to find the dispatches
    # Each executable as IREE compiles it within the model. Finding them takes a compile.
    executables: Callable[[], Mapping[str, str]]
    uses_default_sizes: bool = False


@dataclass(frozen=True)
class Inventory:
    dispatches: tuple[Dispatch, ...]
    skipped: tuple[Skipped, ...]
    models: tuple[Model, ...] = ()
    # Those that no chosen entry point calls. An entry that reaches one is still verified on it.
    uncalled: tuple[Dispatch, ...] = ()

    @staticmethod
    def of(found: Sequence[Dispatch | Skipped], models: Sequence[Model] = ()) -> "Inventory":
        """Sorts out what was found, and skips whatever shares a matcher with a skipped dispatch."""
        skipped = [kernel for kernel in found if isinstance(kernel, Skipped)]
        unchecked = {problem: kernel.name for kernel in skipped for problem in kernel.problems}
        tunable = []
        for dispatch in (kernel for kernel in found if isinstance(kernel, Dispatch)):
            if other := unchecked.get(dispatch.problem):
                reason = f"its entry would also reach {other}, which is skipped"
                skipped.append(Skipped.of(dispatch, reason))
            else:
                tunable.append(dispatch)
        groups = by_matcher(tunable, tunable)
        tunable = [_pooled_with(dispatch, groups[dispatch.problem]) for dispatch in tunable]
        return Inventory(
            tuple(dispatch for dispatch in tunable if dispatch.calls),
            # One with no site is a line of a shape file, and a remark on a line has no calls.
            tuple(kernel for kernel in skipped if kernel.calls or not kernel.sites),
            tuple(models),
            tuple(dispatch for dispatch in tunable if not dispatch.calls),
        )

    @property
    def tunable(self) -> tuple[Dispatch, ...]:
        return *self.dispatches, *self.uncalled

    @property
    def everything(self) -> tuple[Found, ...]:
        """All that the inputs call."""
        return *self.dispatches, *self.skipped

    def top(self, count: int | None) -> Sequence[Dispatch]:
        return self.dispatches if count is None else by_cost(self.dispatches)[:count]

    def skipped_beside(self, top: int | None) -> Sequence[Skipped]:
        """A model's lesser dispatches are beside the point of --top, but a file's lines are not."""
        return [
            kernel
            for kernel in self.skipped
            if top is None or all(site.source.shape for site in kernel.sites)
        ]


def _pooled_with(dispatch: Dispatch, group: Sequence[Dispatch]) -> Dispatch:
    """An entry that is written for any one of a group then gives each its final kernel."""
    problem = with_all_slices([member.problem for member in (dispatch, *group)])
    is_same = problem.slices == dispatch.problem.slices
    return dispatch if is_same else replace(dispatch, problem=problem)


def sources_of(dispatches: Sequence[Found]) -> list[Source]:
    return list(dict.fromkeys(site.source for found in dispatches for site in found.sites))


def by_matcher(
    chosen: Sequence[Dispatch], among: Sequence[Dispatch]
) -> dict[Problem, list[Dispatch]]:
    """For each chosen dispatch, all that its entry would reach. Both orders are kept."""
    groups: dict[Problem, list[Dispatch]] = {dispatch.problem: [] for dispatch in chosen}
    for dispatch in among:
        if dispatch.problem in groups:
            groups[dispatch.problem].append(dispatch)
    return groups


def by_cost(dispatches: Sequence[_Found]) -> list[_Found]:
    return sorted(dispatches, key=lambda dispatch: -dispatch.cost)


def across_sizes(figures: Sequence[float]) -> float:
    """One figure for several sizes: the geometric mean, in which each size counts alike."""
    if len(figures) == 1:
        return figures[0]
    return statistics.geometric_mean(figures) if figures and all(figures) else 0.0
