"""The search for one group of dispatches: those that one matcher reaches."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from candidates.space import Candidate, Knobs, Space
from tuner.finals import FINALISTS, NOISE
from tuner.history import History
from tuner.search import Search
from tuner.subject import Subject
from tuner.trial import Outcome, Trial

FIRST_TRIALS = 4  # what a search gets once it is begun, so that beginning it was worth while
_SEED_INTERVAL = 3  # trials
_TRUSTED_TRIALS = 6  # before a search's best is worth passing on
_FEWEST_FINALISTS = 4
_CONTENDING = 1.1  # times the best


@dataclass(frozen=True)
class Repair:
    """A config that takes the place of a default that is wrong, or that does not compile."""

    stand_in: Candidate
    fault: str


@dataclass(frozen=True)
class Prepared:
    """The search runs on the first subject, and the finals on all."""

    subjects: Sequence[Subject]
    space: Space
    repair: Repair | None
    test_data: ExitStack


class Campaign:
    def __init__(self, prepared: Prepared, history: History, search: Search, limit: int | None):
        self.prepared, self.history, self._search = prepared, history, search
        self.lead = lead = prepared.subjects[0]
        self.limit = min(limit or len(prepared.space), len(prepared.space))
        self.in_flight = 0
        # Of this run alone: stored times may come from a quieter day.
        self.best_by_size_us = [each.default_us for each in lead.sizes]
        self._slowing: dict[str, float] = {}  # how much a config slows some size
        self._offered: set[tuple[object, ...]] = set()
        self._start = self._end = time.monotonic()
        for rank, trial in history.reused.items():
            search.remember(rank, trial.time_us)
        if prepared.repair and prepared.repair.stand_in.rank not in history.reused:
            each = prepared.repair.stand_in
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
    def best_knobs(self) -> Knobs | None:
        fastest = self.history.fastest(1) if len(self.history) >= _TRUSTED_TRIALS else []
        return fastest[0].knobs if fastest else None

    def ask(self, seeds: Iterable[Knobs]) -> Candidate:
        """Every few trials, it tries the first new one of what won on similar dispatches."""
        if self.asked % _SEED_INTERVAL == 1:
            for knobs in seeds:
                is_new = tuple(knobs.items()) not in self._offered
                self._offered.add(tuple(knobs.items()))
                if is_new and self._search.suggest(knobs):
                    break
        self.in_flight += 1
        return self._search.ask()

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
        self.history.add(trial)
        self._search.tell(candidate, trial.time_us and self._judged_us(trial))

    def finalists(self) -> list[Trial]:
        fastest = sorted(self.history.fastest(len(self.history)), key=self._judged_us)[:FINALISTS]
        cutoff = _CONTENDING * min(map(self._judged_us, fastest), default=math.inf)
        return [
            t
            for i, t in enumerate(fastest)
            if i < _FEWEST_FINALISTS or self._judged_us(t) <= cutoff
        ]

    def _judged_us(self, trial: Trial) -> float:
        """A config that slows one of the sizes cannot win, however quick it is at the others."""
        slowdown = self._slowing.get(trial.config, 1)
        return (trial.time_us or math.inf) * (2 * slowdown if slowdown > NOISE else 1)
