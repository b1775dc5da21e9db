"""A run's stage after its searches: which groups are worth a split, and what came of each."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from candidates.errors import UntunableError
from candidates.split_k.parts import can_split, may_pay
from candidates.split_k.rewrite import has_splits
from tuner.budget import Budget
from tuner.dispatch import Dispatch
from tuner.entry import SplitEntry
from tuner.errors import DispatchError
from tuner.group_tuning import GroupTuner
from tuner.profile import Weights, share_of
from tuner.progress import Progress
from tuner.proof import Faults
from tuner.prospect import Prospect
from tuner.results import DispatchResult, GroupResult, SplitResult, Verdict
from tuner.roofline import roofline_us
from tuner.split_k.changes import FrontEnd
from tuner.split_k.proposals import Proposal, Proposer, sources_of
from tuner.split_k.race import race
from tuner.split_k.search import TunedPieces, tune_pieces

_LEAST_SHARE = 0.01  # of an input's time
_PIECES_SHARE = 0.6  # of the time that a group would get
_SUM_US = 4.0  # the least that a second kernel adds, with the gap before it
# What a group costs beside its pieces' trials.
_FINDING_IN_FRONT_ENDS, _PROVING_IN_FRONT_ENDS, _RACE_S = 2, 3, 4.0

_Results = Mapping[Dispatch, DispatchResult]
_Proposed = Sequence[tuple[GroupResult, Sequence[Proposal]]]


@dataclass(frozen=True)
class SplitOutcome:
    """A split that won, with the results that it gives its group, or else why there is none."""

    group: Sequence[Dispatch]
    entry: SplitEntry | None = None
    results: _Results = field(default_factory=dict)
    reason: str = ""

    def over(self, unsplit: _Results, dropped: Faults) -> _Results:
        """The group's results. A split that is dropped leaves the unsplit kernel, and a note."""
        fault = self.entry and dropped.get(self.entry)
        if self.entry and not fault:
            return self.results
        note = f"not split, because {fault.reason if fault else self.reason}"
        reasons = {d: "; ".join(filter(None, (unsplit[d].reason, note))) for d in self.group}
        return {d: replace(unsplit[d], reason=each) for d, each in reasons.items()}


