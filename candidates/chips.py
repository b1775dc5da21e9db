"""Rough rates and capacities of each GPU family, which IREE's target attribute does not hold.

They only order and prune a space, so an unlisted chip is served by its nearest relative.
"""

from dataclasses import dataclass, replace

KIB = 1024


@dataclass(frozen=True)
class Chip:
    """Figures are per unit (an SM or a CU) and per cycle unless they say otherwise."""

    units: int
    clock_ghz: float
    register_file: int  # 32-bit registers
    registers_per_thread: int
    threads: int
    shared_memory_bytes: int
    matrix_macs: int  # on 16-bit operands
    scalar_macs: int
    cache_bytes: float  # read from L2
    memory_bytes: float  # read from DRAM, by the whole chip
    memory_latency: int


_A100 = Chip(
    units=108,
    clock_ghz=1.41,
    register_file=64 * KIB,
    registers_per_thread=255,
    threads=2048,
    shared_memory_bytes=164 * KIB,
    matrix_macs=1024,
    scalar_macs=64,
    cache_bytes=40,
    memory_bytes=1100,
    memory_latency=700,
)
_ADA = replace(
    _A100,
    units=128,
    clock_ghz=2.5,
    threads=1536,
    shared_memory_bytes=100 * KIB,
    matrix_macs=256,
    scalar_macs=128,
    memory_bytes=400,
)
_MI300 = Chip(
    units=304,
    clock_ghz=2.1,
    register_file=128 * KIB,
    registers_per_thread=512,
    threads=2048,
    shared_memory_bytes=64 * KIB,
    matrix_macs=1024,
    scalar_macs=128,
    cache_bytes=32,
    memory_bytes=2000,
    memory_latency=800,
)
_RDNA = Chip(
    units=48,
    clock_ghz=2.5,
    register_file=192 * KIB,
    registers_per_thread=256,
    threads=2048,
    shared_memory_bytes=128 * KIB,
    matrix_macs=512,
    scalar_macs=128,
    cache_bytes=32,
    memory_bytes=380,
    memory_latency=700,
)

# The first prefix that matches wins.
_BY_PREFIX = {
    "sm_80": _A100,
    "sm_": _ADA,
    "gfx90": replace(_MI300, units=104, clock_ghz=1.7, matrix_macs=512, memory_bytes=900),
    "gfx95": replace(_MI300, units=256, matrix_macs=2048, shared_memory_bytes=160 * KIB),
    "gfx9": _MI300,
    "gfx12": replace(_RDNA, units=32, matrix_macs=1024, memory_bytes=250),
    "gfx": _RDNA,
}


def typical_chip(arch: str) -> Chip:
    return next(chip for prefix, chip in _BY_PREFIX.items() if arch.startswith(prefix))
