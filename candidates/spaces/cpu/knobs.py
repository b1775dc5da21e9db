"""The knobs of the CPU's space. A cache tile of 0 leaves its loop as it is."""

from enum import IntEnum

from candidates.space import Knob


class Edges(IntEnum):
    """What becomes of a register tile that overhangs the problem."""

    peeled = 0
    masked = 1


KNOBS = (
    *map(Knob, ("tile_m", "tile_n", "vector_m", "vector_n", "vector_k")),
    *map(Knob, ("cache_m", "cache_n", "cache_k")),
    Knob.among("edges", Edges),
)
