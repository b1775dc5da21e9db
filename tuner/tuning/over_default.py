"""Times a win over a start spec against IREE's own default, which the store's times are over."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.spec.writer import render_spec
from tuner.compiler.kernels import Kernel
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Cause
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.program.dispatch import Dispatch
from tuner.results.timings import Timings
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
    if measurer.builder.start_spec is None:
        return won
    kernels = {each: measurer.builder.build(harnesses[each], spec) for each in won}
    own = {d: k for d, k in kernels.items() if isinstance(k, Kernel) and k.digest == won[d].digest}
    if len(own) < len(won):
        return NotStored("its kernels depend on the start spec")
    if all(_is_left_alone(measurer, each) for each in won):
        return won
    try:
        return _race(measurer, replace(checks, exact=False), won, spec, own)
    except DefaultError:  # as for any config that stands in for a broken default, no gain is told
        return {
            d: Score(Timings(*[each.timings.current_us] * 2), each.digest)
            for d, each in won.items()
        }
    except (UntunableError, DispatchError) as error:
        return NotStored(str(error))


def _is_left_alone(measurer: Measurer, dispatch: Dispatch) -> bool:
    harness, baseline = measurer.builder.default_of(dispatch).result()
    return isinstance(harness, str) and measurer.builder.build(harness, None) == baseline


def _race(
    measurer: Measurer, checks: Checks, won: Scores, spec: str, kernels: Mapping[Dispatch, Kernel]
) -> Scores | NotStored:
    with ExitStack() as test_data:
        drawn = [
            test_data.enter_context(measurer.draw(each, checks, awkward=False)) for each in won
        ]
        try:
            benchmarks = [
                test_data.enter_context(measurer.benchmark(e, render_spec([]))) for e in drawn
            ]
        except DefaultError as broken:
            doubts = (
                measurer.reference.witness.failure(e.dispatch, one)
                for e in drawn
                for one in e.workloads
            )
            if broken.failure.cause is Cause.WRONG_RESULT and any(doubts):
                return NotStored("neither IREE's default nor its CPU backend passes the check")
            raise
        trial = Trial({}, spec, Outcome.MEASURED, won[benchmarks[0].dispatch].timings.tuned_us)
        contender = Contender(trial, spec, {each: kernels[each.dispatch] for each in benchmarks})
        outcome = Finals(measurer, benchmarks, checks.seed, lambda *_: None).choose([contender])
    if isinstance(outcome, NoWin):
        return NotStored("it does not beat IREE's own default")
    return outcome.scores
