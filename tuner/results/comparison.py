"""What `compare` found."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from tuner.program.dispatch import Dispatch, Skipped
from tuner.results.timings import Timings


class ComparisonStatus(StrEnum):
    TUNED = "tuned"
    NOT_TUNED = "not-tuned"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Comparison:
    dispatch: Dispatch | Skipped
    status: ComparisonStatus
    reason: str = ""
    timings: Timings | None = None
    vendor_library: str | None = None
    vendor_reason: str = ""  # why there is no vendor's time
    is_rewritten: bool = False

    @property
    def speedup(self) -> float | None:
        """An untuned dispatch counts with its default, so that a mean is not of the wins alone."""
        is_known = self.status is not ComparisonStatus.FAILED
        return self.timings.speedup if self.timings and is_known else None

    @property
    def vendor_share(self) -> float | None:
        if self.timings and self.timings.vendor_us and self.speedup:
            return self.timings.vendor_us / self.timings.current_us
        return None


@dataclass(frozen=True)
class Comparisons:
    iree_version: str
    target: str
    device: str
    timer: str
    dispatches: tuple[Comparison, ...]

    @property
    def mean_speedup(self) -> float | None:
        return _geometric_mean(row.speedup for row in self.dispatches)

    @property
    def mean_vendor_share(self) -> float | None:
        return _geometric_mean(row.vendor_share for row in self.dispatches)


def _geometric_mean(ratios: Iterable[float | None]) -> float | None:
    known = list(filter(None, ratios))
    return statistics.geometric_mean(known) if known else None
