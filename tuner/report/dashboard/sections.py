"""Divides a store by environment, as times from different environments must never meet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.report.dashboard.history import Lineage, Observation, follow, judge
from tuner.report.dashboard.searches import Searches, SearchSummary
from tuner.report.dashboard.workloads import WorkloadSummary, logged_workloads, unlogged_workload
from tuner.results.timings import default_tolerance
from tuner.store import Conditions, Store


@dataclass(frozen=True)
class TimingEnvironment:
    target: str
    flags: tuple[str, ...]
    device: str
    timer: str
    is_exact: bool  # `--exact` rules out kernels, so its speed-ups are lower by design

    @staticmethod
    def of(under: Conditions) -> "TimingEnvironment":
        return TimingEnvironment(
            under.target, under.flags, under.device, under.timer, bool(under.exactly_as)
        )


@dataclass(frozen=True)
class PageSection:
    environment: TimingEnvironment
    tolerance: float
    workloads: list[WorkloadSummary]
    histories: list[Lineage]
    searches: dict[int, SearchSummary]


def read_sections(store: Store) -> list[PageSection]:
    """One for each environment that has a run or a trial, the latest first."""
    # In this order, all that is referred to is found, though a run may be writing meanwhile.
    runs, searches = store.runs.all(), Searches(store)
    dispatches = {dispatch.id: dispatch for dispatch in store.dispatches()}

    observations: dict[TimingEnvironment, list[Observation]] = defaultdict(list)
    for number, run in enumerate(runs):
        for measurement in run.measurements:
            dispatch = dispatches[measurement.dispatch_id]
            observation = Observation(number, run, dispatch, measurement)
            observations[TimingEnvironment.of(dispatch.conditions)].append(observation)
    searched: dict[TimingEnvironment, list[SearchSummary]] = defaultdict(list)
    for dispatch in dispatches.values():
        if search := searches.stored_under(dispatch.id):
            searched[TimingEnvironment.of(dispatch.conditions)].append(search)

    sections = [
        _section(environment, observations[environment], searched[environment], searches)
        for environment in dict.fromkeys([*observations, *searched])
    ]
    return sorted(sections, key=lambda section: section.workloads[0].updated_at)[::-1]


def _section(
    environment: TimingEnvironment,
    observations: Sequence[Observation],
    searched: Sequence[SearchSummary],
    searches: Searches,
) -> PageSection:
    lineages, tolerance = follow(observations), default_tolerance(environment.target)
    for lineage in lineages:
        judge(lineage, searches, tolerance)
    workloads = logged_workloads(lineages, searches)
    logged = {seen.search for seen in observations}
    if unlogged := [search for search in searched if search.id not in logged]:
        workloads.append(unlogged_workload(unlogged))
    by_id = {search.id: search for search in searched}
    return PageSection(environment, tolerance, workloads, lineages, by_id)
