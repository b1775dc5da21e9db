"""Frozen descriptions of what a space is built for."""

from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import iree_gpu

from candidates.target.chips import Chip, block_memory_bytes, typical_chip
from candidates.target.mma import Intrinsic, target_intrinsics


@dataclass(frozen=True)
class GpuTarget:
    arch: str
    subgroup_size: int
    max_threads: int
    max_shared_memory_bytes: int
    intrinsics: tuple[Intrinsic, ...]
    chip: Chip

    @property
    def is_amd(self) -> bool:
        return self.arch.startswith("gfx")

    @property
    def has_cache_swizzle(self) -> bool:
        """CDNA 3 and 4 have the bits for it in their buffer descriptors."""
        return self.arch.startswith(("gfx94", "gfx95"))

    @property
    def has_direct_to_lds(self) -> bool:
        """`gfx942` has such loads too, but IREE falls back to plain copies there."""
        return self.arch.startswith("gfx95")

    @property
    def has_cp_async(self) -> bool:
        return not self.is_amd and int(self.arch.removeprefix("sm_")) >= 80


@dataclass(frozen=True)
class CpuTarget:
    vector_bytes: int
    vector_registers: int
    cores: int


Target = GpuTarget | CpuTarget


def read_gpu_target(executable_target: ir.Attribute, arch: str, units: int | None) -> GpuTarget:
    """Reads a GPU's `#hal.executable.target`. `arch` is the chip's, which may be a newer one."""
    info = iree_gpu.TargetInfo.get_gpu_target_info(executable_target)
    # A kernel must load on the target's own chips, and on the one that it is tuned on.
    limits = info.max_workgroup_memory_bytes, *map(block_memory_bytes, (info.arch, arch))
    return GpuTarget(
        arch=info.arch,
        subgroup_size=info.subgroup_size_choices[0],
        max_threads=info.max_thread_count_per_workgroup,
        max_shared_memory_bytes=min(filter(None, limits)),
        intrinsics=target_intrinsics(info),
        chip=typical_chip(arch, units),
    )
