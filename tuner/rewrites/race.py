"""Races a group's rewrites, each as a whole, against its best single kernel."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.spec.writer import SpecEntry, render_spec
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.program.dispatch import Dispatch
from tuner.results.entry import Entry, Launched, RewriteEntry
from tuner.results.run import TaskResult
from tuner.results.trial import Outcome, Trial
from tuner.rewrites.proposals import Proposal
from tuner.rewrites.sequence import first_right
from tuner.tuning.finals import Contender, Finals, NoWin


@dataclass(frozen=True)
class _Entrant:
    """A proposal with its tuned pieces, which has passed the check once."""

    proposal: Proposal
    entries: tuple[Entry, ...]
    launched: Mapping[Dispatch, Launched]
    contender: Contender


def race(
    measurer: Measurer,
    checks: Checks,
    whole: TaskResult,
    tuned: Mapping[Proposal, tuple[Entry, ...]],
) -> RewriteEntry:
    """Raises `UntunableError` if no rewrite wins, or `DispatchError`."""
    entry, fresh = whole.entry, replace(checks, seed=checks.seed + 1)
    with ExitStack() as test_data:
        drawn = [test_data.enter_context(measurer.draw(each, fresh)) for each in whole.results]

        def benchmarks(default: SpecEntry | None) -> list[Benchmark]:
            spec = render_spec([default]) if default else None
            return [test_data.enter_context(measurer.benchmark(each, spec)) for each in drawn]

        rivals = benchmarks(entry.for_spec() if entry else None)
        entrants = _entrants(measurer, rivals, tuned)
        won = _win(measurer, checks, rivals, entrants)
        winner = next(each for each in entrants if each.contender.trial is won.trial)
        if entry:  # the report's times are against the default, and from one race
            defaults = benchmarks(entry.fallback_for_spec())
            kernels = dict(zip(defaults, winner.contender.kernels.values(), strict=True))
            again = replace(winner, contender=replace(winner.contender, kernels=kernels))
            won = _win(measurer, checks, defaults, [again])
    return RewriteEntry(winner.proposal.rewrites, winner.entries, winner.launched, won.scores)


def _entrants(
    measurer: Measurer, benchmarks: Sequence[Benchmark], tuned: Mapping[Proposal, tuple[Entry, ...]]
) -> list[_Entrant]:
    each_of = (
        measurer.builder.pool.map if measurer.runner.policy.overlaps else map
    )  # compiling disturbs the host
    found = list(each_of(functools.partial(_entrant, measurer, benchmarks), tuned, tuned.values()))
    if entrants := [each for each in found if isinstance(each, _Entrant)]:
        return entrants
    raise UntunableError(f"its pieces fail together ({found[0]})")


def _entrant(
    measurer: Measurer,
    benchmarks: Sequence[Benchmark],
    proposal: Proposal,
    entries: tuple[Entry, ...],
) -> _Entrant | Failure:
    spec = render_spec([each.for_spec() for each in entries], start=measurer.builder.start_spec)
    launched, kernels, times_us = {}, {}, []
    for benchmark in benchmarks:
        if isinstance(found := first_right(measurer, benchmark, proposal.pieces, spec), Failure):
            return found
        launched[benchmark.dispatch], kernels[benchmark] = found.launched, found.kernel
        times_us.append(found.time_us)
    trial = Trial(proposal.method.knobs, spec, Outcome.MEASURED, times_us[0])
    return _Entrant(proposal, entries, launched, Contender(trial, spec, kernels))


def _win(
    measurer: Measurer,
    checks: Checks,
    benchmarks: Sequence[Benchmark],
    entrants: Sequence[_Entrant],
) -> Entry:
    finals = Finals(
        measurer, benchmarks, checks.seed, lambda *_: None
    )  # the proof compiles the model
    outcome = finals.choose([each.contender for each in entrants])
    if not isinstance(outcome, NoWin):
        return outcome
    if len(finals.disqualified) == len(entrants):
        raise UntunableError(f"its pieces fail together ({finals.disqualified[0][1]})")
    times = (f"{e.contender.trial.time_us:.1f} us with {e.proposal.method.label}" for e in entrants)
    raise UntunableError(f"no rewrite was clearly faster ({', '.join(times)})")
