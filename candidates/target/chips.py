"""Rough rates and capacities of each GPU family, which IREE's target attribute does not hold.

The rates only order and prune a space, so an unlisted chip is served by the most similar one.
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
    load_latency: int  # cycles, mostly from L2
    reachable_share: float = 1  # of `matrix_macs`, with the instructions that IREE has


_A100 = Chip(
    units=108,
    clock_ghz=1.41,
    register_file=64 * KIB,
    registers_per_thread=255,
    threads=2048,
    shared_memory_bytes=164 * KIB,
    matrix_macs=1024,
    scalar_macs=64,
    cache_bytes=64,
    memory_bytes=1100,
    load_latency=200,
)
_H100 = replace(
    _A100,
    units=132,
    clock_ghz=1.98,
    shared_memory_bytes=227 * KIB,
    matrix_macs=2048,
    reachable_share=0.5,  # the rest needs wgmma
    scalar_macs=128,
    cache_bytes=96,
    memory_bytes=1450,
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
    cache_bytes=64,
    memory_bytes=2000,
    load_latency=300,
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
    cache_bytes=64,
    memory_bytes=380,
    load_latency=200,
)

# The first prefix that matches wins.
_BY_PREFIX = {
    "sm_80": _A100,
    "sm_87": replace(_ADA, shared_memory_bytes=164 * KIB),
    "sm_9": _H100,
    "sm_10": _H100,
    "sm_": _ADA,
    "gfx90": replace(_MI300, units=104, clock_ghz=1.7, matrix_macs=512, memory_bytes=900),
    "gfx95": replace(_MI300, units=256, matrix_macs=2048, shared_memory_bytes=160 * KIB),
    "gfx9": _MI300,
    "gfx12": replace(_RDNA, units=32, matrix_macs=1024, memory_bytes=250),
    "gfx": _RDNA,
}
# The most shared memory that CUDA gives one block, in KiB. IREE has one figure for all of Ampere.
_BLOCK_KIB = {
    "sm_6": 48,
    "sm_75": 64,
    "sm_7": 96,
    "sm_80": 163,
    "sm_87": 163,
    "sm_9": 227,
    "sm_10": 227,
    "sm_": 99,
}


def typical_chip(arch: str, units: int | None = None) -> Chip:
    """`units` is the device's own count of SMs or CUs, where there is a device."""
    chip = next(chip for prefix, chip in _BY_PREFIX.items() if arch.startswith(prefix))
    return replace(chip, units=units or chip.units)


def block_memory_bytes(arch: str) -> int | None:
    """None for AMD's chips, which run only their own targets, for which IREE is right."""
    return next(
        (KIB * size for prefix, size in _BLOCK_KIB.items() if arch.startswith(prefix)), None
    )
