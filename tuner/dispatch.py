"""Dispatches: the kernels that IREE cuts a program into."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from candidates.problem import Description, Problem
from tuner.inputs.source import Source
from tuner.signature import Argument


@dataclass(frozen=True)
class Site:
    """Where a dispatch occurs: a source, and the executable's name in it."""

    source: Source
    executable: str


@dataclass(frozen=True, eq=False)
class Dispatch:
    """A dispatch that can be tuned."""

    name: str
    kind: str
    description: Description
    calls: int
    problem: Problem
    arguments: tuple[Argument, ...]
    ir: str  # a program that holds this dispatch alone, with names that never vary
    sites: tuple[Site, ...]

    @property
    def cost(self) -> int:
        return self.calls * self.problem.flops


@dataclass(frozen=True)
class Skipped:
    name: str
    kind: str
    calls: int
    reason: str
    description: Description = field(default_factory=dict)
    # Ops in it that a spec entry meant for another dispatch would configure too.
    problems: tuple[Problem, ...] = ()

    @staticmethod
    def of(dispatch: Dispatch, reason: str) -> "Skipped":
        name, kind, calls = dispatch.name, dispatch.kind, dispatch.calls
        return Skipped(name, kind, calls, reason, dispatch.description, (dispatch.problem,))


@dataclass(frozen=True)
class Inventory:
    dispatches: tuple[Dispatch, ...]
    skipped: tuple[Skipped, ...]

    @staticmethod
    def of(found: Sequence[Dispatch | Skipped]) -> "Inventory":
        """Sorts out what was found, and skips whatever shares a matcher with a skipped dispatch."""
        skipped = [each for each in found if isinstance(each, Skipped)]
        unchecked = {problem: each.name for each in skipped for problem in each.problems}
        dispatches = []
        for each in found:
            if isinstance(each, Dispatch) and each.problem in unchecked:
                reason = f"its entry would also reach {unchecked[each.problem]}, which is skipped"
                skipped.append(Skipped.of(each, reason))
            elif isinstance(each, Dispatch):
                dispatches.append(each)
        return Inventory(tuple(dispatches), tuple(skipped))

    def top(self, count: int | None) -> Sequence[Dispatch]:
        return self.dispatches if count is None else by_cost(self.dispatches)[:count]


def by_cost(dispatches: Sequence[Dispatch]) -> list[Dispatch]:
    return sorted(dispatches, key=lambda dispatch: -dispatch.cost)
