"""What `compare` found."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from tuner.program.dispatch import Dispatch, Skipped


class Status(StrEnum):
    TUNED = "tuned"
    NOT_TUNED = "not-tuned"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Comparison:
    dispatch: Dispatch | Skipped
    status: Status
    reason: str = ""
    default_us: float | None = None
    tuned_us: float | None = None
    vendor_us: float | None = None
    vendor_library: str | None = None
    vendor_reason: str = ""  # why there is no vendor's time
    is_rewritten: bool = False

    @property
    def speedup(self) -> float | None:
        return self._relative_to(self.default_us)

    @property
    def vendor_share(self) -> float | None:
        return self._relative_to(self.vendor_us)

    def _relative_to(self, other_us: float | None) -> float | None:
        # An untuned dispatch counts with its default, so that a mean is not one of the wins alone.
        own_us = self.default_us if self.status is Status.NOT_TUNED else self.tuned_us
        return other_us / own_us if other_us and own_us else None


@dataclass(frozen=True)
class Comparisons:
    iree_version: str
    target: str
    device: str
    timer: str
    dispatches: tuple[Comparison, ...]

    @property
    def mean_speedup(self) -> float | None:
        return _geometric_mean(each.speedup for each in self.dispatches)

    @property
    def mean_vendor_share(self) -> float | None:
        return _geometric_mean(each.vendor_share for each in self.dispatches)


def _geometric_mean(ratios: Iterable[float | None]) -> float | None:
    known = list(filter(None, ratios))
    return statistics.geometric_mean(known) if known else None
