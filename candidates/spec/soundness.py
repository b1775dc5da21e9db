"""Tells a config that cannot be right for a problem, wherever it came from.

The spaces offer none, but a store or a spec may hold one.
"""

from iree.compiler import ir

from candidates import mlir
from candidates.mlir import attributes
from candidates.problem import Contraction, Problem
from candidates.recipes.geometry import CHUNK_BYTES
from candidates.recipes.lowering import is_written_for, recipe_knobs


@mlir.context()
def why_unsound(problem: Problem, config: str) -> str | None:
    """Whether the config computes something other than the op's body."""
    if not isinstance(problem, Contraction) or problem.body.is_plain_and_signed:
        return None
    info, body = ir.Attribute.parse(config), problem.body
    if recipe_knobs(config):
        way = None if body.is_plain and is_written_for(problem, config) else "recipe"
    elif attributes.config_entry(info, "mma_kind") is not None:
        way = "matrix instruction"
    elif "use_igemm_convolution = true" in config:
        way = "implicit GEMM"
    elif not body.is_plain and _pads_k(problem, attributes.config_entry(info, "padding")):
        return "its config pads the sum with zeros, which change this op's result"
    else:
        return None
    own = "has unsigned inputs" if body.is_plain else "computes something else"
    return way and f"its {way} sums signed products, and the op {own}"


def why_it_may_fault(problem: Problem, config: str) -> str | None:
    """For a recipe whose entry does not check how its operands lie in memory."""
    if not recipe_knobs(config):
        return None
    if not is_written_for(problem, config):
        return "its recipe was written for other inputs, or for ones that lie otherwise in memory"
    for part in problem.slices:
        has_vectors = part.sizes[-1] * mlir.bit_width(part.element_type) % (8 * CHUNK_BYTES) == 0
        if has_vectors and not part.has_rows_aligned_to(CHUNK_BYTES):
            return f"its recipe needs rows aligned to {CHUNK_BYTES} bytes, and some are not"
    return None


def _pads_k(problem: Problem, padding: ir.ArrayAttr | None) -> bool:
    nest, tile = problem.nest, [size.value for size in padding or ()]
    return bool(tile) and not all(nest.is_divided_by(k, max(tile[k], 1)) for k in nest.k)
