"""One task's trials: which to ask for next, how they went, and which reach the finals."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from candidates.space import Candidate
from tuner.measure.policy import Policy
from tuner.results.trial import Outcome, Trial
from tuner.search import Search
from tuner.search.history import History
from tuner.stats.gain import NOISE
from tuner.tuning.finals import FINALISTS
from tuner.tuning.preparation import Setup

FIRST_TRIALS = 4  # what a search gets once it is begun, so that beginning it was worth while


class TaskSearch:
    def __init__(self, setup: Setup, history: History, search: Search, limit: int | None) -> None:
        self.setup, self.history, self._search = setup, history, search
        self.lead = lead = setup.benchmarks[0]
        self.limit = min(limit or len(setup.space), len(setup.space))
        self.in_flight = 0
        # Of this run alone: stored times may come from a quieter day.
        self.best_by_size_us = [size.default_us for size in lead.sizes]
        self._slowdowns: dict[str, float] = {}  # of each config, at its worst size
        self._start = self._end = time.monotonic()
        for rank, trial in history.reused.items():
            search.remember(rank, trial.time_us)
        if (fallback := setup.fallback) and fallback.rank not in history.reused:
            trial = Trial(fallback.knobs, fallback.config, Outcome.MEASURED, lead.default_us)
            history.add(replace(trial, digest=lead.default.digest))
            search.remember(fallback.rank, lead.default_us)

    @property
    def asked(self) -> int:
        return len(self.history) + self.in_flight

    @property
    def wants_trials(self) -> bool:
        return self.asked < self.limit

    @property
    def has_room(self) -> bool:
        """For another trial, just now."""
        return self.wants_trials and self._search.has_room

    @property
    def has_first_results(self) -> bool:
        return len(self.history) >= min(FIRST_TRIALS, self.limit)

    @property
    def seconds(self) -> float:
        return self._end - self._start

    @property
    def remaining_share(self) -> float:
        """Of the default's time."""
        return min(self.history.best_us / self.lead.default_us, 1)

    @property
    def further_share(self) -> float:
        """Of the default's time, that more trials may be expected to save."""
        return self.remaining_share * self._search.further_gain

    def trial_of(self, candidate: Candidate) -> Trial | None:
        trials = self.history.trials
        return next((trial for trial in trials if trial.config == candidate.config), None)

    def ask(self) -> Candidate:
        self.in_flight += 1
        return self.setup.space.candidate(self._search.ask())

    def close(self) -> None:
        """The trials in flight are its last."""
        self.limit = self.asked

    def note_times(self, config: str, times_us: Sequence[float]) -> None:
        self.best_by_size_us = list(map(min, self.best_by_size_us, times_us))
        if len(times_us) > 1:
            pairs = zip(times_us, self.lead.sizes, strict=True)
            self._slowdowns[config] = max(time_us / size.default_us for time_us, size in pairs)

    def tell(self, candidate: Candidate, trial: Trial) -> None:
        self.in_flight -= 1
        self._end = time.monotonic()
        estimate_us = float(self.setup.space.estimate_us[candidate.rank])
        self.history.add(replace(trial, estimate_us=estimate_us))
        self._search.tell(candidate.rank, trial.time_us and self._judged_us(trial))

    def finalists(self, policy: Policy) -> list[Trial]:
        fastest = sorted(self.history.fastest(len(self.history)), key=self._judged_us)[:FINALISTS]
        cutoff_us = policy.finalist_margin * min(map(self._judged_us, fastest), default=math.inf)
        close = sum(self._judged_us(trial) <= cutoff_us for trial in fastest)
        return fastest[: max(close, policy.least_finalists)]

    def _judged_us(self, trial: Trial) -> float:
        """A config that slows one of the sizes cannot win, however quick it is at the others."""
        slowdown = self._slowdowns.get(trial.config, 1)
        return (trial.time_us or math.inf) * (2 * slowdown if slowdown > NOISE else 1)
