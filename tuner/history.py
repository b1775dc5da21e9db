"""The trials of one dispatch, from this run and earlier ones."""

from collections.abc import Iterator

from candidates.space import Space
from tuner.store import Store
from tuner.trial import Outcome, Trial


class History:
    def __init__(self, store: Store, dispatch_id: int, space: Space) -> None:
        self._store, self._dispatch_id = store, dispatch_id
        self.reused = dict(_still_in_space(store.trials(dispatch_id), space))  # by rank
        self.trials: list[Trial] = []
        self.best_us = float("inf")
        self._by_digest: dict[str, Trial] = {}
        for trial in self.reused.values():
            self._index(trial)

    def add(self, trial: Trial) -> None:
        self._index(self._store.save(self._dispatch_id, trial))

    def with_digest(self, digest: str) -> Trial | None:
        return self._by_digest.get(digest)

    def fastest(self, count: int) -> list[Trial]:
        measured = (trial for trial in self._by_digest.values() if trial.status is Outcome.MEASURED)
        return sorted(measured, key=lambda trial: trial.time_us or 0)[:count]

    def _index(self, trial: Trial) -> None:
        self.trials.append(trial)
        self.best_us = min(self.best_us, trial.time_us or self.best_us)
        if trial.digest is not None:
            self._by_digest.setdefault(trial.digest, trial)


def _still_in_space(trials: list[Trial], space: Space) -> Iterator[tuple[int, Trial]]:
    """A later release may offer other points, or give the same knobs another meaning."""
    for trial in trials:
        rank = space.rank_of(trial.knobs)
        if rank is not None and space.candidate(rank).config == trial.config:
            yield rank, trial
