"""The search for one group of dispatches: those that one matcher reaches."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from candidates.space import Candidate, Space
from tuner.measure.benchmark import Benchmark
from tuner.measure.policy import Policy
from tuner.results.trial import Outcome, Trial
from tuner.search import Search
from tuner.search.history import History
from tuner.tuning.finals import FINALISTS, NOISE

FIRST_TRIALS = 4  # what a search gets once it is begun, so that beginning it was worth while


@dataclass(frozen=True)
class Repair:
    """A config that takes the place of a default that is wrong, or that does not compile."""

    fallback: Candidate
    fault: str


@dataclass(frozen=True)
class Prepared:
    """The search runs on the first benchmark, and the finals on all."""

    benchmarks: Sequence[Benchmark]
    space: Space
    repair: Repair | None
    test_data: ExitStack


class Campaign:
    def __init__(self, prepared: Prepared, history: History, search: Search, limit: int | None):
        self.prepared, self.history, self._search = prepared, history, search
        self.lead = lead = prepared.benchmarks[0]
        self.limit = min(limit or len(prepared.space), len(prepared.space))
        self.in_flight = 0
        # Of this run alone: stored times may come from a quieter day.
        self.best_by_size_us = [each.default_us for each in lead.sizes]
        self._slowing: dict[str, float] = {}  # how much a config slows some size
        self._start = self._end = time.monotonic()
        for rank, trial in history.reused.items():
            search.remember(rank, trial.time_us)
        if prepared.repair and prepared.repair.fallback.rank not in history.reused:
            each = prepared.repair.fallback
            status, digest = Outcome.MEASURED, lead.default.digest
            history.add(Trial(each.knobs, each.config, status, lead.default_us, digest=digest))
            search.remember(each.rank, lead.default_us)

    @property
    def asked(self) -> int:
        return len(self.history) + self.in_flight

    @property
    def seconds(self) -> float:
        return self._end - self._start

    @property
    def remaining_share(self) -> float:
        """Of the default's time."""
        return min(self.history.best_us / self.lead.default_us, 1)

    @property
    def has_room(self) -> bool:
        """For another trial, just now."""
        return self.asked < self.limit and self._search.has_room

    @property
    def further_share(self) -> float:
        """Of the default's time, that more trials may be expected to save."""
        return self.remaining_share * self._search.further_gain

    @property
    def fallback(self) -> Trial | None:
        config = self.prepared.repair and self.prepared.repair.fallback.config
        return next((each for each in self.history.trials if each.config == config), None)

    def ask(self) -> Candidate:
        self.in_flight += 1
        return self.prepared.space.candidate(self._search.ask())

    def close(self) -> None:
        """The trials in flight are its last."""
        self.limit = self.asked

    def note_times(self, config: str, times_us: Sequence[float]) -> None:
        self.best_by_size_us = list(map(min, self.best_by_size_us, times_us))
        if len(times_us) > 1:
            pairs = zip(times_us, self.lead.sizes, strict=True)
            self._slowing[config] = max(time_us / size.default_us for time_us, size in pairs)

    def tell(self, candidate: Candidate, trial: Trial) -> None:
        self.in_flight -= 1
        self._end = time.monotonic()
        estimate_us = float(self.prepared.space.estimate_us[candidate.rank])
        self.history.add(replace(trial, estimate_us=estimate_us))
        self._search.tell(candidate.rank, trial.time_us and self._judged_us(trial))

    def finalists(self) -> list[Trial]:
        fastest = sorted(self.history.fastest(len(self.history)), key=self._judged_us)[:FINALISTS]
        policy = Policy.of(self.lead.timed_on.device)
        fewest, margin = policy.least_finalists, policy.finalist_margin
        cutoff = margin * min(map(self._judged_us, fastest), default=math.inf)
        return [t for i, t in enumerate(fastest) if i < fewest or self._judged_us(t) <= cutoff]

    def _judged_us(self, trial: Trial) -> float:
        """A config that slows one of the sizes cannot win, however quick it is at the others."""
        slowdown = self._slowing.get(trial.config, 1)
        return (trial.time_us or math.inf) * (2 * slowdown if slowdown > NOISE else 1)
