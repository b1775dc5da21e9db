"""Contractions and direct convolutions on the CPU: tiles for a task, the caches and registers."""

import functools
import itertools
from collections.abc import Sequence

from iree.compiler import ir

from candidates.mlir import attributes
from candidates.problem import LoopNest, Problem, Role
from candidates.space import Knobs, Space
from candidates.space.tiling import innermost
from candidates.spaces.cpu.estimate import estimate_us
from candidates.spaces.cpu.layout import KNOBS, Edges, Layout
from candidates.spaces.cpu.legality import legal_points
from candidates.target import CpuTarget


def cpu_space(problem: Problem, target: CpuTarget) -> Space:
    layout = Layout(problem, target)
    points = legal_points(layout)
    return Space(KNOBS, points, estimate_us(layout, points), functools.partial(_lower, layout))


def _lower(layout: Layout, knobs: Knobs) -> ir.Attribute:
    levels = _levels(layout, knobs)
    peel = knobs["edges"] == Edges.peeled.name and _overhangs(layout.nest, levels)
    pipeline = "ConvTileAndDecomposeExpert" if layout.is_conv else "DoubleTilingExpert"
    return attributes.cpu_compilation_info(pipeline, levels, peel_loops=peel)


def _levels(layout: Layout, knobs: Knobs) -> dict[str, list[int]]:
    """The tile sizes at each level that is used, outermost first."""

    def sizes(prefix: str, roles: Sequence[Role], others: int = 1) -> list[int]:
        by_role: dict[str, int | str] = {role: knobs.get(f"{prefix}_{role}", 1) for role in roles}
        return innermost(layout.nest, others, **by_role)

    levels = {"distribution": sizes("tile", ["batch", "m", "n"])}
    if knobs["cache_m"] or knobs["cache_n"]:
        levels["cache_parallel"] = sizes("cache", ["m", "n"], others=0)
    if knobs["cache_k"]:
        levels["cache_reduction"] = sizes("cache", ["k"])
    if knobs["cache_k"] == knobs["vector_k"]:
        # Packed. Loops of one turn over columns and k would be peeled in place of the cache loops.
        levels["vector_common_parallel"] = sizes("vector", ["batch", layout.across])
    else:
        levels["vector_common_parallel"] = sizes("vector", ["batch", "m", "n"])
        levels["vector_reduction"] = sizes("vector", ["k"])
    return levels


def _overhangs(nest: LoopNest, levels: dict[str, list[int]]) -> bool:
    """Whether some tile does not divide the one around it."""
    for loop, size in enumerate(nest.sizes):
        nested = [size, *(tiles[loop] for tiles in levels.values() if tiles[loop])]
        if loop in nest.dynamic and max(nested[1:], default=1) > 1:
            return True
        if any(outer % inner for outer, inner in itertools.pairwise(nested)):
            return True
    return False
