"""Direct convolutions on a GPU's scalar units: depthwise ones, and others with few filters.

Nothing passes through shared memory. A thread holds `vector_g` groups of `vector_m` neighbouring
pixels and `vector_n` filters, and in each step takes `taps` taps of `tile_k` channels. Windows that
overlap within a step are loaded once.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from iree.compiler import ir

from candidates.cost import ThreadDemand, scalar_time_us
from candidates.cost.access import Tile, TileReads, lanes_over
from candidates.mlir import attributes
from candidates.problem import Conv, LoopNest, Role
from candidates.space import PIPELINE, ConvForm, Knob, Knobs, Space
from candidates.space.points import Column, Mask, Points, ceil_div, divisors
from candidates.space.tiling import per_loop, spread_over, tile_sizes
from candidates.target import GpuTarget

NAME = "TileAndFuseDirect"  # the `pipeline` knob's value

_LETTERS: dict[Role, str] = {"batch": "g", "m": "m", "n": "n"}
_SIZES = ("tile_g", "tile_m", "tile_n", "tile_k", "taps", "vector_g", "vector_m", "vector_n")
_KNOBS = (
    Knob(PIPELINE, [NAME]),
    Knob.among("convolution", ConvForm),
    *(Knob(name, absent=1) for name in _SIZES),
)
_MAX_THREADS = 512
_MAX_TILES: dict[Role, int] = {"batch": 512, "m": 2048, "n": 128}
_MAX_VECTORS: dict[Role, int] = {"batch": 16, "m": 16, "n": 8}
_MAX_CHANNELS = 16
_MAX_TAPS = 32
_MAX_ACCUMULATORS = 64  # IREE keeps more in private memory
_MAX_VECTORIZED_MACS = 512
# Where IREE leaves a step as loops, LLVM unrolls no more than this, and the rest is in memory.
_MAX_SCALAR_MACS = 32
_MAX_UNROLLED_SIZE = 128  # with many loads it gives up sooner
_LOOP_PENALTY = 3
_ADDRESS_REGISTERS = 24


def direct_space(problem: Conv, target: GpuTarget) -> Space:
    points = _legal_points(problem, target).assign(pipeline=0, convolution=ConvForm.direct)
    estimate = scalar_time_us(problem, _demand(problem, target, points), target)
    return Space(_KNOBS, points, estimate, functools.partial(_lower, problem, target))


def _legal_points(problem: Conv, target: GpuTarget) -> Points:
    nest, limit = problem.nest, min(_MAX_THREADS, target.max_threads)
    points = _splits(nest, "batch").cross(_splits(nest, "n")).cross(_splits(nest, "m"))
    threads = _threads(points)
    legal = (threads <= limit) & (_accumulators(points) <= _MAX_ACCUMULATORS)
    fill = threads / (ceil_div(threads, target.subgroup_size) * target.subgroup_size)
    # Few results, as in the gradient of depthwise weights, must be spread thinly to fill the chip.
    results = math.prod(nest.volume(role) for role in _LETTERS)
    is_scarce = results < 4 * target.chip.units * target.subgroup_size
    points = points.select(legal & ((fill >= min(0.75, fill[legal].max())) | is_scarce))
    points = points.cross(_steps(nest, problem.taps, "taps", _MAX_TAPS))
    points = points.cross(_steps(nest, problem.channels, "tile_k", _MAX_CHANNELS))
    limits = np.where(_is_vectorized(problem, points), _MAX_VECTORIZED_MACS, _MAX_SCALAR_MACS)
    return points.select(_accumulators(points) * points["taps"] * points["tile_k"] <= limits)


def _splits(nest: LoopNest, role: Role) -> Points:
    """A workgroup's tiles, with their sizes along each loop, and a thread's part of the last."""
    loops, letter = _tiled_loops(nest, role), _LETTERS[role]
    extents = [nest.sizes[loop] for loop in loops] or [1]
    rows = []
    for tile in tile_sizes(extents, 1, _MAX_TILES[role], padded=True):
        last = min(tile, extents[-1])
        # A thread's part of a tile that overhangs has no fixed size, unless it is one element.
        vectors = divisors(last, _MAX_VECTORS[role] if extents[-1] % last == 0 else 1)
        rows += [(tile, vector, *spread_over(nest, loops, tile).values()) for vector in vectors]
    return Points.of_rows([f"tile_{letter}", f"vector_{letter}", *map(_column, loops)], rows)


def _steps(nest: LoopNest, loops: Sequence[int], knob: str, limit: int) -> Points:
    tiles = tile_sizes([nest.sizes[loop] for loop in loops] or [1], 1, limit)
    rows = ((tile, *spread_over(nest, loops, tile).values()) for tile in tiles)
    return Points.of_rows([knob, *map(_column, loops)], rows)


def _tiled_loops(nest: LoopNest, role: Role) -> list[int]:
    return [loop for loop in nest.loops(role) if loop not in nest.dynamic]


def _column(loop: int) -> str:
    return f"loop_{loop}"


def _accumulators(points: Points) -> Column:
    return points["vector_g"] * points["vector_m"] * points["vector_n"]


def _threads(points: Points) -> Column:
    return points["tile_g"] * points["tile_m"] * points["tile_n"] // _accumulators(points)


def _is_vectorized(problem: Conv, points: Points) -> Mask:
    """IREE vectorizes a step within one row of taps, if the op has a named convolution's form."""
    nest, (image, weights, result) = problem.nest, problem.tensors
    taps, channels, depth = problem.taps, problem.channels, nest.batch
    pixels = nest.m[1:]
    if len(nest.m) != len(taps) + 1 or len(taps) > 2:
        forms = []
    elif depth:
        forms = [((nest.m[0], *pixels, *depth), (*taps, *depth))]
    else:
        channels_last = (nest.m[0], *pixels, *channels), (*taps, *channels, *nest.n)
        channels_first = (nest.m[0], *channels, *pixels), (*nest.n, *channels, *taps)
        forms = [channels_last, channels_first] if nest.n and channels else []
    is_named = (image.loops, weights.loops) in forms and result.loops[0] == nest.m[0]
    return is_named & (points["taps"] <= math.prod(nest.sizes[tap] for tap in taps[-1:]))


