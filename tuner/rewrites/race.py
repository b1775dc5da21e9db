"""Races a group's rewrites, each as a whole, against its best single kernel."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

from candidates.errors import UntunableError
from candidates.spec import SpecEntry, render_spec
from tuner.dispatch import Dispatch
from tuner.entry import Entry, Launched, RewriteEntry
from tuner.failures import Failure
from tuner.finals import Contender, Finals, NoWin
from tuner.lab import Checks, Lab
from tuner.results import GroupResult
from tuner.rewrites.proposals import Proposal
from tuner.rewrites.sequence import first_right
from tuner.subject import Subject
from tuner.trial import Outcome, Trial


@dataclass(frozen=True)
class _Entrant:
    """A proposal with its tuned pieces, which has passed the check once."""

    proposal: Proposal
    entries: tuple[Entry, ...]
    launched: Mapping[Dispatch, Launched]
    contender: Contender


def race(
    lab: Lab, checks: Checks, whole: GroupResult, tuned: Mapping[Proposal, tuple[Entry, ...]]
) -> RewriteEntry:
    """Raises `UntunableError` if no rewrite wins, or `DispatchError`."""
    entry, fresh = whole.entry, replace(checks, seed=checks.seed + 1)
    with ExitStack() as test_data:
        drawn = [test_data.enter_context(lab.draw(each, fresh)) for each in whole.results]

        def subjects(default: SpecEntry | None) -> list[Subject]:
            spec = render_spec([default]) if default else None
            return [test_data.enter_context(lab.subject(each, spec)) for each in drawn]

        rivals = subjects(entry.for_spec() if entry else None)
        entrants = _entrants(lab, rivals, tuned)
        won = _win(lab, checks, rivals, entrants)
        winner = next(each for each in entrants if each.contender.trial is won.trial)
        if entry:  # the report's times are against the default, and from one race
            defaults = subjects(entry.stand_in_for_spec())
            kernels = dict(zip(defaults, winner.contender.kernels.values(), strict=True))
            again = replace(winner, contender=replace(winner.contender, kernels=kernels))
            won = _win(lab, checks, defaults, [again])
    return RewriteEntry(winner.proposal.rewrites, winner.entries, winner.launched, won.standings)


def _entrants(
    lab: Lab, subjects: Sequence[Subject], tuned: Mapping[Proposal, tuple[Entry, ...]]
) -> list[_Entrant]:
    each_of = map if lab.measures_on_host else lab.compile_pool.map  # compiling disturbs the host
    found = list(each_of(functools.partial(_entrant, lab, subjects), tuned, tuned.values()))
    if entrants := [each for each in found if isinstance(each, _Entrant)]:
        return entrants
    raise UntunableError(f"its pieces fail together ({found[0]})")


def _entrant(
    lab: Lab, subjects: Sequence[Subject], proposal: Proposal, entries: tuple[Entry, ...]
) -> _Entrant | Failure:
    spec = render_spec([each.for_spec() for each in entries], start=lab.start_spec)
    launched, kernels, times_us = {}, {}, []
    for subject in subjects:
        if isinstance(found := first_right(lab, subject, proposal.pieces, spec), Failure):
            return found
        launched[subject.dispatch], kernels[subject] = found.launched, found.kernel
        times_us.append(found.time_us)
    trial = Trial(asdict(proposal.method), spec, Outcome.MEASURED, times_us[0])
    return _Entrant(proposal, entries, launched, Contender(trial, spec, kernels))


def _win(
    lab: Lab, checks: Checks, subjects: Sequence[Subject], entrants: Sequence[_Entrant]
) -> Entry:
    finals = Finals(lab, subjects, checks.seed, lambda *_: None)  # the proof compiles the model
    outcome = finals.choose([each.contender for each in entrants])
    if not isinstance(outcome, NoWin):
        return outcome
    if len(finals.disqualified) == len(entrants):
        raise UntunableError(f"its pieces fail together ({finals.disqualified[0][1]})")
    times = (f"{e.contender.trial.time_us:.1f} us with {e.proposal.method.label}" for e in entrants)
    raise UntunableError(f"no rewrite was clearly faster ({', '.join(times)})")
