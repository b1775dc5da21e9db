"""What both of IREE's forms of attention put into a config."""

from collections.abc import Mapping, Sequence

from iree.compiler import ir

from candidates.mlir import attributes
from candidates.mlir.attributes import Entry, GpuLaunch
from candidates.problem import Attention
from candidates.space import Knobs, SharedLayout
from candidates.space.tiling import per_loop
from candidates.target import GpuTarget


def product_loops(problem: Attention) -> tuple[list[int], list[int]]:
    """The loops of the product with the keys, and of that with the values."""
    loops = range(len(problem.nest.sizes))
    return (
        [loop for loop in loops if loop not in problem.nest.n],
        [loop for loop in loops if loop not in problem.head],
    )


def basis(problem: Attention, counts: Mapping[int, int], loops: Sequence[int]) -> Entry:
    """Shares subgroups or lanes out over all the loops, as one of the two products sees that."""
    return [per_loop(problem.nest, counts, default=1), list(loops)]


def compilation_info(
    target: GpuTarget,
    knobs: Knobs,
    config: Mapping[str, Entry],
    products: Sequence[Mapping[str, Entry]],
) -> ir.Attribute:
    subgroups = int(knobs["subgroups_m"]) * int(knobs["subgroups_n"]) * int(knobs["subgroups_k"])
    waves = knobs.get("waves_per_eu")
    launch = GpuLaunch(
        pipeline="VectorDistribute",
        threads=subgroups * target.subgroup_size,
        subgroup_size=target.subgroup_size,
        implicit_gemm=False,
        pad_shared_memory=knobs["shared_layout"] == SharedLayout.padded.name,
        function_attributes={"amdgpu-waves-per-eu": str(waves)} if waves else {},
        flush_denormals=True,  # as IREE's default does
    )
    decomposition = {attributes.DECOMPOSITION: attributes.attention_decomposition(*products)}
    return attributes.gpu_compilation_info({**config, **decomposition}, launch)
