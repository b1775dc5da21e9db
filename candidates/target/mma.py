"""The target's matrix intrinsics, as IREE's bindings report them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import iree_gpu

from candidates.problem import ElementTypes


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
