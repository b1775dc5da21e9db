"""The named steps that every recipe shares: IREE's own passes, on either side of the main loop.

The passes are those of `TileAndFuse` that a tile and its epilogue need, in that pipeline's order.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from candidates.space import Order


@dataclass(frozen=True)
class Pass:
    name: str
    options: Mapping[str, bool | int | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Patterns:
    """Rewrites that have no pass of their own."""

    name: str
    options: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    name: str
    purpose: str
    actions: tuple[Pass | Patterns, ...]


_TEMPORARY_BYTES = 256  # more than any piece needs, and less than any recipe's shared memory
_CLEAN_UP = Pass("canonicalize"), Pass("cse")


def _tiling(name: str, purpose: str, transpose: bool) -> Step:
    tile = "iree-codegen-tile-and-distribute-to-workgroups-using-forall-op"
    passes = Pass("iree-convert-accgemm-to-gemm"), Pass(tile, {"transpose-workgroup": transpose})
    return Step(name, purpose, passes)


TILE = _tiling("tile_to_workgroups", "Gives each workgroup one tile of the result.", False)
TILE_TRANSPOSED = _tiling(
    "tile_to_workgroups_transposed",
    "Gives each workgroup one tile of the result, walking down its columns.",
    True,
)
TILE_EPILOGUE = Step(
    "tile_epilogue",
    "Gives each thread 16-byte pieces of the tile's rows, so that stores are coalesced.",
    (
        *_CLEAN_UP,
        Pass("iree-codegen-gpu-apply-tiling-level", {"tiling-level": "thread"}),
        Pass("iree-codegen-gpu-greedily-distribute-to-threads"),
    ),
)
# Only this level makes a loop that can be unrolled. IREE does not mind that nothing is reduced.
WALK_COLUMNS = Step(
    "walk_columns",
    "Where rows are ragged, a thread's piece is part of a column, an element at a time.",
    (Pass("iree-codegen-gpu-apply-tiling-level", {"tiling-level": "reduction"}),),
)
VECTORIZE_EPILOGUE = Step(
    "vectorize_epilogue",
    "Turns each piece into one vector.",
    (
        Patterns("tensor.fold_tensor_empty"),  # a temporary need only hold one piece
        *_CLEAN_UP,
        Pass("iree-codegen-generic-vectorization", {"vectorize-map-store": True}),
        Pass("iree-codegen-optimize-tensor-insert-extract-slices", {"fold-identity-slices": True}),
        *_CLEAN_UP,
    ),
)
BUFFERIZE = Step(
    "bufferize",
    "Turns the remaining tensors into buffers.",
    (
        Pass("iree-eliminate-empty-tensors"),
        Pass("empty-tensor-to-alloc-tensor"),
        Pass("iree-codegen-gpu-infer-memory-space"),
        Pass("iree-codegen-iree-comprehensive-bufferize"),
        Pass("iree-codegen-inject-assume-alignment"),
        *_CLEAN_UP,
    ),
)
DISTRIBUTE_EPILOGUE = Step(
    "distribute_epilogue",
    "Maps the epilogue's pieces to threads.",
    (
        Pass("iree-linalg-ext-decompose-map-store"),
        Pass("iree-codegen-normalize-loop-bounds", {"normalize-for": False}),
        Pass("iree-codegen-gpu-distribute-forall"),
        Pass("iree-codegen-fold-memref-alias-ops"),
        *_CLEAN_UP,
        Pass("iree-codegen-optimize-vector-transfer"),
    ),
)
# Bufferizing by pass name allocates them with the device's `malloc`, which is slow and runs out.
STACK_TEMPORARIES = Step(
    "stack_temporaries",
    "Puts on the stack whatever an epilogue that was not vectorized holds between its ops.",
    (
        Pass("iree-codegen-pad-dynamic-alloc"),
        Pass("iree-codegen-hoist-statically-bound-allocations"),
        Patterns("memref.alloc_to_alloca", {"size_limit": _TEMPORARY_BYTES}),
    ),
)
AFTER_MAIN_LOOP = (
    TILE_EPILOGUE,
    WALK_COLUMNS,
    VECTORIZE_EPILOGUE,
    BUFFERIZE,
    DISTRIBUTE_EPILOGUE,
    STACK_TEMPORARIES,
)


def for_order(order: Order) -> tuple[Step, ...]:
    """The first comes before the main loop."""
    return TILE_TRANSPOSED if order is Order.transposed else TILE, *AFTER_MAIN_LOOP
