"""What the page keeps of each search, and what came of the search for each dispatch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from candidates.space import Knobs
from tuner.failures import Cause
from tuner.report.dashboard.knobs import Effect, effects
from tuner.results.trial import Trial
from tuner.store import Store, StoredDispatch

_EXAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class FailureCount:
    cause: Cause
    count: int
    example: str


@dataclass(frozen=True)
class Pick:
    """A trial that the page names."""

    trial: int | None
    knobs: Knobs


@dataclass(frozen=True)
class SearchSummary:
    id: int  # of the dispatch that its trials are stored under
    name: str
    iree_version: str
    started_at: str
    times_us: list[float | None]  # in the order in which the trials ran; None for a failure
    fastest: Pick | None
    # By the id of each dispatch that it serves. The finals choose them, often over the fastest.
    winners: dict[int, Pick]
    effects: list[Effect]
    failures: list[FailureCount]


class Searches:
    """All those in a store. Each method takes a dispatch's id."""

    def __init__(self, store: Store) -> None:
        starts = store.search_starts()
        rewrites = store.rewrites()
        self._rewrites = {whole.id: rewrite.label for whole, rewrite in rewrites.items()}
        pieces = (piece for rewrite in rewrites.values() for piece in rewrite.pieces)
        won = {piece.dispatch.id: piece.trial for piece in pieces if piece.trial}
        won |= {win.dispatch.id: win.trial for win in store.wins()}
        # Dispatches that share a matcher share a search, to which only their wins point.
        self._won_in = {
            key: store.find_trial(trial.id)[0].id for key, trial in won.items() if trial.id
        }
        winners: dict[int, dict[int, Pick]] = defaultdict(dict)
        for key, search in self._won_in.items():
            winners[search][key] = Pick(won[key].id, won[key].knobs)
        self._searches = {
            dispatch.id: _summarize(
                dispatch, starts[dispatch.id], store.trials(dispatch.id), winners[dispatch.id]
            )
            for dispatch in store.dispatches()
            if dispatch.id in starts
        }

    def serving(self, dispatch_id: int) -> SearchSummary | None:
        return self._searches.get(self._won_in.get(dispatch_id, dispatch_id))

    def stored_under(self, dispatch_id: int) -> SearchSummary | None:
        return self._searches.get(dispatch_id)

    def winning_rewrite(self, dispatch_id: int) -> str | None:
        return self._rewrites.get(dispatch_id)

    def was_fruitless(self, dispatch_id: int, by: str) -> bool:
        """Whether its search had begun by that time, and has left no win."""
        search = self.stored_under(dispatch_id)
        has_win = dispatch_id in self._won_in or dispatch_id in self._rewrites
        return search is not None and search.started_at <= by and not has_win


def by_cause(failures: Iterable[FailureCount]) -> list[FailureCount]:
    """The commonest first."""
    counts: Counter[Cause] = Counter()
    examples: dict[Cause, str] = {}
    for failure in failures:
        counts[failure.cause] += failure.count
        examples.setdefault(failure.cause, failure.example)
    return [FailureCount(cause, count, examples[cause]) for cause, count in counts.most_common()]


def _summarize(
    dispatch: StoredDispatch, started_at: str, trials: Sequence[Trial], winners: dict[int, Pick]
) -> SearchSummary:
    timed = (trial for trial in trials if trial.time_us)
    fastest = min(timed, key=lambda trial: trial.time_us or 0, default=None)
    return SearchSummary(
        dispatch.id,
        dispatch.name,
        dispatch.conditions.iree_version,
        started_at,
        [trial.time_us and float(f"{trial.time_us:.4g}") for trial in trials],  # for a small page
        Pick(fastest.id, fastest.knobs) if fastest else None,
        winners,
        effects(trials),
        by_cause(
            FailureCount(trial.status, 1, trial.detail[:_EXAMPLE_CHARACTERS])
            for trial in trials
            if isinstance(trial.status, Cause)
        ),
    )
