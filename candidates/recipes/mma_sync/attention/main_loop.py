"""The main loop of an online attention.

Keys and values flow through stage buffers, ahead of the warps. Scores stay in registers from one
product to the next. IREE's own division reads the rows that the loop leaves.
"""

import functools
from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import nvvm

from candidates.recipes.geometry import result_pitch
from candidates.recipes.geometry.attention import CHUNK, AttentionGeometry, AttentionInput
from candidates.recipes.kernel import emit
from candidates.recipes.kernel.emit import Index
from candidates.recipes.kernel.functions import attention_function
from candidates.recipes.kernel.shared_memory import SharedMemory, StageShape
from candidates.recipes.mma_sync.attention.recipe import AttentionRecipe
from candidates.recipes.mma_sync.attention.tiles import Tiles
from candidates.recipes.mma_sync.attention.warp import AttentionWarp


def build_attention(
    name: str, geometry: AttentionGeometry, recipe: AttentionRecipe
) -> ir.Operation:
    return attention_function(name, geometry, functools.partial(_attend, geometry, recipe))


def _shared_memory(geometry: AttentionGeometry, recipe: AttentionRecipe) -> SharedMemory:
    def stages(operand: AttentionInput, size: int) -> StageShape:
        is_transposed = geometry.runs_along_keys(operand)
        rows, width = (size, recipe.tile_k) if is_transposed else (recipe.tile_k, size)
        return StageShape(recipe.stages, rows, width // CHUNK, operand.element_type)

    buffers = [
        StageShape(1, recipe.tile_m, geometry.head_size // CHUNK, geometry.query.element_type),
        stages(geometry.key, geometry.head_size),
        stages(geometry.value, geometry.value_size),
    ]
    result = recipe.tile_m, result_pitch(geometry.value_size)
    return SharedMemory(buffers, recipe.shared_layout, result)


def _attend(
    geometry: AttentionGeometry,
    recipe: AttentionRecipe,
    tensors: Sequence[ir.Value],
    scale: ir.Value,
) -> ir.Value:
    threads, shared = emit.Threads(recipe.threads), _shared_memory(geometry, recipe)
    queries, keys, values = shared.buffers
    tiles = Tiles(geometry, recipe, tensors, threads)
    warp = AttentionWarp(geometry, recipe, shared.buffers, tiles, threads.own)
    steps = ((tiles.keys + (recipe.tile_k - 1)) // recipe.tile_k).named("steps")
    lead = max(recipe.stages - 1, 1)  # one stage will do where there is one step

    def copy(step: Index) -> None:
        with emit.when(step, "ult", steps):
            tiles.copy_step(step, step % recipe.stages, keys, values)
        nvvm.cp_async_commit_group()

    tiles.copy_queries(queries)
    nvvm.cp_async_commit_group()
    with emit.loop("step", 0, lead) as step:
        copy(step)
    nvvm.cp_async_wait_group(lead)
    nvvm.barrier()
    warp.hold_queries()
    with emit.loop("step", 0, steps, unroll=1) as step:
        nvvm.cp_async_wait_group(lead - 1)
        nvvm.barrier()
        copy(step + lead)
        warp.attend(step, step % recipe.stages, scale)
    nvvm.barrier()
    result = shared.result(ir.F32Type.get())
    warp.write(result)
    return result
