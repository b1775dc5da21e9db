"""Races a task's rewrites, each as a whole, against its best single kernel."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.spec.writer import SpecEntry, render_spec
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.results.entry import RewriteEntry, spec_of
from tuner.results.run import TaskResult
from tuner.results.trial import Outcome, Trial
from tuner.rewrites.pieces import TunedPieces
from tuner.rewrites.proposals import Proposal
from tuner.rewrites.sequence import first_right
from tuner.tuning.finals import Contender, Finals, NoWin
from tuner.workspace.workspace import Workspace


@dataclass(frozen=True)
class _Rival:
    """A proposal with its tuned pieces, which has passed the check once."""

    entry: RewriteEntry  # with no scores until it wins
    contender: Contender


def race(
    workspace: Workspace, whole: TaskResult, proposals: Sequence[Proposal], pieces: TunedPieces
) -> RewriteEntry:
    """Raises `UntunableError` if no rewrite wins, or `DispatchError`."""
    measurer, checks = workspace.measurer, workspace.plan.checks
    single, fresh = whole.entry, replace(checks, seed=checks.seed + 1)
    with ExitStack() as stack:
        drawn = [stack.enter_context(measurer.draw(dispatch, fresh)) for dispatch in whole.results]

        def benchmarks(baseline: SpecEntry | None) -> list[Benchmark]:
            spec = render_spec([baseline]) if baseline else None
            return [stack.enter_context(measurer.benchmark(data, spec)) for data in drawn]

        best = benchmarks(single.for_spec() if single else None)
        mapping = measurer.builder.pool.map if measurer.runner.policy.overlaps else map
        found = list(mapping(functools.partial(_rival, measurer, best, pieces), proposals))
        if not (rivals := [rival for rival in found if isinstance(rival, _Rival)]):
            raise UntunableError(f"its pieces fail together ({found[0]})")
        winner = _winner(measurer, checks.seed, best, rivals)
        if single:  # the report's times are against the default, and from one race
            defaults = benchmarks(single.fallback_for_spec())
            kernels = dict(zip(defaults, winner.contender.kernels.values(), strict=True))
            again = _Rival(winner.entry, replace(winner.contender, kernels=kernels))
            winner = _winner(measurer, checks.seed, defaults, [again])
    return winner.entry


def _rival(
    measurer: Measurer, benchmarks: Sequence[Benchmark], pieces: TunedPieces, proposal: Proposal
) -> _Rival | Failure:
    entries = pieces.entries_of(proposal)
    spec = spec_of(entries, measurer.builder.start_spec)
    launched, kernels, times_us = {}, {}, []
    for benchmark in benchmarks:
        if isinstance(found := first_right(measurer, benchmark, proposal.pieces, spec), Failure):
            return found
        launched[benchmark.dispatch], kernels[benchmark] = found.launched, found.kernel
        times_us.append(found.time_us)
    entry = RewriteEntry(proposal.rewrites, entries, launched, {})
    trial = Trial(proposal.method.knobs, spec, Outcome.MEASURED, times_us[0])
    return _Rival(entry, Contender(trial, spec, kernels))


def _winner(
    measurer: Measurer, seed: int, benchmarks: Sequence[Benchmark], rivals: Sequence[_Rival]
) -> _Rival:
    finals = Finals(measurer, benchmarks, seed)  # the proof compiles the model
    won = finals.choose([rival.contender for rival in rivals])
    if not isinstance(won, NoWin):
        winner = next(rival for rival in rivals if rival.contender.trial is won.trial)
        return _Rival(replace(winner.entry, scores=won.scores), winner.contender)
    if len(finals.disqualified) == len(rivals):
        raise UntunableError(f"its pieces fail together ({finals.disqualified[0][1]})")
    times = ", ".join(
        f"{rival.contender.trial.time_us:.1f} us with {rival.entry.method.label}"
        for rival in rivals
    )
    raise UntunableError(f"no rewrite was clearly faster ({times})")
