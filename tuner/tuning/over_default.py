"""Times a win over a start spec against IREE's own default, which the store's times are over."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.spec.writer import render_spec
from tuner.compiler.kernels import Kernel
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Cause, Failure
from tuner.measure.builder import Builder
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.program.dispatch import Dispatch
from tuner.results.trial import Outcome, Score, Trial
from tuner.tuning.finals import Contender, Finals, NoWin

Scores = Mapping[Dispatch, Score]


@dataclass(frozen=True)
class NotStored:
    reason: str

    @property
    def note(self) -> str:
        return f"the store does not keep it, because {self.reason}"


def over_default(
    measurer: Measurer, checks: Checks, won: Scores, spec: str, harnesses: Mapping[Dispatch, str]
) -> Scores | NotStored:
    """`spec` must give each harness its winning kernel, without the start spec."""
    builder = measurer.builder
    if builder.start_spec is None:
        return won
    kernels = {}
    for dispatch, score in won.items():
        kernel = builder.build(harnesses[dispatch], spec)
        if isinstance(kernel, Failure) or kernel.digest != score.digest:
            return NotStored("its kernels depend on the start spec")
        kernels[dispatch] = kernel
    if all(_is_left_alone(builder, dispatch) for dispatch in won):
        return won
    trial = Trial({}, spec, Outcome.MEASURED, next(iter(won.values())).timings.tuned_us)
    try:
        return _race(measurer, replace(checks, exact=False), trial, kernels)
    except DefaultError:  # as for any fallback for a broken default, no gain is reported
        return {d: Score.without_gain(won[d].timings.current_us, won[d].digest) for d in won}
    except (UntunableError, DispatchError) as error:
        return NotStored(str(error))


def _is_left_alone(builder: Builder, dispatch: Dispatch) -> bool:
    harness, baseline = builder.default_of(dispatch).result()
    return isinstance(harness, str) and builder.build(harness, None) == baseline


def _race(
    measurer: Measurer, checks: Checks, trial: Trial, kernels: Mapping[Dispatch, Kernel]
) -> Scores | NotStored:
    with ExitStack() as stack:
        drawn = [stack.enter_context(measurer.draw(d, checks, awkward=False)) for d in kernels]
        try:
            benchmarks = [
                stack.enter_context(measurer.benchmark(d, render_spec([]))) for d in drawn
            ]
        except DefaultError as broken:
            witness = measurer.reference.witness
            doubts = (witness.failure(own.dispatch, own.workloads) for own in drawn)
            if broken.failure.cause is Cause.WRONG_RESULT and any(doubts):
                return NotStored("neither IREE's default nor its CPU backend passes the check")
            raise
        contender = Contender(trial, trial.config, {b: kernels[b.dispatch] for b in benchmarks})
        outcome = Finals(measurer, benchmarks, checks.seed).choose([contender])
    if isinstance(outcome, NoWin):
        return NotStored("it does not beat IREE's own default")
    return outcome.scores
