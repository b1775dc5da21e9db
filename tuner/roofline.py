"""The least time that a chip's nominal rates allow a dispatch."""

from candidates.mlir import bit_width
from candidates.target import CpuTarget, Target
from tuner.dispatch import Case

_CPU_GHZ = 3.0
_CPU_FMA_PORTS = 2
_CPU_BYTES_PER_CYCLE = 16  # for each core


def roofline_us(case: Case, target: Target) -> float:
    bits = bit_width(case.arguments[0].element_type) if case.flops else 32
    if isinstance(target, CpuTarget):
        ghz, bytes_per_cycle = _CPU_GHZ, float(_CPU_BYTES_PER_CYCLE * target.cores)
        macs = target.cores * _CPU_FMA_PORTS * target.vector_bytes * 8 / max(bits, 32)
    else:
        chip = target.chip
        ghz, bytes_per_cycle = chip.clock_ghz, chip.memory_bytes
        macs = chip.units * (chip.matrix_macs * 16 / bits if bits <= 16 else chip.scalar_macs)
    return max(case.flops / (2 * macs), case.traffic_bytes / bytes_per_cycle, 1) / (1000 * ghz)
