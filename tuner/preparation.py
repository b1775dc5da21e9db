"""Gets a group of dispatches ready for a search: their test data, defaults and space."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from candidates.allowed import Allowed
from candidates.errors import UntunableError
from candidates.recipes.geometry import share_geometry
from candidates.space import Candidate, Space
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes, is_recipe
from candidates.spec import SpecEntry, render_spec
from tuner.campaign import Prepared, Repair
from tuner.compiler import iree_version
from tuner.dispatch import Dispatch
from tuner.errors import DefaultError, DispatchError
from tuner.in_model import failure_in_model
from tuner.lab import Checks, Lab
from tuner.plan import Plan
from tuner.progress import Progress
from tuner.recipe_check import first_failure, recipe_fault
from tuner.subject import Subject

# Neighbours in a ranking tend to fail alike, so the attempts are spread out.
_STAND_IN_RANKS = (0, 1, 3, 7, 15, 31, 63, 127)


@dataclass(frozen=True)
class Preparer:
    """Any thread may call it."""

    plan: Plan
    lab: Lab
    checks: Checks
    progress: Progress
    broken: Mapping[Dispatch, str]  # why a default does not compile within its model

    def prepare(self, group: Sequence[Dispatch]) -> Prepared:
        """Raises `UntunableError` or `DispatchError`."""
        is_alike = share_geometry([each.problem for each in group])
        allowed = self.plan.allowed if is_alike else Allowed(recipes=False)
        space = build_space(group[0].problem, self.plan.target, allowed)
        with ExitStack() as test_data:
            try:
                if fault := next(filter(None, map(self.broken.get, group)), None):
                    raise DefaultError(f"IREE's default does not compile ({fault})")
                repair, subjects = None, self._subjects(group, None, test_data)
            except DefaultError as fault:
                repair, subjects = self._repaired(group, space, fault, test_data)
            space = self._without_broken_recipes(space, subjects, repair)
            return Prepared(subjects, space, repair, test_data.pop_all())

    def _subjects(
        self, group: Sequence[Dispatch], stand_in: str | None, test_data: ExitStack
    ) -> list[Subject]:
        subjects = []
        with ExitStack() as own:
            for dispatch in group:
                try:
                    subjects.append(
                        own.enter_context(self.lab.prepare(dispatch, self.checks, stand_in))
                    )
                except (UntunableError, DispatchError) as error:
                    if len(group) == 1:
                        raise
                    raise type(error)(
                        f"its entry reaches {dispatch.name}, where {error}"
                    ) from error
            test_data.enter_context(own.pop_all())
        return subjects

    def _repaired(
        self, group: Sequence[Dispatch], space: Space, fault: DefaultError, test_data: ExitStack
    ) -> tuple[Repair, list[Subject]]:
        """A candidate that agrees with the reference also shows that the reference is right."""
        if self.checks.exact and group[0] not in self.broken:
            raise fault  # there are no right bits to be exactly as
        builder, models = self.lab.builder, self.plan.inventory.models
        for candidate in _stand_ins(space):
            spec = render_spec([SpecEntry(group[0].problem, candidate.config)])
            if not any(failure_in_model(builder, models, each, spec) for each in group):
                try:
                    return Repair(candidate, str(fault)), self._subjects(group, spec, test_data)
                except DefaultError:
                    continue
        raise fault

    def _without_broken_recipes(
        self, space: Space, subjects: Sequence[Subject], repair: Repair | None
    ) -> Space:
        problem = subjects[0].dispatch.problem
        fault = recipe_fault(problem, space, functools.partial(first_failure, self.lab, subjects))
        if fault is None or repair:  # a stand-in has its rank in this space
            return space
        self.progress.stage(
            f"Recipes do not work on {subjects[0].dispatch.name} with IREE {iree_version()} "
            f"({fault}). Going on with plain configs."
        )
        return build_space(problem, self.plan.target, Allowed(recipes=False))


def _stand_ins(space: Space) -> Iterator[Candidate]:
    """Plain configs come first, because they are most like the default."""
    plain = (rank for rank in range(len(space)) if not is_recipe(space.knobs_at(rank)))
    for position, rank in zip(range(_STAND_IN_RANKS[-1] + 1), plain, strict=False):
        if position in _STAND_IN_RANKS:
            yield space.candidate(rank)
    yield from map(space.candidate, best_recipes(space, 1))
