"""The points that IREE compiles in reasonable time, in three forms of loop nest.

plain    for m, n: for k               a register tile runs through the whole of k
blocked  for cache_k: for m, n: for k  a task's register tiles share a slice of each input
packed   for cache_k: for m            IREE packs an input, though it has no option for that

To pack, a block of the result is one register tile wide, and `cache_k` equals `vector_k`. The
innermost loop then goes down the block's rows, and reads one panel of an input at every turn.
IREE hoists that read with its transposition, and LLVM spills the panel to the stack in order.

IREE hoists only out of a loop that is sure to run, so the block must have a fixed size. Where
tasks cannot cut a side evenly, each takes all of that side, and a peeled cache loop cuts it.
"""

from candidates.problem import Role
from candidates.space.points import Points, ceil_div, divisors, powers_of_two
from candidates.spaces.cpu.layout import Edges, Layout

_MAX_TILE = 256
_MAX_VECTOR = 64
_MAX_VECTOR_K = 16
# More vector operations than this in one step take seconds to compile.
_MAX_UNROLLED_VECTORS = 256
# Accumulators fill half of the registers with 4 or 8 rows, and most with these.
_FULL_ROWS = (6, 12)
_CACHE_K = (64, 128, 256)

# Under a `cache_k`, the result's zeroing and its epilogue are unrolled over the whole block. IREE
# refuses 512 vectors, and at this size an epilogue such as GELU already compiles for seconds.
_MAX_BLOCK_VECTORS = 256

_MIN_BLOCK_ROWS = 16
_CACHE_ROWS = (32, 64, 128, 256)
_VECTOR_ROWS = (2, 3, 4, 5, 6, 8, 12)
_ROW_VECTORS = (1, 2, 4)
_DEPTHS = (8, 16, 24, 32)
# Compile time climbs steeply beyond these.
_MAX_PANEL_VECTORS = 64
_MAX_PACKED_VECTORS = 320


def legal_points(layout: Layout) -> Points:
    plain = _plain_points(layout)
    if layout.is_conv:  # its pipeline has no cache levels
        return plain
    parts = [plain, _masked(layout, plain), _blocked(layout, plain), _packed_points(layout)]
    return Points.concatenate(parts)


def _plain_points(layout: Layout) -> Points:
    depths = {*divisors(layout.extent("k"), _MAX_VECTOR_K)}
    if not layout.is_conv:
        depths.update(powers_of_two(min(layout.extent("k"), _MAX_VECTOR_K)))
    points = _splits(layout, "m").cross(_splits(layout, "n")).vary(vector_k=sorted(depths))
    accumulators = layout.registers(points, "vector")
    # LLVM takes a vector of several registers apart unless its width is a power of two.
    width = points[f"vector_{layout.along}"]
    points = points.select(
        ((width < layout.lanes) | (width & (width - 1) == 0))
        & (accumulators <= layout.target.vector_registers)
        & (accumulators * points["vector_k"] <= _MAX_UNROLLED_VECTORS)
    )
    return points.assign(cache_m=0, cache_n=0, cache_k=0, edges=Edges.peeled)


def _splits(layout: Layout, role: Role) -> Points:
    """Each size of a task along one role, with each size of a register tile in it."""
    extent = layout.extent(role)
    exact, limit = divisors(extent, _MAX_TILE), min(extent, _MAX_TILE)
    tiles, uneven = {*exact}, set()
    if not layout.is_conv:  # only the GEMM pipeline peels off partial tiles
        tiles.update(powers_of_two(limit))
        if role == layout.across:
            tiles.update(3 * size for size in powers_of_two(limit // 3))
            # What is left over in a task of a fixed size has a fixed size too, and needs no mask.
            uneven = {(tile, rows) for tile in exact for rows in _FULL_ROWS if tile > 2 * rows}
    even = {(tile, vector) for tile in tiles for vector in divisors(tile, _MAX_VECTOR)}
    return Points.of_rows([f"tile_{role}", f"vector_{role}"], sorted(even | uneven))


def _masked(layout: Layout, plain: Points) -> Points:
    """Only lanes are worth masking: a mask on rows or on k puts the accumulators on the stack."""
    along, across = layout.along, layout.across
    rows = plain[f"tile_{across}"]
    return plain.select(
        (layout.extent(along) % plain[f"vector_{along}"] != 0)
        & (layout.extent(across) % rows == 0)
        & (rows % plain[f"vector_{across}"] == 0)
        & (layout.extent("k") % plain["vector_k"] == 0)
    ).assign(edges=Edges.masked)


def _blocked(layout: Layout, plain: Points) -> Points:
    task, accumulators = layout.registers(plain, "tile"), layout.registers(plain, "vector")
    # A slice pays only if several register tiles share it.
    points = plain.select((task <= _MAX_BLOCK_VECTORS) & (task >= 4 * accumulators))
    points = points.vary(cache_k=[depth for depth in _CACHE_K if depth < layout.extent("k")])
    return points.select(points["cache_k"] % points["vector_k"] == 0)


def _packed_points(layout: Layout) -> Points:
    along, across = layout.along, layout.across
    depths = [depth for depth in _DEPTHS if depth < layout.extent("k")]
    points = _row_splits(layout).cross(_column_splits(layout))
    points = points.cross(Points.of_rows(["cache_k", "vector_k"], zip(depths, depths, strict=True)))
    vectors = ceil_div(points[f"vector_{along}"], layout.lanes)
    accumulators = layout.registers(points, "vector")
    return points.select(
        # IREE peels only the three innermost loops, and rows and k take two of them.
        ((points["cache_m"] == 0) | (points["cache_n"] == 0))
        & (layout.block(points, across) * vectors <= _MAX_BLOCK_VECTORS)
        & (accumulators <= layout.target.vector_registers)
        & (vectors * points["vector_k"] <= _MAX_PANEL_VECTORS)
        & (accumulators * points["vector_k"] <= _MAX_PACKED_VECTORS)
    ).assign(edges=Edges.peeled)


def _row_splits(layout: Layout) -> Points:
    role = layout.across
    extent = layout.extent(role)
    tiles = [tile for tile in divisors(extent, _MAX_BLOCK_VECTORS) if tile >= _MIN_BLOCK_ROWS]
    splits = [(tile, 0, rows) for tile in tiles for rows in _VECTOR_ROWS]
    for limit in (limit for limit in _CACHE_ROWS if limit < extent):
        for rows in _VECTOR_ROWS:
            # The rows after the last whole block are not packed, so leave as few as possible.
            blocks = range(limit - limit % rows, limit // 2, -rows)
            block = min(blocks, key=lambda block: extent % block)
            if extent % block:
                splits.append((extent, block, rows))
    return Points.of_rows([f"tile_{role}", f"cache_{role}", f"vector_{role}"], splits)


def _column_splits(layout: Layout) -> Points:
    role = layout.along
    extent = layout.extent(role)
    widths = (vectors * layout.lanes for vectors in _ROW_VECTORS)
    splits = (
        (extent, width, width) if extent % width else (width, 0, width)
        for width in widths
        if width <= extent
    )
    return Points.of_rows([f"tile_{role}", f"cache_{role}", f"vector_{role}"], splits)
