"""How a product's loops move through its inputs, and so how each gets to shared memory."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from candidates.cost import SECTOR_BYTES
from candidates.problem import INPUT_ROLES, Problem, Role, Tensor
from candidates.recipes.geometry import CHUNK_BYTES, Size
from candidates.recipes.geometry.tiles import overhang_loop, tiled_loops


@dataclass(frozen=True)
class LoopIterator:
    """Several loops counted by one flat index, and how each moves through a buffer."""

    sizes: tuple[int, ...]  # outermost first
    strides: tuple[int, ...]

    @staticmethod
    def through(tensor: Tensor, sizes: Mapping[int, int]) -> "LoopIterator":
        """A loop that goes on where the next one ends is merged with it."""
        loops: list[tuple[int, int]] = []
        for loop, size in sizes.items():
            stride = tensor.stride(loop)
            if loops and loops[-1][1] == size * stride:
                loops[-1] = loops[-1][0] * size, stride
            elif size > 1:
                loops.append((size, stride))
        return LoopIterator(*zip(*loops or [(1, 0)], strict=True))

    @property
    def length(self) -> int:
        return math.prod(self.sizes)

    @property
    def reach(self) -> int:
        """The offset of its last element."""
        return sum((size - 1) * step for size, step in zip(self.sizes, self.strides, strict=True))

    def is_in_runs(self, run: int, may_end_short: bool = False) -> bool:
        """Whether it moves through whole runs of so many neighbouring elements."""
        is_whole = self.sizes[-1] % run == 0 or (may_end_short and len(self.sizes) == 1)
        return self.strides[-1] == 1 and is_whole


class ReadOrder(Enum):
    """What the rows of an input's stages are read along."""

    ALONG_K = auto()
    ACROSS_K = auto()  # and they are transposed on their way to the tensor cores
    GATHERED = auto()  # nothing; elements pass through registers, and are stored along k


@dataclass(frozen=True)
class Route:
    access: ReadOrder
    # What one asynchronous copy moves. Without one, the input passes through registers.
    copy_bytes: int = 0

    @property
    def is_shifted(self) -> bool:
        return not self.copy_bytes and self.access is not ReadOrder.GATHERED


def splits_sectors(problem: Problem, role: Role) -> bool:
    """Whether some rows start in the middle of the 32 bytes that L2 hands out at a time."""
    tensor, size = input_of(problem, role), problem.input_bits // 8
    strides = map(tensor.stride, range(len(problem.nest.sizes)))
    return any(stride > 1 and stride * size % SECTOR_BYTES for stride in strides)


def k_iterator(problem: Problem, role: Role) -> LoopIterator:
    """Sums may run in any order, so k follows the order in which the rhs is stored."""
    loops = sorted(problem.nest.k, key=problem.tensors[1].stride, reverse=True)
    return _whole_iterator(problem, role, loops)


def has_static_strides(problem: Problem) -> bool:
    """Whether all that a tile moves through has a fixed stride."""
    nest = problem.nest
    return nest.is_static("k") and all(
        input_of(problem, role).has_static_stride(loop)
        for role in INPUT_ROLES
        for loop in (*nest.k, *tiled_loops(nest, role))
    )


def input_of(problem: Problem, role: Role) -> Tensor:
    """The lhs for role m, and the rhs for role n."""
    return problem.tensors[INPUT_ROLES.index(role)]


def can_take(problem: Problem, role: Role, route: Route) -> bool:
    """Whether an input has the runs, and the alignment, that this route copies."""
    nest, width = problem.nest, problem.input_bits
    run, loops = (route.copy_bytes or CHUNK_BYTES) * 8 // width, nest.loops(role)
    k, free = k_iterator(problem, role), _whole_iterator(problem, role, tiled_loops(nest, role))
    if route.access is ReadOrder.ALONG_K:  # what is left of k after its whole steps is gathered
        along, across, is_in_runs = k, free, k.is_in_runs(run, may_end_short=True)
    else:
        may_overhang = overhang_loop(nest, role) == loops[-1]
        # Tiles that divide the loops are whole chunks wide, whatever is copied at a time.
        tile_run = run if may_overhang else CHUNK_BYTES * 8 // width
        is_in_runs = free.is_in_runs(tile_run, may_end_short=may_overhang)
        along, across = free, k
    untiled = {*nest.batch, *loops} - {*tiled_loops(nest, role)}
    others = _whole_iterator(problem, role, untiled)
    is_aligned = all(
        step % run == 0 for step in (*along.strides[:-1], *across.strides, *others.strides)
    )
    return is_in_runs and (is_aligned or route.is_shifted)


def _whole_iterator(problem: Problem, role: Role, loops: Iterable[int]) -> LoopIterator:
    """A dynamic loop gets a small, odd size, so that nothing relies on its typical one."""
    nest = problem.nest
    sizes = {loop: 3 if loop in nest.dynamic else nest.sizes[loop] for loop in loops}
    return LoopIterator.through(input_of(problem, role), sizes)


def stage_shape(access: ReadOrder, free: Size, k: Size, element_bytes: int) -> tuple[Size, Size]:
    """A stage's rows, and the chunks in each. A row is what one copy or gather runs along."""
    rows, width = (k, free) if access is ReadOrder.ACROSS_K else (free, k)
    return rows, width * element_bytes // CHUNK_BYTES


def shared_taps(k: LoopIterator, tile_k: int, chunk: int) -> int:
    """How many gathered elements share an address: a filter's row, if steps hold whole ones."""
    if len(k.sizes) == 1:
        return chunk
    taps = k.sizes[-1]
    is_whole = taps <= chunk and tile_k % math.lcm(taps, chunk) == 0
    return taps if is_whole else math.gcd(taps, chunk)
