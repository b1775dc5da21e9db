"""A dispatch's times in each run, and the runs in which it regressed."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.report.dashboard.lineage import Lineage, Sighting
from tuner.report.dashboard.searches import Searches


@dataclass(frozen=True)
class Point:
    finished_at: str | None
    command: str
    iree_version: str
    dispatch: int
    search: int | None
    default_us: float
    tuned_us: float | None
    vendor_us: float | None
    speedup: float | None  # None if the run only timed the default
    regression: float | None  # the share of the earlier speed-up that was lost


def history(lineage: Lineage, searches: Searches, tolerance: float) -> list[Point]:
    """Times drift between runs, so only the ratios that were taken within one are compared."""
    points: list[Point] = []
    for each in lineage:
        times, search = each.measurement, searches.serving(each.dispatch.id)
        speedup = _speedup(each, searches)
        earlier = [point.speedup for point in points if point.speedup]
        loss = 1 - speedup / _baseline(earlier) if speedup and earlier else 0.0
        points.append(
            Point(
                each.run.finished_at,
                each.run.command,
                each.iree_version,
                each.dispatch.id,
                search.id if search else None,
                times.default_us,
                times.tuned_us,
                times.vendor_us,
                speedup,
                regression=loss if loss > tolerance else None,
            )
        )
    return points


def _baseline(earlier: Sequence[float]) -> float:
    """The last shows a sudden fall, and the median a slow one. The best would be a lucky one."""
    return max(earlier[-1], statistics.median(earlier))


def _speedup(sighting: Sighting, searches: Searches) -> float | None:
    times = sighting.measurement
    if times.tuned_us:
        return times.default_us / times.tuned_us
    return 1.0 if _tried_in_vain(sighting, searches) else None


def _tried_in_vain(sighting: Sighting, searches: Searches) -> bool:
    """For a dispatch that runs as the default: whether the run set out to do better."""
    run = sighting.run
    if run.command == "tune":  # it also logs all that it only profiled
        return searches.was_fruitless(sighting.dispatch.id, by=run.finished_at or "")
    return run.command != "compare"
