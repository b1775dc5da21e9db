"""What the page keeps of each search, and what came of the search for each dispatch."""

from collections.abc import Sequence
from dataclasses import dataclass

from candidates.space import Knobs
from tuner.dashboard.failures import Tally, tally
from tuner.dashboard.knobs import Effect, effects
from tuner.store import Store, StoredDispatch
from tuner.trial import Trial


@dataclass(frozen=True)
class Fastest:
    trial: int | None
    time_us: float
    knobs: Knobs


@dataclass(frozen=True)
class Search:
    id: int  # of the dispatch that its trials are stored under
    name: str
    iree_version: str
    started_at: str
    times_us: list[float | None]  # in the order in which the trials ran; None for a failure
    fastest: Fastest | None
    effects: list[Effect]
    failures: list[Tally]


class Searches:
    """All those in a store. Each method takes a dispatch's id."""

    def __init__(self, store: Store) -> None:
        starts = store.search_starts()
        self._searches = {
            each.id: _summarize(each, starts[each.id], store.trials(each.id))
            for each in store.dispatches()
            if each.id in starts
        }
        # Dispatches that share a matcher share a search, to which only their wins point.
        self._won_in = {
            win.dispatch.id: store.find_trial(win.trial.id)[0].id
            for win in store.wins()
            if win.trial.id is not None
        }
        self._rewrites = {each.id: rewrite.label for each, rewrite in store.rewrites().items()}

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


def _summarize(dispatch: StoredDispatch, started_at: str, trials: Sequence[Trial]) -> Search:
    timed = (Fastest(each.id, each.time_us, each.knobs) for each in trials if each.time_us)
    return Search(
        dispatch.id,
        dispatch.name,
        dispatch.conditions.iree_version,
        started_at,
        [each.time_us and float(f"{each.time_us:.4g}") for each in trials],  # to keep pages small
        min(timed, key=lambda each: each.time_us, default=None),
        effects(trials),
        tally(trials),
    )
