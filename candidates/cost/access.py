"""What it costs to read a tile of an operand straight from global memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from candidates.cost import LINE_BYTES, SECTOR_BYTES
from candidates.problem import Tensor
from candidates.space.points import Column, Floats, ceil_div

# A size along each loop, at every point. A loop that is left out has a size of 1.
Tile = Mapping[int, Column | int]

WIDEST_LOAD_BYTES = 16


@dataclass(frozen=True)
class TileReads:
    tensor: Tensor
    element_bytes: int

    def elements(self, tile: Tile) -> Column:
        """Windows that overlap count once."""
        return np.asarray(math.prod(self._extents(tile)))

    def loads(self, tile: Tile) -> Floats:
        """The instructions of a thread that reads this tile."""
        return self.elements(tile) * self.element_bytes / self._load_bytes(tile)

    def line_reads(self, tile: Tile, lanes: Tile) -> Floats:
        """The cache lines that those instructions touch, where `lanes` lie side by side."""
        whole = {loop: size * lanes.get(loop, 1) for loop, size in tile.items()}
        run, own_run = self._run(whole), self._run(tile)
        runs = (self.elements(whole) / run) / (self.elements(tile) / own_run)
        lines = np.maximum(runs, 1) * ceil_div(run * self.element_bytes, LINE_BYTES)
        return np.asarray(self.loads(tile) * np.minimum(lines, self.elements(lanes)))

    def sector_bytes(self, tile: Tile) -> Floats:
        run = self._run(tile)
        sectors = ceil_div(run * self.element_bytes, SECTOR_BYTES)
        return np.asarray(self.elements(tile) / run * sectors * SECTOR_BYTES)

    def _extents(self, tile: Tile) -> list[Column]:
        extents = []
        for terms in self.tensor.subscripts:
            span = 1 + sum((tile.get(loop, 1) - 1) * step for loop, step in terms)
            extents.append(np.minimum(span, math.prod(tile.get(loop, 1) for loop, _ in terms)))
        return extents

    def _run(self, tile: Tile) -> Column:
        """How many of the tile's elements lie in a row. A whole axis runs on into the next."""
        run, is_whole = np.asarray(1), np.asarray(True)
        for extent, size in zip(self._extents(tile)[::-1], self.tensor.shape[::-1], strict=True):
            run = run * np.where(is_whole, extent, 1)
            is_whole = is_whole & (extent >= size)
        return run

    def _load_bytes(self, tile: Tile) -> Column:
        """A load must be aligned to its size, wherever a tile or a row starts."""
        starts = [tile.get(loop, 1) * step for loop, step in self.tensor.subscripts[-1][:1]]
        aligned = np.gcd(math.prod(starts), self.tensor.shape[-1]) * self.element_bytes
        return np.asarray(np.gcd(aligned, WIDEST_LOAD_BYTES))


def lanes_over(threads: Tile, order: Sequence[int], subgroup_size: int) -> Tile:
    """How one subgroup lies in a grid of threads, whose last loop in `order` runs fastest."""
    lanes, left = {}, np.asarray(subgroup_size)
    for loop in reversed(order):
        lanes[loop] = np.minimum(threads.get(loop, 1), left)
        left = ceil_div(left, lanes[loop])
    return lanes
