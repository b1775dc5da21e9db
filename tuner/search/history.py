"""The trials of one dispatch, from this run and earlier ones."""

import math
from collections.abc import Iterator
from dataclasses import replace

from candidates.space import Space
from tuner.failures import TRANSIENT_CAUSES, Failure
from tuner.results.trial import Outcome, Trial
from tuner.store import Store


class History:
    def __init__(
        self, store: Store, dispatch_id: int, space: Space, retry_failed: bool = False
    ) -> None:
        self._store, self._dispatch_id = store, dispatch_id
        kept = valid_trials(store, dispatch_id, retry_failed)
        self.reused = dict(_still_in_space(kept, space))  # by rank
        self.best_us = math.inf
        self._by_config: dict[str, Trial] = {}
        self._first_configs: dict[str, str] = {}  # by the digest of the binary that they give
        for trial in self.reused.values():
            self._index(trial)

    def __len__(self) -> int:
        return len(self._by_config)

    @property
    def trials(self) -> list[Trial]:
        return list(self._by_config.values())

    def add(self, trial: Trial) -> None:
        self._index(self._store.save(self._dispatch_id, trial))

    def disqualify(self, trial: Trial, failure: Failure) -> None:
        """Records that a trial which once passed has now failed."""
        self.add(replace(trial, status=failure.cause, time_us=None, detail=failure.detail))

    def with_digest(self, digest: str) -> Trial | None:
        return self._by_config.get(self._first_configs.get(digest, ""))

    def fastest(self, count: int) -> list[Trial]:
        measured = (trial for trial in self.trials if trial.status is Outcome.MEASURED)
        return sorted(measured, key=lambda trial: trial.time_us or 0)[:count]

    def _index(self, trial: Trial) -> None:
        self._by_config[trial.config] = trial
        self.best_us = min(self.best_us, trial.time_us or math.inf)
        if trial.digest is not None:
            self._first_configs.setdefault(trial.digest, trial.config)


def valid_trials(store: Store, dispatch_id: int, retry_failed: bool) -> list[Trial]:
    """Those whose results still hold. The others may be tried again."""
    return [
        trial
        for trial in store.trials(dispatch_id)
        if not (trial.is_doubted or (retry_failed and trial.status in TRANSIENT_CAUSES))
    ]


def _still_in_space(trials: list[Trial], space: Space) -> Iterator[tuple[int, Trial]]:
    """A later release may offer other points, or give the same knobs another meaning."""
    names = {knob.name for knob in space.knobs}  # a space without recipes has fewer
    for trial in trials:
        rank = space.rank_of({name: trial.knobs[name] for name in names & trial.knobs.keys()})
        if rank is not None and space.candidate(rank).config == trial.config:
            yield rank, trial
