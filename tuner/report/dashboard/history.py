"""Follows each dispatch through the runs, and finds those in which it regressed.

Its name and its row in the store may change on the way.
"""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tuner.report.dashboard.searches import Searches
from tuner.store import StoredDispatch
from tuner.store.runs import LoggedRun, Measurement


@dataclass(eq=False)
class Observation:
    """One dispatch in one run."""

    run_number: int  # its place in the log
    run: LoggedRun
    dispatch: StoredDispatch
    measurement: Measurement
    search: int | None = None
    speedup: float | None = None  # None if the run only timed the default
    regression: float | None = None  # the share of the earlier speed-up that was lost

    @property
    def iree_version(self) -> str:
        return self.dispatch.conditions.iree_version

    def as_point(self) -> dict[str, object]:
        """What the page gets of it."""
        return {
            "finished_at": self.run.finished_at,
            "command": self.run.command,
            "iree_version": self.iree_version,
            "dispatch": self.dispatch.id,
            "search": self.search,
            "default_us": self.measurement.default_us,
            "tuned_us": self.measurement.tuned_us,
            "vendor_us": self.measurement.vendor_us,
            "speedup": self.speedup,
            "regression": self.regression,
        }


Lineage = list[Observation]  # the earliest first, and at most one from each run

# What tells apart dispatches that share a fingerprint, the surest sign first.
_SIGNS: tuple[Callable[[Observation], object], ...] = (
    lambda observation: observation.measurement.name,
    lambda observation: observation.dispatch.id,
    lambda _: None,
)


def follow(observations: Sequence[Observation]) -> list[Lineage]:
    """Takes those of one environment, in the order of the log."""
    lineages = []
    for alike in _by_fingerprint(observations):
        family: list[Lineage] = []
        for _, in_one_run in itertools.groupby(alike, lambda seen: seen.run_number):
            _extend(family, list(in_one_run))
        lineages += family
    return lineages


def _by_fingerprint(observations: Sequence[Observation]) -> Iterable[list[Observation]]:
    """One from an older format has none, and takes that of its namesakes if they agree."""

    def name(observation: Observation) -> tuple[str, str]:
        return observation.measurement.name, observation.dispatch.conditions.sizes

    of_namesakes = defaultdict(set)
    for seen in observations:
        if seen.dispatch.fingerprint:
            of_namesakes[name(seen)].add(seen.dispatch.fingerprint)
    borrowed = {key: found.pop() for key, found in of_namesakes.items() if len(found) == 1}
    groups = defaultdict(list)
    for seen in observations:
        groups[seen.dispatch.fingerprint or borrowed.get(name(seen)) or name(seen)].append(seen)
    return groups.values()


def _extend(family: list[Lineage], unplaced: list[Observation]) -> None:
    """Gives each of one run's observations a lineage to itself."""
    free = list(family)
    for sign in _SIGNS:
        for observation in list(unplaced):
            lineage = next((known for known in free if sign(observation) in map(sign, known)), None)
            if lineage is not None:
                free.remove(lineage)
                unplaced.remove(observation)
                lineage.append(observation)
    family += ([seen] for seen in unplaced)


def judge(lineage: Lineage, searches: Searches, tolerance: float) -> None:
    """Times drift between runs, so only the ratios that were taken within one are compared."""
    earlier: list[float] = []
    for seen in lineage:
        search, seen.speedup = searches.serving(seen.dispatch.id), _speedup(seen, searches)
        seen.search = search.id if search else None
        if seen.speedup and earlier:
            # The last shows a sudden fall, and the median a slow one. The best would be lucky.
            loss = 1 - seen.speedup / max(earlier[-1], statistics.median(earlier))
            seen.regression = loss if loss > tolerance else None
        if seen.speedup:
            earlier.append(seen.speedup)


def _speedup(observation: Observation, searches: Searches) -> float | None:
    """A dispatch that runs as the default has 1, if the run set out to do better."""
    run, times = observation.run, observation.measurement
    if times.tuned_us:
        return times.default_us / times.tuned_us
    if run.command == "tune":  # it also logs all that it only profiled
        was_tried = searches.was_fruitless(observation.dispatch.id, by=run.finished_at or "")
        return 1.0 if was_tried else None
    return None if run.command == "compare" else 1.0
