"""The latest figures for each set of inputs."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tuner.report.dashboard.history import Lineage, Observation
from tuner.report.dashboard.knobs import Effect, mean_effects
from tuner.report.dashboard.searches import FailureCount, Searches, SearchSummary, by_cause
from tuner.store.runs import Measurement, ModelTime, content_key

_OLDER_THAN_THE_LOG = "Wins from an older store"
_UNLOGGED = "Searches without a logged run"


@dataclass(frozen=True)
class DispatchRow:
    name: str
    search: int | None
    figures: Measurement | None = None  # None for a search that no run logged, as is all below
    vendor_us: float | None = None  # perhaps from another run than the figures
    history: int | None = None  # its place among the environment's histories
    regression: float | None = None
    rewrite: str | None = None


@dataclass(frozen=True)
class WorkloadSummary:
    title: str
    updated_at: str
    iree_versions: list[str]  # that its rows' figures were taken under
    model_times: list[ModelTime]
    rows: list[DispatchRow]
    trials: int
    effects: list[Effect]
    failures: list[FailureCount]


def logged_workloads(lineages: Sequence[Lineage], searches: Searches) -> list[WorkloadSummary]:
    """The latest first."""
    by_inputs: dict[frozenset[str], dict[int, Lineage]] = defaultdict(lambda: defaultdict(list))
    for place, lineage in enumerate(lineages):
        for seen in lineage:
            by_inputs[frozenset(seen.run.inputs)][place].append(seen)
    in_order = sorted(by_inputs.values(), key=lambda own: -_observations(own)[-1].run_number)
    return [_logged_workload(own, searches) for own in in_order]


def unlogged_workload(unlogged: Sequence[SearchSummary]) -> WorkloadSummary:
    """Of the searches of runs that were killed, and of the pieces of rewrites."""
    return _workload(
        _UNLOGGED,
        max(search.started_at for search in unlogged),
        (search.iree_version for search in unlogged),
        [],
        [DispatchRow(search.name, search.id) for search in unlogged],
        unlogged,
    )


def _logged_workload(lineages: Mapping[int, Lineage], searches: Searches) -> WorkloadSummary:
    observations = _observations(lineages)
    timed = [seen for seen in observations if seen.run.model_times]
    surveys = [seen for seen in timed if seen.run.command == "tune"]
    # Under each IREE, what the inputs held when a run last knew.
    latest = {seen.iree_version: seen for seen in observations if seen.run.contents}
    current = {
        place: _current(lineage)
        for place, lineage in lineages.items()
        if not (surveys and _has_vanished(lineage[-1], surveys[-1]))
        and not _is_edited_out(lineage[-1], latest)
    }
    last_run = observations[-1].run
    model_times = (seen.run.model_times for seen in reversed(timed) if not _is_edited(seen, latest))
    return _workload(
        ", ".join(last_run.inputs) or _OLDER_THAN_THE_LOG,
        last_run.finished_at or "",
        (seen.iree_version for seen in current.values()),
        list(next(model_times, ())),
        [_row(place, seen, lineages[place], searches) for place, seen in current.items()],
        filter(None, (searches.serving(seen.dispatch.id) for seen in current.values())),
    )


def _observations(lineages: Mapping[int, Lineage]) -> list[Observation]:
    return sorted(itertools.chain(*lineages.values()), key=lambda seen: seen.run_number)


def _has_vanished(last: Observation, survey: Observation) -> bool:
    """Another IREE may cut a model into other dispatches, and the old ones must not count too."""
    return last.run_number < survey.run_number and last.iree_version != survey.iree_version


def _is_edited_out(last: Observation, latest: Mapping[str, Observation]) -> bool:
    """Whether a later run found inputs of the same names without this dispatch."""
    later, key = latest.get(last.iree_version, last), content_key(last.dispatch.conditions.ir)
    return later.run_number > last.run_number and key not in later.run.contents


def _is_edited(observation: Observation, latest: Mapping[str, Observation]) -> bool:
    """Whether the inputs have changed since that run."""
    contents = observation.run.contents
    return bool(contents) and contents != latest[observation.iree_version].run.contents


def _current(lineage: Lineage) -> Observation:
    """A run that only timed the default does not undo a win on the very same dispatch."""
    last = lineage[-1]
    tried = (seen for seen in reversed(lineage) if seen.dispatch is last.dispatch and seen.speedup)
    return next(tried, last)


def _row(place: int, current: Observation, lineage: Lineage, searches: Searches) -> DispatchRow:
    figures = current.measurement
    vendor_us = next(filter(None, (seen.measurement.vendor_us for seen in reversed(lineage))), None)
    rewrite = searches.winning_rewrite(figures.dispatch_id) if figures.tuned_us else None
    return DispatchRow(
        figures.name, current.search, figures, vendor_us, place, current.regression, rewrite
    )


def _workload(
    title: str,
    updated_at: str,
    iree_versions: Iterable[str],
    model_times: list[ModelTime],
    rows: list[DispatchRow],
    searches: Iterable[SearchSummary],
) -> WorkloadSummary:
    distinct = {search.id: search for search in searches}.values()
    winners = {pick.trial: pick.knobs for search in distinct for pick in search.winners.values()}
    return WorkloadSummary(
        title,
        updated_at,
        sorted(set(iree_versions)),
        model_times,
        rows,
        sum(len(search.times_us) for search in distinct),
        mean_effects((search.effects for search in distinct), list(winners.values())),
        by_cause(failure for search in distinct for failure in search.failures),
    )
