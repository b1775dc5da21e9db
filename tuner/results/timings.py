"""A dispatch's times, which every kind of result holds."""

from dataclasses import dataclass

from tuner.stats.gain import Gain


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
