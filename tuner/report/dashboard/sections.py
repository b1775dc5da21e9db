"""Divides a store by setup, as times from different setups must never meet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.report.dashboard.history import Point, history
from tuner.report.dashboard.lineage import Sighting, follow
from tuner.report.dashboard.searches import Search, Searches
from tuner.report.dashboard.workloads import Workload, logged_workloads, unlogged_workload
from tuner.results.regression import default_tolerance
from tuner.store import Conditions, Store


@dataclass(frozen=True)
class Setup:
    target: str
    flags: tuple[str, ...]
    device: str
    timer: str
    is_exact: bool  # `--exact` rules out kernels, so its speed-ups are lower by design

    @staticmethod
    def of(under: Conditions) -> "Setup":
        return Setup(under.target, under.flags, under.device, under.timer, bool(under.exactly_as))


@dataclass(frozen=True)
class Section:
    setup: Setup
    tolerance: float
    workloads: list[Workload]
    histories: list[list[Point]]
    searches: dict[int, Search]


def read_sections(store: Store) -> list[Section]:
    """One for each setup that has a run or a trial, the latest first."""
    # In this order, all that is referred to is found, though a run may be writing meanwhile.
    runs, searches = store.runs.all(), Searches(store)
    dispatches = {each.id: each for each in store.dispatches()}

    sightings: dict[Setup, list[Sighting]] = defaultdict(list)
    for number, run in enumerate(runs):
        for measurement in run.measurements:
            dispatch = dispatches[measurement.dispatch_id]
            sighting = Sighting(number, run, dispatch, measurement)
            sightings[Setup.of(dispatch.conditions)].append(sighting)
    searched: dict[Setup, list[Search]] = defaultdict(list)
    for dispatch in dispatches.values():
        if search := searches.stored_under(dispatch.id):
            searched[Setup.of(dispatch.conditions)].append(search)

    sections = [
        _section(setup, sightings[setup], searched[setup], searches)
        for setup in dict.fromkeys([*sightings, *searched])
    ]
    return sorted(sections, key=lambda each: each.workloads[0].updated_at)[::-1]


def _section(
    setup: Setup, sightings: Sequence[Sighting], searched: Sequence[Search], searches: Searches
) -> Section:
    lineages, tolerance = follow(sightings), default_tolerance(setup.target)
    histories = [history(each, searches, tolerance) for each in lineages]
    workloads = logged_workloads(lineages, histories, searches)
    logged = {point.search for points in histories for point in points}
    if unlogged := [each for each in searched if each.id not in logged]:
        workloads.append(unlogged_workload(unlogged))
    return Section(setup, tolerance, workloads, histories, {each.id: each for each in searched})
