"""Writes the function that takes the place of one workgroup's online attention.

Keys and values flow through rings in shared memory, ahead of the warps. Scores stay in registers
from one product to the next. The rows end in shared memory, where IREE's own division reads them.
"""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import nvvm

from candidates.recipes import emit
from candidates.recipes.attention.geometry import CHUNK, AttentionGeometry, Operand
from candidates.recipes.attention.recipe import AttentionRecipe
from candidates.recipes.attention.tiles import Tiles
from candidates.recipes.attention.warp import AttentionWarp
from candidates.recipes.emit import Index
from candidates.recipes.footprint import result_pitch
from candidates.recipes.shared_memory import RingShape, SharedMemory, as_tensor


def build_attention(
    name: str, geometry: AttentionGeometry, recipe: AttentionRecipe
) -> ir.Operation:
    """The function takes the op's operands, as tiles, and returns its three results."""
    operands = geometry.query, geometry.key, geometry.value
    inputs = [*map(_input_type, operands), ir.Type.parse(geometry.scale_type)]
    inputs += [_input_type(geometry.mask)] if geometry.mask else []
    loops = geometry.result_loops, geometry.row_loops, geometry.row_loops
    results = [_result_type(geometry, each) for each in loops]

    def body(query: ir.Value, key: ir.Value, value: ir.Value, *rest: ir.Value) -> list[ir.Value]:
        scale, *mask, outputs, maxima, sums = rest
        matrix = _attend([query, key, value, *mask], emit.widened(scale), geometry, recipe)
        pitch = matrix.type.shape[1]
        strides = {loop: step * pitch for loop, step in geometry.row_steps.items()}
        by_axis = [[strides.get(loop, 1) for loop in each] for each in loops]
        return [
            as_tensor(matrix, outputs, by_axis[0]),
            maxima,  # which nothing reads
            as_tensor(matrix, sums, by_axis[2], first=geometry.value_size),
        ]

    return emit.function(name, [*inputs, *results], results, body)


def _input_type(operand: Operand) -> ir.Type:
    shape = [ir.ShapedType.get_dynamic_size()] * len(operand.loops)
    return ir.RankedTensorType.get(shape, ir.Type.parse(operand.element_type))


def _result_type(geometry: AttentionGeometry, loops: Sequence[int]) -> ir.Type:
    sizes = list(geometry.workgroup_tile)
    if geometry.is_ragged:
        sizes[geometry.rows[0][0]] = ir.ShapedType.get_dynamic_size()
    return ir.RankedTensorType.get([sizes[loop] for loop in loops], ir.F32Type.get())


def _shared_memory(geometry: AttentionGeometry, recipe: AttentionRecipe) -> SharedMemory:
    def ring(operand: Operand, size: int) -> RingShape:
        is_turned = geometry.runs_along_keys(operand)
        rows, width = (size, recipe.tile_k) if is_turned else (recipe.tile_k, size)
        return RingShape(recipe.stages, rows, width // CHUNK, operand.element_type)

    rings = [
        RingShape(1, recipe.tile_m, geometry.head_size // CHUNK, geometry.query.element_type),
        ring(geometry.key, geometry.head_size),
        ring(geometry.value, geometry.value_size),
    ]
    result = recipe.tile_m, result_pitch(geometry.value_size)
    return SharedMemory(rings, recipe.shared_layout, result)


def _attend(
    tensors: Sequence[ir.Value],
    scale: ir.Value,
    geometry: AttentionGeometry,
    recipe: AttentionRecipe,
) -> ir.Value:
    thread, shared = emit.thread(recipe.threads), _shared_memory(geometry, recipe)
    queries, keys, values = shared.rings
    tiles = Tiles(geometry, recipe, tensors, thread)
    warp = AttentionWarp(geometry, recipe, shared.rings, tiles, thread)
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
