"""What crosses between the tuner and a device's worker."""

from dataclasses import dataclass
from pathlib import Path

# All bits set is NaN in the usual float types, so an element that was never written cannot pass.
POISON = 0xFF
ROW_ELEMENTS = 4096


def checked_rows(elements: int) -> int:
    """Outputs are checked in rows. A poisoned row or more after the end catches stray writes."""
    return -(-elements // ROW_ELEMENTS) + 1


@dataclass(frozen=True)
class Expectation:
    file: Path
    relative_tolerance: float
    absolute_tolerance: float


@dataclass(frozen=True)
class BufferData:
    elements: int
    element_bytes: int
    initial: Path | None  # None stands for poison
    expected: Expectation | None  # None for an input


@dataclass(frozen=True)
class Workload:
    """All that a device needs to verify and time the kernels of one dispatch."""

    buffers: tuple[BufferData, ...]
    checker: bytes


@dataclass(frozen=True)
class Timing:
    time_us: float
    abandoned: bool = False  # found hopeless after fewer runs than usual
