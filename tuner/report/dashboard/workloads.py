"""The latest figures for each set of inputs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tuner.report.dashboard.failures import Tally, combine
from tuner.report.dashboard.history import Point
from tuner.report.dashboard.knobs import Effect, mean_effects
from tuner.report.dashboard.lineage import Lineage, Sighting
from tuner.report.dashboard.searches import Search, Searches
from tuner.store.runs import Measurement, ModelTime, content_key

_OLDER_THAN_THE_LOG = "Wins from an older store"
_UNLOGGED = "Searches without a logged run"


@dataclass(frozen=True)
class Row:
    name: str
    search: int | None
    figures: Measurement | None = None  # None for a search that no run logged, as is all below
    vendor_us: float | None = None  # perhaps from another run than the figures
    history: int | None = None  # its place among the setup's histories
    regression: float | None = None
    rewrite: str | None = None


@dataclass(frozen=True)
class Workload:
    title: str
    updated_at: str
    iree_versions: list[str]  # that its rows' figures were taken under
    model_times: list[ModelTime]
    rows: list[Row]
    trials: int
    effects: list[Effect]
    failures: list[Tally]


class _Seen(NamedTuple):
    sighting: Sighting
    point: Point


def logged_workloads(
    lineages: Sequence[Lineage], histories: Sequence[Sequence[Point]], searches: Searches
) -> list[Workload]:
    """The latest first."""
    by_inputs: dict[frozenset[str], dict[int, list[_Seen]]] = defaultdict(lambda: defaultdict(list))
    for place, (lineage, points) in enumerate(zip(lineages, histories, strict=True)):
        for seen in map(_Seen, lineage, points):
            by_inputs[frozenset(seen.sighting.run.inputs)][place].append(seen)
    in_order = sorted(by_inputs.values(), key=lambda each: -_sightings(each)[-1].run_number)
    return [_logged_workload(each, searches) for each in in_order]


def unlogged_workload(unlogged: Sequence[Search]) -> Workload:
    """Of the searches of runs that were killed, and of the pieces of rewrites."""
    return _workload(
        _UNLOGGED,
        max(each.started_at for each in unlogged),
        (each.iree_version for each in unlogged),
        [],
        [Row(each.name, each.id) for each in unlogged],
        unlogged,
    )


def _logged_workload(dispatches: Mapping[int, Sequence[_Seen]], searches: Searches) -> Workload:
    sightings = _sightings(dispatches)
    surveys = [each for each in sightings if each.run.command == "tune" and each.run.model_times]
    # Under each IREE, what the inputs held when a run last knew.
    latest = {each.iree_version: each for each in sightings if each.run.contents}
    current = {
        place: _current(seen)
        for place, seen in dispatches.items()
        if not (surveys and _has_vanished(seen[-1].sighting, surveys[-1]))
        and not _is_edited_out(seen[-1].sighting, latest)
    }
    last_run = sightings[-1].run
    timed = (e for e in reversed(sightings) if e.run.model_times and not _is_edited(e, latest))
    model_times = next((each.run.model_times for each in timed), ())
    return _workload(
        ", ".join(last_run.inputs) or _OLDER_THAN_THE_LOG,
        last_run.finished_at or "",
        (each.point.iree_version for each in current.values()),
        list(model_times),
        [_row(place, each, dispatches[place], searches) for place, each in current.items()],
        filter(None, (searches.serving(each.sighting.dispatch.id) for each in current.values())),
    )


def _sightings(dispatches: Mapping[int, Sequence[_Seen]]) -> list[Sighting]:
    found = (each.sighting for seen in dispatches.values() for each in seen)
    return sorted(found, key=lambda each: each.run_number)


def _has_vanished(last: Sighting, survey: Sighting) -> bool:
    """Another IREE may cut a model into other dispatches, and the old ones must not count too."""
    return last.run_number < survey.run_number and last.iree_version != survey.iree_version


def _is_edited_out(last: Sighting, latest: Mapping[str, Sighting]) -> bool:
    """Whether a later run found inputs of the same names without this dispatch."""
    later, key = latest.get(last.iree_version, last), content_key(last.dispatch.conditions.ir)
    return later.run_number > last.run_number and key not in later.run.contents


def _is_edited(sighting: Sighting, latest: Mapping[str, Sighting]) -> bool:
    """Whether the inputs have changed since that run."""
    contents = sighting.run.contents
    return bool(contents) and contents != latest[sighting.iree_version].run.contents


def _current(seen: Sequence[_Seen]) -> _Seen:
    """A run that only timed the default does not undo a win on the very same dispatch."""
    last = seen[-1]
    same = (each for each in reversed(seen) if each.sighting.dispatch is last.sighting.dispatch)
    return next((each for each in same if each.point.speedup), last)


def _row(place: int, current: _Seen, seen: Sequence[_Seen], searches: Searches) -> Row:
    figures = current.sighting.measurement
    return Row(
        figures.name,
        current.point.search,
        figures,
        next(filter(None, (each.point.vendor_us for each in reversed(seen))), None),
        place,
        current.point.regression,
        searches.winning_rewrite(figures.dispatch_id) if figures.tuned_us else None,
    )


def _workload(
    title: str,
    updated_at: str,
    iree_versions: Iterable[str],
    model_times: list[ModelTime],
    rows: list[Row],
    searches: Iterable[Search],
) -> Workload:
    distinct = {each.id: each for each in searches}.values()
    winners = {pick.trial: pick.knobs for each in distinct for pick in each.winners.values()}
    return Workload(
        title,
        updated_at,
        sorted(set(iree_versions)),
        model_times,
        rows,
        sum(len(each.times_us) for each in distinct),
        mean_effects((each.effects for each in distinct), list(winners.values())),
        combine(tally for each in distinct for tally in each.failures),
    )
