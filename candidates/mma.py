"""The target's matrix intrinsics, as IREE's bindings report them."""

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

    def attribute(self) -> ir.Attribute:
        if self.virtual:
            return iree_gpu.VirtualMMAAttr.get(iree_gpu.VirtualMMAIntrinsic[self.name])
        return iree_gpu.MMAAttr.get(iree_gpu.MMAIntrinsic[self.name])


def target_intrinsics(info: iree_gpu.TargetInfo) -> tuple[Intrinsic, ...]:
    """Every intrinsic that a lowering config can name, each followed by its virtual forms."""
    found = (form for listed in info.mma_intrinsics for form in _forms(listed))
    return tuple(dict.fromkeys(found))


def _forms(listed: iree_gpu.MMAIntrinsic | iree_gpu.VirtualMMAIntrinsic) -> Iterator[Intrinsic]:
    virtual = isinstance(listed, iree_gpu.VirtualMMAIntrinsic)
    name = (iree_gpu.VirtualMMAIntrinsicAttr if virtual else iree_gpu.MMAIntrinsicAttr).get(listed)
    lhs_layout = iree_gpu.get_single_subgroup_layout(name, 0)
    # NVIDIA's WMMA has no layout and fails in both pipelines. AMD's block intrinsics have a third
    # axis, and the bindings misreport their shape.
    if len(lhs_layout.element) != 2:
        return
    mma = name.mma
    m, n, k = mma.mnk_shape
    types = ElementTypes(*map(str, mma.abc_element_types))
    yield Intrinsic(listed.name, virtual, m, n, k, types, access_width=lhs_layout.element[1])
    if not virtual:
        for form in mma.get_virtual_intrinsics():
            yield from _forms(form)
