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
    time_us = next(iter(won.values())).timings.current_us
    try:
        return _race(measurer, replace(checks, exact=False), spec, time_us, kernels)
    except DefaultError:  # as for any fallback for a broken default, no gain is reported
        return {
            dispatch: Score.without_gain(score.timings.current_us, score.digest)
            for dispatch, score in won.items()
        }
    except (UntunableError, DispatchError) as error:
        return NotStored(str(error))


def _is_left_alone(builder: Builder, dispatch: Dispatch) -> bool:
    harness, baseline = builder.default_of(dispatch).result()
    return isinstance(harness, str) and builder.build(harness, None) == baseline


def _race(
    measurer: Measurer,
    checks: Checks,
    spec: str,
    time_us: float,
    kernels: Mapping[Dispatch, Kernel],
) -> Scores | NotStored:
    trial = Trial({}, spec, Outcome.MEASURED, time_us)
    with ExitStack() as stack:
        keep = stack.enter_context
        drawn = [keep(measurer.draw(dispatch, checks, awkward=False)) for dispatch in kernels]
        try:
            benchmarks = [keep(measurer.benchmark(fixtures, render_spec([]))) for fixtures in drawn]
        except DefaultError as broken:
            witness = measurer.reference.witness
            doubts = (witness.failure(fixtures.dispatch, fixtures.workloads) for fixtures in drawn)
            if broken.failure.cause is Cause.WRONG_RESULT and any(doubts):
                return NotStored("neither IREE's default nor its CPU backend passes the check")
            raise
        own = {benchmark: kernels[benchmark.dispatch] for benchmark in benchmarks}
        outcome = Finals(measurer, benchmarks, checks.seed).choose([Contender(trial, spec, own)])
    if isinstance(outcome, NoWin):
        return NotStored("it does not beat IREE's own default")
    return outcome.scores
