"""End-to-end validation: finds any entry that harms a model's outputs or its time."""

from collections.abc import Sequence

from tuner.program.dispatch import Model
from tuner.results.run import ModelResult
from tuner.validation.builds import Kept, first_culprit
from tuner.validation.model_inputs import NotRunError
from tuner.validation.model_run import Finding, ModelRun
from tuner.validation.proof import Fault, Faults

_LOADS_ONCE_WRONG = 4  # a race condition in a kernel shows only at times


def check_model(run: ModelRun, kept: Kept) -> tuple[Sequence[ModelResult], Faults]:
    """The model must compile with these entries."""
    try:
        finding = run.examine(kept, timed=True)
        own = tuple(choice for choice in kept if choice.reaches(run.model.source))
        return finding.results, _blame(run, own, finding) if finding.harm else {}
    except NotRunError as reason:
        return without_result([run.model], f"not run: {reason}"), {}


def without_result(models: Sequence[Model], note: str) -> list[ModelResult]:
    return [ModelResult(call, note=note) for model in models for call in model.invocations]


def _blame(run: ModelRun, suspects: Kept, first: Finding) -> Faults:
    def recurrence(kept: Kept) -> Finding | None:
        try:
            again = run.examine(kept, first.is_timed)
        except NotRunError:  # which must not make the harm that was seen count for nothing
            return None
        return again if again.harm and (first.is_only_slow or not again.is_only_slow) else None

    if not first.is_only_slow:
        run.loads = _LOADS_ONCE_WRONG
    if control := recurrence(()) if suspects else first:
        if first.is_only_slow:
            return {}
        raise NotRunError(f"even without the spec, when it is loaded again, {control.harm}")
    culprit = first_culprit(suspects, lambda kept: bool(recurrence(kept)))
    if again := recurrence(suspects[: suspects.index(culprit) + 1]):
        return {culprit: Fault(f"with its entry, {again.harm}", not again.is_only_slow)}
    if first.is_only_slow:
        return {}  # it was noise
    unknown = f"in one run with the spec, {first.harm}, and any entry may be the cause"
    return dict.fromkeys(suspects, Fault(unknown))
