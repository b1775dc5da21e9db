"""The points that IREE compiles in reasonable time, in three forms of loop nest.

plain    for m, n: for k               a register tile runs through the whole of k
blocked  for cache_k: for m, n: for k  a task's register tiles share a slice of each input
packed   for cache_k: for m            see `packing`
"""

from candidates.problem import Role
from candidates.space.points import Points, divisors, powers_of_two
from candidates.spaces.cpu.geometry import Geometry
from candidates.spaces.cpu.knobs import Edges
from candidates.spaces.cpu.packing import MAX_BLOCK_VECTORS, packed_points

_MAX_TILE = 256
_MAX_VECTOR = 64
_MAX_VECTOR_K = 16
# More vector operations than this in one step take seconds to compile.
_MAX_UNROLLED_VECTORS = 256
# Accumulators fill half of the registers with 4 or 8 rows, and most with these.
_FULL_ROWS = (6, 12)
_CACHE_K = (64, 128, 256)


def legal_points(geometry: Geometry) -> Points:
    plain = _plain_points(geometry)
    if geometry.is_conv:  # its pipeline has no cache levels
        return plain
    parts = [plain, _masked(geometry, plain), _blocked(geometry, plain), packed_points(geometry)]
    return Points.concatenate(parts)


def _plain_points(geometry: Geometry) -> Points:
    depths = {*divisors(geometry.extent("k"), _MAX_VECTOR_K)}
    if not geometry.is_conv:
        depths.update(powers_of_two(min(geometry.extent("k"), _MAX_VECTOR_K)))
    points = _splits(geometry, "m").cross(_splits(geometry, "n")).vary(vector_k=sorted(depths))
    accumulators = geometry.registers(points, "vector")
    # LLVM takes a vector of several registers apart unless its width is a power of two.
    width = points[f"vector_{geometry.along}"]
    points = points.select(
        ((width < geometry.lanes) | (width & (width - 1) == 0))
        & (accumulators <= geometry.target.vector_registers)
        & (accumulators * points["vector_k"] <= _MAX_UNROLLED_VECTORS)
    )
    return points.assign(cache_m=0, cache_n=0, cache_k=0, edges=Edges.peeled)


def _splits(geometry: Geometry, role: Role) -> Points:
    """Each size of a task along one role, with each size of a register tile in it."""
    extent = geometry.extent(role)
    exact, limit = divisors(extent, _MAX_TILE), min(extent, _MAX_TILE)
    tiles, uneven = {*exact}, set()
    if not geometry.is_conv:  # only the GEMM pipeline peels off partial tiles
        tiles.update(powers_of_two(limit))
        if role == geometry.across:
            tiles.update(3 * size for size in powers_of_two(limit // 3))
            # What is left over in a task of a fixed size has a fixed size too, and needs no mask.
            uneven = {(tile, rows) for tile in exact for rows in _FULL_ROWS if tile > 2 * rows}
    even = {(tile, vector) for tile in tiles for vector in divisors(tile, _MAX_VECTOR)}
    return Points.of_rows([f"tile_{role}", f"vector_{role}"], sorted(even | uneven))


def _masked(geometry: Geometry, plain: Points) -> Points:
    """Only lanes are worth masking: a mask on rows or on k puts the accumulators on the stack."""
    along, across = geometry.along, geometry.across
    rows = plain[f"tile_{across}"]
    return plain.select(
        (geometry.extent(along) % plain[f"vector_{along}"] != 0)
        & (geometry.extent(across) % rows == 0)
        & (rows % plain[f"vector_{across}"] == 0)
        & (geometry.extent("k") % plain["vector_k"] == 0)
    ).assign(edges=Edges.masked)


def _blocked(geometry: Geometry, plain: Points) -> Points:
    task, accumulators = geometry.registers(plain, "tile"), geometry.registers(plain, "vector")
    # A slice pays only if several register tiles share it.
    points = plain.select((task <= MAX_BLOCK_VECTORS) & (task >= 4 * accumulators))
    points = points.vary(cache_k=[depth for depth in _CACHE_K if depth < geometry.extent("k")])
    return points.select(points["cache_k"] % points["vector_k"] == 0)
