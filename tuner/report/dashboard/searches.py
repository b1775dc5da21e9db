"""What the page keeps of each search, and what came of the search for each dispatch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from candidates.space import Knobs
from tuner.report.dashboard.failures import Tally, tally
from tuner.report.dashboard.knobs import Effect, effects
from tuner.results.trial import Trial
from tuner.store import Store, StoredDispatch


@dataclass(frozen=True)
class Pick:
    """A trial that the page names."""

    trial: int | None
    knobs: Knobs

    @staticmethod
    def of(trial: Trial) -> "Pick":
        return Pick(trial.id, trial.knobs)


@dataclass(frozen=True)
class Search:
    id: int  # of the dispatch that its trials are stored under
    name: str
    iree_version: str
    started_at: str
    times_us: list[float | None]  # in the order in which the trials ran; None for a failure
    fastest: Pick | None
    # By the id of each dispatch that it serves. The finals choose them, often over the fastest.
    winners: dict[int, Pick]
    effects: list[Effect]
    failures: list[Tally]


class Searches:
    """All those in a store. Each method takes a dispatch's id."""

    def __init__(self, store: Store) -> None:
        starts = store.search_starts()
        rewrites = store.rewrites()
        self._rewrites = {each.id: rewrite.label for each, rewrite in rewrites.items()}
        pieces = (piece for each in rewrites.values() for piece in each.pieces)
        won = {each.dispatch.id: each.trial for each in pieces if each.trial}
        won |= {each.dispatch.id: each.trial for each in store.wins()}
        # Dispatches that share a matcher share a search, to which only their wins point.
        self._won_in = {
            key: store.find_trial(trial.id)[0].id for key, trial in won.items() if trial.id
        }
        winners: dict[int, dict[int, Pick]] = defaultdict(dict)
        for key, search in self._won_in.items():
            winners[search][key] = Pick.of(won[key])
        self._searches = {
            each.id: _summarize(each, starts[each.id], store.trials(each.id), winners[each.id])
            for each in store.dispatches()
            if each.id in starts
        }

    def serving(self, dispatch_id: int) -> Search | None:
        return self._searches.get(self._won_in.get(dispatch_id, dispatch_id))

    def stored_under(self, dispatch_id: int) -> Search | None:
        return self._searches.get(dispatch_id)

    def winning_rewrite(self, dispatch_id: int) -> str | None:
        return self._rewrites.get(dispatch_id)

    def was_fruitless(self, dispatch_id: int, by: str) -> bool:
        """Whether its search had begun by that time, and has left no win."""
        search = self.stored_under(dispatch_id)
        has_win = dispatch_id in self._won_in or dispatch_id in self._rewrites
        return search is not None and search.started_at <= by and not has_win


def _summarize(
    dispatch: StoredDispatch, started_at: str, trials: Sequence[Trial], winners: dict[int, Pick]
) -> Search:
    fastest = min((e for e in trials if e.time_us), key=lambda e: e.time_us or 0, default=None)
    return Search(
        dispatch.id,
        dispatch.name,
        dispatch.conditions.iree_version,
        started_at,
        [each.time_us and float(f"{each.time_us:.4g}") for each in trials],  # to keep pages small
        Pick.of(fastest) if fastest else None,
        winners,
        effects(trials),
        tally(trials),
    )
