"""What crosses between the tuner and a device's worker."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tuner.program.element_types import FLOAT_TYPES, Array

# All bits set is NaN in the usual float types, so an element that was never written cannot pass.
POISON = 0xFF
ROW_ELEMENTS = 4096
BOUND_TYPE = "bf16"  # an error's bound needs the range of an f32, and few digits
_OUTPUT_COPIES = 4  # the result, its poison, its expected value and its first run's

_serial_numbers = itertools.count()


def checked_rows(elements: int) -> int:
    """Outputs are checked in rows. A poisoned row or more after the end catches stray writes."""
    return -(-elements // ROW_ELEMENTS) + 1


def device_bytes(elements: int, element_bytes: int, is_checked: bool) -> int:
    bound_bytes = np.dtype(FLOAT_TYPES[BOUND_TYPE]).itemsize
    return elements * (
        _OUTPUT_COPIES * element_bytes + bound_bytes if is_checked else element_bytes
    )


def as_bounds(errors: Array) -> Array:
    return errors.astype(FLOAT_TYPES[BOUND_TYPE])


@dataclass(frozen=True)
class ExpectedOutput:
    file: Path
    bounds: Path  # on each element's error


@dataclass(frozen=True)
class BufferData:
    elements: int
    element_type: str
    element_bytes: int
    initial: Path | None  # None stands for poison. An input's file is repeated to fill it
    expected: ExpectedOutput | None  # None for an input, or where nothing is checked


@dataclass(frozen=True)
class Workload:
    """All that a device needs to verify and time the kernels of one dispatch, at one size."""

    buffers: tuple[BufferData, ...]
    checkers: Mapping[str, bytes]  # for each type of output
    scalars: tuple[int | float, ...] = ()
    exactly_as: bytes | None = None  # a kernel whose very bits every other must give
    key: int = field(init=False, default_factory=lambda: next(_serial_numbers))

    @property
    def device_bytes(self) -> int:
        return sum(
            device_bytes(buffer.elements, buffer.element_bytes, is_checked=bool(buffer.expected))
            for buffer in self.buffers
        )


@dataclass(frozen=True)
class KernelTime:
    time_us: float
    abandoned: bool = False  # found hopeless after fewer runs than usual
