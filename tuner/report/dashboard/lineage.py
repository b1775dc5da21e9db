"""Follows each dispatch through the runs, though its name and its row in the store may change."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tuner.store import StoredDispatch
from tuner.store.runs import LoggedRun, Measurement


@dataclass(frozen=True, eq=False)
class Sighting:
    """One dispatch in one run."""

    run_number: int  # its place in the log
    run: LoggedRun
    dispatch: StoredDispatch
    measurement: Measurement

    @property
    def iree_version(self) -> str:
        return self.dispatch.conditions.iree_version


Lineage = list[Sighting]  # the earliest first, and at most one from each run

# What tells apart dispatches that share a fingerprint, the surest sign first.
_SIGNS: tuple[Callable[[Sighting], object], ...] = (
    lambda sighting: sighting.measurement.name,
    lambda sighting: sighting.dispatch.id,
    lambda _: None,
)


def follow(sightings: Sequence[Sighting]) -> list[Lineage]:
    """Takes those of one setup, in the order of the log."""
    lineages = []
    for alike in _by_fingerprint(sightings):
        family: list[Lineage] = []
        for _, in_one_run in itertools.groupby(alike, lambda each: each.run_number):
            _extend(family, list(in_one_run))
        lineages += family
    return lineages


def _by_fingerprint(sightings: Sequence[Sighting]) -> Iterable[list[Sighting]]:
    """One from an older format has none, and takes that of its namesakes if they agree."""

    def name(sighting: Sighting) -> tuple[str, str]:
        return sighting.measurement.name, sighting.dispatch.conditions.sizes

    of_namesakes = defaultdict(set)
    for each in sightings:
        if each.dispatch.fingerprint:
            of_namesakes[name(each)].add(each.dispatch.fingerprint)
    borrowed = {key: found.pop() for key, found in of_namesakes.items() if len(found) == 1}
    groups = defaultdict(list)
    for each in sightings:
        groups[each.dispatch.fingerprint or borrowed.get(name(each)) or name(each)].append(each)
    return groups.values()


def _extend(family: list[Lineage], unplaced: list[Sighting]) -> None:
    """Gives each of one run's sightings a lineage to itself."""
    free = list(family)
    for sign in _SIGNS:
        for sighting in list(unplaced):
            lineage = next((each for each in free if sign(sighting) in map(sign, each)), None)
            if lineage is not None:
                free.remove(lineage)
                unplaced.remove(sighting)
                lineage.append(sighting)
    family += ([each] for each in unplaced)
