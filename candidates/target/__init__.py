"""Frozen descriptions of what a space is built for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import iree_gpu

from candidates.problem import ElementTypes
from candidates.target.chips import Chip, block_memory_bytes, typical_chip


@dataclass(frozen=True)
class Intrinsic:
    name: str
    virtual: bool
    m: int
    n: int
    k: int
    types: ElementTypes
    # How many consecutive k elements of an operand one thread reads.
    access_width: int
    # Whether several threads hold the same part of the lhs, as in AMD's sparse forms.
    shares_lanes: bool
    # Whether a thread's part of some operand comes in several pieces.
    has_outer_tiles: bool
    # How a subgroup holds the rhs and the result. Attention is quickest where the two agree.
    rhs_layout: tuple[int, ...]
    result_layout: tuple[int, ...]

    def attribute(self, column_major: bool = False) -> ir.Attribute:
        if self.virtual:
            virtual = iree_gpu.VirtualMMAIntrinsic[self.name]
            return iree_gpu.VirtualMMAAttr.get(virtual, column_major)
        return iree_gpu.MMAAttr.get(iree_gpu.MMAIntrinsic[self.name], column_major)


def target_intrinsics(info: iree_gpu.TargetInfo) -> tuple[Intrinsic, ...]:
    """Every intrinsic that a lowering config can name, each followed by its virtual forms."""
    found = (form for listed in info.mma_intrinsics for form in _forms(listed))
    return tuple(dict.fromkeys(found))


def _forms(listed: iree_gpu.MMAIntrinsic | iree_gpu.VirtualMMAIntrinsic) -> Iterator[Intrinsic]:
    virtual = isinstance(listed, iree_gpu.VirtualMMAIntrinsic)
    name = (iree_gpu.VirtualMMAIntrinsicAttr if virtual else iree_gpu.MMAIntrinsicAttr).get(listed)
    lhs, rhs, result = (iree_gpu.get_single_subgroup_layout(name, operand) for operand in range(3))
    # NVIDIA's WMMA has no layout and fails in both pipelines. AMD's block intrinsics have a third
    # axis, and the bindings misreport their shape.
    if len(lhs.element) != 2:
        return
    mma = name.mma
    m, n, k = mma.mnk_shape
    yield Intrinsic(
        name=listed.name,
        virtual=virtual,
        m=m,
        n=n,
        k=k,
        types=ElementTypes(*map(str, mma.abc_element_types)),
        access_width=lhs.element[1],
        shares_lanes=math.prod(lhs.thread) < math.prod(rhs.thread),
        has_outer_tiles=any(max(layout.outer) > 1 for layout in (lhs, rhs, result)),
        rhs_layout=(*rhs.element, *rhs.thread, *rhs.tstrides),
        result_layout=(*result.element, *result.thread, *result.tstrides),
    )
    if not virtual:
        for form in mma.get_virtual_intrinsics():
            yield from _forms(form)


@dataclass(frozen=True)
class GpuTarget:
    arch: str
    subgroup_size: int
    max_threads: int
    max_shared_memory_bytes: int
    intrinsics: tuple[Intrinsic, ...]
    chip: Chip

    def intrinsic(self, name: int | str) -> Intrinsic:
        return next(mma for mma in self.intrinsics if mma.name == name)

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
