"""The store as one run sees it: what earlier runs confirmed, and what this one adds or undoes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tuner.measure.witness import Witness
from tuner.program.dispatch import Dispatch, Found
from tuner.results.entry import Choice, Entry, RewriteEntry, spec_of
from tuner.results.run import SearchStats, TaskResult
from tuner.results.trial import Score, Trial, count_failures
from tuner.store import Piece, Store, StoredRewrite
from tuner.store.restore import why_refused, why_refused_for
from tuner.workspace.plan import Plan
from tuner.workspace.run_log import register


@dataclass(frozen=True)
class Records:
    """Only the thread that opened the store may call it."""

    store: Store
    plan: Plan
    timer: str
    witness: Witness
    are_pieces: bool  # of rewrites, whose wins mean nothing without those

    @property
    def races_default(self) -> bool:
        """Whether this run's finals measure what a stored win does: a gain over IREE's default."""
        return self.plan.start_spec is None and not self.are_pieces

    def id_of(self, dispatch: Found) -> int:
        return register(self.store, self.plan, self.timer, dispatch)

    def recall_win(self, dispatches: Sequence[Dispatch]) -> TaskResult | None:
        """The one config that earlier runs confirmed on all of these, if there is one."""
        found = {dispatch: self.store.win(self.id_of(dispatch)) for dispatch in dispatches}
        wins = {dispatch: win for dispatch, win in found.items() if win}
        if len(wins) < len(dispatches) or len({trial.config for trial, _ in wins.values()}) > 1:
            return None
        lead = dispatches[0]
        winner, _ = wins[lead]
        if (
            why_refused_for(lead.problem, winner.config, self.plan.allowed)
            or not self.races_default
        ):
            return None
        entry = Entry(winner, {dispatch: score for dispatch, (_, score) in wins.items()})
        trials = self.store.trials(self.id_of(lead))
        stats = SearchStats(len(trials), len(trials), count_failures(trials))
        return TaskResult.won(entry).recalled().with_search(stats)

    def save_win(self, trial: Trial, scores: Mapping[Dispatch, Score]) -> None:
        for dispatch, score in scores.items():
            self.store.save_win(self.id_of(dispatch), trial, score)

    def forget_beaten_wins(self, dispatches: Iterable[Dispatch]) -> None:
        """After finals that the default won. A run without recipes disproves no stored one."""
        for key in map(self.id_of, dispatches if self.races_default else ()):
            if (win := self.store.win(key)) and not why_refused(win[0].config, self.plan.allowed):
                self.store.forget_win(key)

    def recall_rewrites(self, dispatches: Sequence[Dispatch]) -> dict[Dispatch, StoredRewrite]:
        found = {dispatch: self.store.rewrite(self.id_of(dispatch)) for dispatch in dispatches}
        return {key: rewrite for key, rewrite in found.items() if rewrite and self.races_default}

    def save_rewrite(self, rewrite: RewriteEntry, over_default: Mapping[Dispatch, Score]) -> None:
        spec = spec_of([rewrite])
        tuned = {
            piece.ir: Piece(self.store.dispatch(self.id_of(piece)), entry.trial, score)
            for entry in rewrite.entries
            for piece, score in entry.scores.items()
        }
        for dispatch, score in over_default.items():
            launched = rewrite.launched[dispatch].pieces
            pieces = {piece.ir: Piece(self.store.dispatch(self.id_of(piece))) for piece in launched}
            stored = StoredRewrite(rewrite.method.label, (*(pieces | tuned).values(),), spec, score)
            self.store.save_rewrite(self.id_of(dispatch), stored)

    def forget_rewrites(self, dispatches: Iterable[Dispatch]) -> None:
        for dispatch in dispatches:
            self.store.forget_rewrite(self.id_of(dispatch))

    def drop(self, choice: Choice, fallback: Entry | None) -> None:
        """Or `export` would bring it back. A fallback takes its place there too."""
        forget = self.store.forget_win if isinstance(choice, Entry) else self.store.forget_rewrite
        for dispatch in choice.scores:
            forget(self.id_of(dispatch))
        if fallback and self.races_default:
            self.save_win(fallback.trial, fallback.scores)

    def has_wrong_default(self, dispatch: Dispatch) -> bool:
        """As this run found or, unless it has checked that default itself, an earlier one."""
        return dispatch in self.witness.wrong_defaults or (
            self.plan.start_spec is None
            and self.store.has_wrong_default(self.plan.conditions(dispatch, self.timer))
        )

    def mark_default(self, dispatch: Dispatch) -> None:
        """As right or wrong, once this run has checked it."""
        if self.plan.start_spec is None:
            self.store.mark_default(self.id_of(dispatch), dispatch in self.witness.wrong_defaults)

    def save_verdicts(self) -> None:
        """All that the witness found, for a run that does not get as far as those dispatches."""
        for dispatch in self.plan.inventory.tunable:
            if dispatch in self.witness.wrong_defaults:
                self.mark_default(dispatch)
            elif (
                dispatch in self.witness.doubted_references
            ):  # its wins passed a reference in doubt
                self.mark_default(dispatch)
                self.store.forget_win(self.id_of(dispatch))
                self.forget_rewrites([dispatch])
