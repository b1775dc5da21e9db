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
from tuner.stand_ins import stand_ins
from tuner.subject import Drawn, Subject


@dataclass(frozen=True)
class Preparer:
    """Any thread may call it."""

    plan: Plan
    lab: Lab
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
                    drawn.append(test_data.enter_context(self.lab.draw(dispatch, self.checks)))
                    defaults.append(self._default(drawn[-1], group, test_data))
            subjects = [each for each in defaults if isinstance(each, Subject)]
            if fault := next((each for each in defaults if isinstance(each, str)), None):
                space = build_space(problem, target, replace(allowed, slow_pipelines=True))
                repair, subjects = self._repaired(drawn, stand_ins(space, failed), fault, test_data)
            space = self._without_broken_recipes(space, subjects, repair)
            return Prepared(subjects, space, repair, test_data.pop_all())

    def _default(
        self, drawn: Drawn, group: Sequence[Dispatch], test_data: ExitStack
    ) -> Subject | str:
        """Or why it needs a stand-in. That replaces all a group's defaults, so each is checked."""
        dispatch = drawn.dispatch
        if verdict := self.lab.witness.condemned.get(dispatch):
            return _named(dispatch, group, verdict)
        try:
            subject = test_data.enter_context(self.lab.subject(drawn))
        except DefaultError as fault:
            return _named(dispatch, group, str(fault))
        if failure := self.broken.get(dispatch):
            return f"{self.lab.baseline} does not compile ({failure})"
        return subject

    def _repaired(
        self,
        drawn: Sequence[Drawn],
        candidates: Iterable[Candidate],
        fault: str,
        test_data: ExitStack,
    ) -> tuple[Repair, list[Subject]]:
        group = [each.dispatch for each in drawn]
        if self.checks.exact and not any(each in self.broken for each in group):
            raise DispatchError(f"{fault}, so there are no right bits for --exact to match")
        (first, *others), tried = (each.problem for each in group), 0
        for candidate in candidates:
            spec, tried = (
                render_spec([SpecEntry(first, candidate.config, others=others)]),
                tried + 1,
            )
            if subjects := self._sound_subjects(drawn, spec, test_data):
                return Repair(candidate, fault), subjects
        raise DispatchError(f"{fault}, and {tried} configs from all its pipelines fail too")

    def _sound_subjects(
        self, drawn: Sequence[Drawn], stand_in: str, test_data: ExitStack
    ) -> list[Subject] | None:
        """A stand-in stays in the spec without winning any finals, so it gets their checks here."""
        lab, subjects = self.lab, []
        with ExitStack() as own, suppress(DefaultError):
            for each in drawn:
                if failure_in_model(
                    lab.builder, self.plan.inventory.models, each.dispatch, stand_in
                ):
                    return None
                subjects.append(subject := own.enter_context(lab.subject(each, stand_in)))
                times_us = [size.default_us for size in subject.sizes]
                if subject.check_repeatable(subject.timed_on, subject.default, times_us):
                    return None
            test_data.enter_context(own.pop_all())
            return subjects
        return None

    def _without_broken_recipes(
        self, space: Space, subjects: Sequence[Subject], repair: Repair | None
    ) -> Space:
        problem = subjects[0].dispatch.problem
        attempt = functools.partial(first_failure, self.lab, self.plan.inventory.models, subjects)
        fault = recipe_fault(problem, space, attempt)
        if fault is None or repair:  # a stand-in has its rank in this space
            return space
        self.progress.stage(
            f"Recipes do not work on {subjects[0].dispatch.name} with IREE {iree_version()} "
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
