"""The least time that a chip's nominal rates allow a dispatch."""

from typing import NamedTuple

from candidates.mlir import bit_width
from candidates.target import CpuTarget, Target
from tuner.program.dispatch import Case

_CPU_GHZ = 3.0
_CPU_FMA_PORTS = 2
_CPU_BYTES_PER_CYCLE = 16  # for each core


class Peaks(NamedTuple):
    ghz: float
    tflops: float
    gb_per_s: float


def peaks(case: Case, target: Target) -> Peaks:
    """For the type that this dispatch computes in."""
    bits = bit_width(case.arguments[0].element_type) if case.flops else 32
    if isinstance(target, CpuTarget):
        ghz, bytes_per_cycle = _CPU_GHZ, float(_CPU_BYTES_PER_CYCLE * target.cores)
        macs = target.cores * _CPU_FMA_PORTS * target.vector_bytes * 8 / max(bits, 32)
    else:
        chip = target.chip
        ghz, bytes_per_cycle = chip.clock_ghz, chip.memory_bytes
        macs = chip.units * (chip.matrix_macs * 16 / bits if bits <= 16 else chip.scalar_macs)
    return Peaks(ghz, 2 * macs * ghz / 1000, bytes_per_cycle * ghz)


def roofline_us(case: Case, target: Target) -> float:
    ghz, tflops, gb_per_s = peaks(case, target)
    return max(case.flops / tflops / 1000, case.traffic_bytes / gb_per_s, 1 / ghz) / 1000