def _demand(problem: Conv, target: GpuTarget, points: Points) -> ThreadDemand:
    nest, size = problem.nest, math.ceil(problem.input_bytes)
    parallel = sorted(loop for role in _LETTERS for loop in _tiled_loops(nest, role))
    workgroup: Tile = {loop: points[_column(loop)] for loop in parallel}
    thread: dict[int, Column | int] = dict.fromkeys(parallel, 1)
    thread |= {loop: points[_column(loop)] for loop in nest.k}
    for role, letter in _LETTERS.items():
        thread |= dict.fromkeys(_tiled_loops(nest, role)[-1:], points[f"vector_{letter}"])
    grid = {loop: workgroup[loop] // thread[loop] for loop in parallel}
    lanes = lanes_over(grid, parallel, target.subgroup_size)
    *inputs, result = operands = [TileReads(tensor, size) for tensor in problem.tensors]

    depth, accumulators = points["taps"] * points["tile_k"], _accumulators(points)
    steps = nest.volume("k") / depth
    loaded = sum(reads.elements(thread) for reads in inputs)
    is_vectorized = _is_vectorized(problem, points)
    # Outside a vectorized step, a multiplication and an addition are not fused.
    arithmetic = accumulators * depth * np.where(is_vectorized, 1, 2)
    work = arithmetic + loaded * (size < 4) + sum(reads.loads(thread) for reads in inputs)
    is_unrolled = is_vectorized | (arithmetic + 3 * loaded <= _MAX_UNROLLED_SIZE)
    steps = steps * np.where(is_unrolled, 1, _LOOP_PENALTY)
    whole = {**workgroup, **{loop: nest.sizes[loop] for loop in nest.k}}
    return ThreadDemand(
        workgroups=math.prod(
            ceil_div(nest.sizes[loop], workgroup.get(loop, 1))
            for role in _LETTERS
            for loop in nest.loops(role)
        )
        * np.ones_like(accumulators),
        threads=_threads(points),
        registers=np.asarray(_ADDRESS_REGISTERS + accumulators + loaded * size / 4),
        steps=0.5 * steps + 0.5,  # most steps find their operands in a cache
        instructions=steps * (work + 10) + accumulators + result.loads(thread) + 40,
        line_reads=steps * sum(reads.line_reads(thread, lanes) for reads in inputs)
        + result.line_reads(thread, lanes),
        cache_bytes=np.asarray(sum(reads.sector_bytes(whole) for reads in operands)),
    )


def _lower(problem: Conv, target: GpuTarget, knobs: Knobs) -> ir.Attribute:
    nest, size = problem.nest, {name: int(knobs[name]) for name in _SIZES}
    workgroup = dict.fromkeys([*nest.batch, *nest.m, *nest.n], 1)
    thread = workgroup.copy()
    for role, letter in _LETTERS.items():
        workgroup |= spread_over(nest, _tiled_loops(nest, role), size[f"tile_{letter}"])
        thread |= dict.fromkeys(_tiled_loops(nest, role)[-1:], size[f"vector_{letter}"])
    step = spread_over(nest, problem.taps, size["taps"])
    step |= spread_over(nest, problem.channels, size["tile_k"])
    config = {
        "workgroup": per_loop(nest, workgroup),
        "thread": per_loop(nest, thread),
        "reduction": per_loop(nest, step),
    }
    threads = math.prod(workgroup.values()) // math.prod(thread.values())
    return attributes.gpu_compilation_info("TileAndFuse", config, threads, target.subgroup_size)
