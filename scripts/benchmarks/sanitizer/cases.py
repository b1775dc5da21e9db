"""The recipes that compute-sanitizer must pass, and the planted faults that it must report."""

import itertools
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from candidates import mlir
from candidates.allowed import Allowed, Precision
from candidates.problem import Attention, Problem
from candidates.recipes.lowering import Lowering
from candidates.recipes.mma_sync.attention.recipe import AttentionRecipe, Queries
from candidates.recipes.mma_sync.product.recipe import ProductRecipe, Schedule, Tail
from candidates.space import Order, SharedLayout
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes, recipe_space
from candidates.spec.writer import SpecEntry, render_spec
from candidates.target import GpuTarget, Target


class Tool(StrEnum):
    memcheck = "memcheck"
    racecheck = "racecheck"


class Family(StrEnum):
    static = "static"
    dynamic = "dynamic"
    attention = "attention"


DYNAMIC_SIZE = 77
SHAPES = {
    Family.static: (
        "gemm:128x128x512,f16,nt,bias,residual",
        "gemm:2x72x96x320,bf16,tn",  # its last tile overhangs
        "gemm:77x64x64,f16,nn",  # its k loop is shorter than most pipelines
        "gemm:64x64x128,f32,nn",
        "conv:2x16x16x32,filters=64,kernel=3x3,f16,nhwc",  # its tiles are padded
        "conv:1x33x33x32,filters=40,kernel=3x3,stride=2,f16,nchw",
        # Misaligned rows. Their buffers end on a whole chunk, as the last one is read whole.
        "gemm:72x88x131,f16,nt",
        "gemm:75x77x136,f16,nn",
        "gemm:52x36x132,i8,nt",
    ),
    Family.dynamic: (
        "gemm:?x64x192,f16,nt,bias",
        "gemm:?x24x32x96,bf16,nn",
        "conv:?x6x6x16,filters=16,kernel=3x3,f16,nhwc",
    ),
    Family.attention: (
        "attention:2x64x256x32,f16",
        "attention:2x37x203x32,bf16,masked",  # its last queries and keys are ragged
        "attention:4x1x?x64,f16,group=4",
        "attention:1x?x?x32,f16,masked",
    ),
}
_STAGES = (1, 2, 3, 6)
_ATTENTION_KNOBS = "stages", "subgroups_k", "queries"


@dataclass(frozen=True)
class Fault:
    """One change to a spec: the last match of the pattern is replaced."""

    name: str
    tool: Tool
    pattern: str
    replacement: str

    def planted_in(self, spec: str) -> str:
        faulty, count = re.subn(f"(?s)^(.*){self.pattern}", rf"\g<1>{self.replacement}", spec)
        assert count, f"the spec has no place for the fault '{self.name}'"
        return faulty


_WAIT = r"nvvm\.cp\.async\.wait\.group \d+"
FAULTS = (
    Fault("no bound on a tile", Tool.memcheck, r"arith\.minui", "arith.maxui"),
    Fault("no barrier in a step", Tool.racecheck, rf"({_WAIT})\s+nvvm\.barrier", r"\g<2>"),
    Fault("no wait for a step's copies", Tool.racecheck, _WAIT, "nvvm.cp.async.wait.group 2"),
    # The last barrier but one. The last would not do, as IREE puts one of its own beside it.
    Fault("no barrier after the loop", Tool.racecheck, r"nvvm\.barrier(.*nvvm\.barrier)", r"\g<2>"),
)
# Racecheck weighs each racing byte on the host, so faults go in few and small workgroups.
# Each has several warps and several steps, and its last tile overhangs.
FAULTY_SHAPES = {
    Family.static: "gemm:27x32x96,f16,nt",
    Family.dynamic: "gemm:?x32x96,f16,nt",
    Family.attention: "attention:1x32x43x16,f16",
}


def faulty_recipe(problem: Problem) -> ProductRecipe | AttentionRecipe:
    """The one that faults are planted in. It is not drawn, so no seed can hide a fault."""
    if isinstance(problem, Attention):
        return AttentionRecipe(32, 16, 2, 1, 2, Queries.registers, SharedLayout.swizzled)
    loop = Schedule.sequential, Tail.unpeeled
    return ProductRecipe(
        32, 32, 32, 2, 2, 1, 2, *loop, SharedLayout.swizzled, Order.default, Precision.native
    )


def drawn_recipes(
    problem: Problem, target: Target, rng: random.Random
) -> list[ProductRecipe | AttentionRecipe]:
    assert isinstance(target, GpuTarget)
    if isinstance(problem, Attention):
        return list(dict.fromkeys(_attention_recipes(problem, target, rng)))
    return list(_product_recipes(problem, target, rng))


@mlir.context()
def spec_of(problem: Problem, recipe: ProductRecipe | AttentionRecipe) -> str:
    return render_spec([SpecEntry(problem, str(Lowering.of(problem, recipe).config()))])


def _product_recipes(
    problem: Problem, target: GpuTarget, rng: random.Random
) -> Iterator[ProductRecipe]:
    """The space has no pipeline deeper than the k loop, so depths are set afterwards."""
    space = recipe_space(problem, target, Precision.tf32)
    assert space is not None
    for stages, schedule, tail in itertools.product(_STAGES, Schedule, Tail):
        if stages == 1 and (schedule, tail) != (Schedule.sequential, Tail.unpeeled):
            continue
        while True:
            recipe = ProductRecipe.of(space.knobs_at(rng.randrange(len(space))))
            stage_bytes = (recipe.tile_m + recipe.tile_n) * (recipe.tile_k + 8) * 4
            if recipe.schedule is schedule and stages * stage_bytes < 2**17:
                yield replace(recipe, stages=stages, tail=tail)
                break


def _attention_recipes(
    problem: Attention, target: GpuTarget, rng: random.Random
) -> Iterator[AttentionRecipe]:
    """One for each value of each knob that changes how warps meet in shared memory."""
    space = build_space(problem, target, Allowed())
    ranks = np.array(best_recipes(space, len(space)))
    for knob in _ATTENTION_KNOBS:
        values = space.points[knob][ranks]
        for value in np.unique(values):
            yield AttentionRecipe.of(space.knobs_at(rng.choice(ranks[values == value].tolist())))
