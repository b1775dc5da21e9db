"""Points that make IREE pack an input, although its pipeline has no option for that.

Take a block of the result that is one register tile wide, and let `cache_k` equal `vector_k`. The
innermost loop then walks the block's rows, and reads the same panel of one input at every turn.
IREE hoists that read with its transposition, and LLVM spills the panel to the stack in order.

IREE hoists only out of a loop that is sure to run, so the block must have a fixed size. Where
tasks cannot cut a side evenly, each takes all of that side, and a peeled cache loop cuts it.
"""

from candidates.space.points import Points, ceil_div, divisors
from candidates.spaces.cpu.geometry import Geometry
from candidates.spaces.cpu.knobs import Edges

# Under a `cache_k`, the result's zeroing and its epilogue are unrolled over the whole block. IREE
# refuses 512 vectors, and at this size an epilogue such as GELU already compiles for seconds.
MAX_BLOCK_VECTORS = 256

_MIN_BLOCK_ROWS = 16
_CACHE_ROWS = (32, 64, 128, 256)
_VECTOR_ROWS = (2, 3, 4, 5, 6, 8, 12)
_ROW_VECTORS = (1, 2, 4)
_DEPTHS = (8, 16, 24, 32)
# Compile time climbs steeply beyond these.
_MAX_PANEL_VECTORS = 64
_MAX_UNROLLED_VECTORS = 320


def packed_points(geometry: Geometry) -> Points:
    along, across = geometry.along, geometry.across
    depths = [depth for depth in _DEPTHS if depth < geometry.extent("k")]
    points = _row_splits(geometry).cross(_column_splits(geometry))
    points = points.cross(Points.of_rows(["cache_k", "vector_k"], zip(depths, depths, strict=True)))
    vectors = ceil_div(points[f"vector_{along}"], geometry.lanes)
    accumulators = geometry.registers(points, "vector")
    return points.select(
        # IREE peels only the three innermost loops, and rows and k take two of them.
        ((points["cache_m"] == 0) | (points["cache_n"] == 0))
        & (geometry.block(points, across) * vectors <= MAX_BLOCK_VECTORS)
        & (accumulators <= geometry.target.vector_registers)
        & (vectors * points["vector_k"] <= _MAX_PANEL_VECTORS)
        & (accumulators * points["vector_k"] <= _MAX_UNROLLED_VECTORS)
    ).assign(edges=Edges.peeled)


def _row_splits(geometry: Geometry) -> Points:
    role = geometry.across
    extent = geometry.extent(role)
    tiles = [tile for tile in divisors(extent, MAX_BLOCK_VECTORS) if tile >= _MIN_BLOCK_ROWS]
    splits = [(tile, 0, rows) for tile in tiles for rows in _VECTOR_ROWS]
    for limit in (limit for limit in _CACHE_ROWS if limit < extent):
        for rows in _VECTOR_ROWS:
            # The rows after the last whole block are not packed, so leave as few as possible.
            blocks = range(limit - limit % rows, limit // 2, -rows)
            block = min(blocks, key=lambda block: extent % block)
            if extent % block:
                splits.append((extent, block, rows))
    return Points.of_rows([f"tile_{role}", f"cache_{role}", f"vector_{role}"], splits)


def _column_splits(geometry: Geometry) -> Points:
    role = geometry.along
    extent = geometry.extent(role)
    widths = (vectors * geometry.lanes for vectors in _ROW_VECTORS)
    splits = (
        (extent, width, width) if extent % width else (width, 0, width)
        for width in widths
        if width <= extent
    )
    return Points.of_rows([f"tile_{role}", f"cache_{role}", f"vector_{role}"], splits)
