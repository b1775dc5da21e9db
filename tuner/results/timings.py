"""A dispatch's times, which every kind of result holds, and how far a speed-up may fall."""

from dataclasses import dataclass

from tuner.compiler.toolchain import HOST
from tuner.stats.gain import Gain

_GPU_TOLERANCE = 0.05
_HOST_TOLERANCE = 0.10  # a CPU shares its cores and caches with all else that runs


@dataclass(frozen=True)
class Timings:
    """For one call."""

    default_us: float
    tuned_us: float | None = None  # None if it has no tuned kernel
    vendor_us: float | None = None

    @staticmethod
    def of(gain: Gain) -> "Timings":
        return Timings(gain.default_us, gain.tuned_us)

    @property
    def current_us(self) -> float:
        """What it takes with the spec."""
        return self.tuned_us or self.default_us

    @property
    def speedup(self) -> float:
        return self.default_us / self.current_us


@dataclass(frozen=True)
class SizeResult:
    """A dispatch's times at one size."""

    operands: tuple[float, ...]  # the numbers that a dynamic dispatch is called with
    timings: Timings
    is_slower: bool = False  # beyond the noise. A winner may be, at a size it was not tuned for


def default_tolerance(target: str) -> float:
    """The share of an earlier speed-up that may be lost before that is a regression."""
    return _HOST_TOLERANCE if target == HOST else _GPU_TOLERANCE
