"""Gets a group of dispatches ready for a search: their test data, defaults and space."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
from tuner.subject import Drawn, Subject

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
            drawn = []
            for dispatch in group:
                with _naming(dispatch, group):
                    drawn.append(test_data.enter_context(self.lab.draw(dispatch, self.checks)))
            try:
                if fault := next(filter(None, map(self.broken.get, group)), None):
                    raise DefaultError(f"{self.lab.baseline} does not compile ({fault})")
                repair, subjects = None, self._subjects(drawn, None, test_data)
            except DefaultError as fault:
                repair, subjects = self._repaired(drawn, space, fault, test_data)
            space = self._without_broken_recipes(space, subjects, repair)
            return Prepared(subjects, space, repair, test_data.pop_all())

    def _subjects(
        self, drawn: Sequence[Drawn], stand_in: str | None, test_data: ExitStack
    ) -> list[Subject]:
        subjects, group = [], [each.dispatch for each in drawn]
        with ExitStack() as own:
            for each in drawn:
                with _naming(each.dispatch, group):
                    subjects.append(own.enter_context(self.lab.subject(each, stand_in)))
            test_data.enter_context(own.pop_all())
        return subjects

    def _repaired(
        self, drawn: Sequence[Drawn], space: Space, fault: DefaultError, test_data: ExitStack
    ) -> tuple[Repair, list[Subject]]:
        """A candidate that agrees with the reference also shows that the reference is right."""
        group = [each.dispatch for each in drawn]
        if self.checks.exact and group[0] not in self.broken:
            raise fault  # there are no right bits to be exactly as
        builder, models = self.lab.builder, self.plan.inventory.models
        for candidate in _stand_ins(space):
            spec = render_spec([SpecEntry(group[0].problem, candidate.config)])
            if not any(failure_in_model(builder, models, each, spec) for each in group):
                with suppress(DefaultError):
                    return Repair(candidate, str(fault)), self._subjects(drawn, spec, test_data)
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


@contextmanager
def _naming(dispatch: Dispatch, group: Sequence[Dispatch]) -> Iterator[None]:
    """An error stops the whole group, so it says which of them it is about."""
    try:
        yield
    except (UntunableError, DispatchError) as error:
        if len(group) == 1:
            raise
        raise type(error)(f"its entry reaches {dispatch.name}, where {error}") from error


def _stand_ins(space: Space) -> Iterator[Candidate]:
    """Plain configs come first, because they are most like the default."""
    plain = (rank for rank in range(len(space)) if not is_recipe(space.knobs_at(rank)))
    for position, rank in zip(range(_STAND_IN_RANKS[-1] + 1), plain, strict=False):
        if position in _STAND_IN_RANKS:
            yield space.candidate(rank)
    yield from map(space.candidate, best_recipes(space, 1))