class Splitter:
    def __init__(self, tuner: GroupTuner, budget: Budget, progress: Progress) -> None:
        self._tuner, self._budget, self._progress = tuner, budget, progress
        self._plan, self._options, self._lab = tuner.plan, tuner.options, tuner.lab
        self.front_end = FrontEnd(tuner.plan, tuner.options, tuner.lab.builder.compiler)
        self._chosen: list[Prospect] = []

    def choose(self, prospects: Sequence[Prospect], weights: Weights) -> float:
        """Notes those to consider, and returns the seconds that the searches should leave them."""
        shares = {each: share_of(each.default_us, weights) for each in prospects}
        chosen = [each for each in prospects if self._is_candidate(each, shares[each])]
        self._chosen = sorted(chosen, key=shares.__getitem__, reverse=True)
        if not (chosen and self._budget.is_limited) or self._plan.toolchain.why_no_splits:
            return 0
        share = _PIECES_SHARE * sum(shares[each] for each in chosen) / sum(shares.values())
        seconds = share * self._budget.remaining_s
        return seconds if seconds > self._least_s(self._chosen[0].group) else 0

    def tune(self) -> Iterator[SplitOutcome]:
        """After the searches of the prospects."""
        if has_splits(self._lab.start_spec or ""):
            self._progress.stage("The start spec's splits are not kept, unless they win again.")
        proposed: list[tuple[GroupResult, list[Proposal]]] = []
        for unsplit in filter(self._leaves_room, filter(None, (e.result for e in self._chosen))):
            try:
                proposed.append((unsplit, self._propose(list(unsplit.results), len(proposed))))
            except UntunableError as reason:
                yield SplitOutcome(list(unsplit.results), reason=str(reason))
        if proposed:
            yield from self._decide(proposed, self._search(proposed))

    def _is_candidate(self, prospect: Prospect, share: float) -> bool:
        options, problem = self._options, prospect.problem
        if options.no_split_k or options.exact or any(each.is_dynamic for each in prospect.group):
            return False
        if options.split_k:
            return can_split(problem)
        return share >= _LEAST_SHARE and may_pay(problem, self._plan.target)

    def _leaves_room(self, unsplit: GroupResult) -> bool:
        """Whether the best single kernel is far enough from the roofline to pay for a second."""
        dispatch, result = next(iter(unsplit.results.items()))
        least_us = roofline_us(dispatch.cases[0], self._plan.target) + _SUM_US
        return result.tuned_us is not None and (self._options.split_k or result.tuned_us > least_us)

    def _propose(self, group: Sequence[Dispatch], begun: int) -> list[Proposal]:
        plan, budget = self._plan, self._budget
        if obstacle := plan.toolchain.why_no_splits:
            raise UntunableError(obstacle)
        if budget.interrupted or budget.remaining_s < self._least_s(group) + begun * _RACE_S:
            raise UntunableError(budget.why_spent)
        self._progress.stage(f"trying split-K on {group[0].name}")
        return Proposer(plan, self.front_end, self._lab.compile_pool).propose(group)

    def _search(self, proposed: _Proposed) -> TunedPieces:
        front_end_s = max(self._front_end_s(list(each.results)) for each, _ in proposed)
        races = math.ceil(len(proposed) / self._lab.reference_workers)
        self._budget.reserve(_PROVING_IN_FRONT_ENDS * front_end_s + races * _RACE_S)
        pieces = [piece for _, some in proposed for each in some for piece in each.pieces]
        rivals = max(len(some) for _, some in proposed)
        return tune_pieces(self._tuner, pieces, rivals, self._budget, self._progress)

    def _decide(self, proposed: _Proposed, tuned: TunedPieces) -> Iterator[SplitOutcome]:
        self._progress.stage("racing the splits against the best unsplit kernels")
        races = [functools.partial(self._race, *each, tuned) for each in proposed]
        for running in list(map(self._lab.start_chore, races)):
            outcome = running.result()
            if outcome.entry:
                self._tuner.save_split(outcome.entry)
            for each in outcome.results.values():
                self._progress.finished(each)
            yield outcome

    def _race(
        self, unsplit: GroupResult, proposals: Sequence[Proposal], tuned: TunedPieces
    ) -> SplitOutcome:
        group = list(unsplit.results)
        if self._budget.interrupted:
            return SplitOutcome(group, reason=self._budget.why_spent)
        entries = {each: tuned.entries_of(each.pieces) for each in proposals}
        try:
            entry = race(self._lab, self._plan.checks, unsplit, entries)
        except (UntunableError, DispatchError) as reason:
            return SplitOutcome(group, reason=str(reason))
        results = {d: _result(each, entry, d, tuned) for d, each in unsplit.results.items()}
        return SplitOutcome(group, entry, results)

    def _least_s(self, group: Sequence[Dispatch]) -> float:
        """Its fixed costs, and as much again as its race for a few trials."""
        front_ends = _FINDING_IN_FRONT_ENDS + _PROVING_IN_FRONT_ENDS
        return front_ends * self._front_end_s(group) + 2 * _RACE_S

    def _front_end_s(self, group: Sequence[Dispatch]) -> float:
        sources = sources_of(group)
        return max(e.front_end_s for e in self._plan.inventory.models if e.source in sources)


def _result(
    unsplit: DispatchResult, entry: SplitEntry, dispatch: Dispatch, tuned: TunedPieces
) -> DispatchResult:
    assert unsplit.tuned_us
    standing, launched = entry.standings[dispatch], entry.launched[dispatch]
    product, total = map(tuned.result_of, (launched.product, launched.total))
    return replace(
        unsplit.timed(standing.default_us, standing.tuned_us),
        verdict=Verdict.TUNED,
        reason=unsplit.reason if unsplit.verdict is Verdict.TUNED else "",
        winner=product.winner,
        error=standing.error,
        split=SplitResult(entry.parts, unsplit.tuned_us, (product, total)),
    )
