"""Compiles a dispatch for the CPU as plain loops, without the tiles and vectors of its default."""

from collections.abc import Callable

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import attributes
from candidates.mlir.indexing import affine_maps, loops_in, operand_subscripts, reduced_loops
from candidates.problem import Attention
from candidates.problem.recognition import roots_of
from tuner.compiler.harness import STAGE
from tuner.failures import Failure

# By this stage IREE has rebuilt the ops that would lose a config, such as a softmax.
_CONFIGURED = "executable-configurations"
_CONFIG, _TRANSLATION = "lowering_config", "translation_info"


def compile_as_scalar_loops(
    harness: str, compile_from: Callable[..., bytes | Failure]
) -> bytes | Failure:
    """`compile_from` takes a program, the stage that it is at, and further flags."""
    configured = compile_from(harness, STAGE, f"--compile-to={_CONFIGURED}")
    if isinstance(configured, Failure):
        return configured
    try:
        return compile_from(_with_scalar_config(configured), _CONFIGURED)
    except UntunableError as reason:
        return Failure.of_compile(str(reason))


@mlir.context()
def _with_scalar_config(configured: bytes) -> str:
    module = ir.Module.parse(configured)
    (function,) = mlir.nested_ops(module.operation, "func.func")
    for op in mlir.nested_ops(function):
        if _CONFIG in op.attributes:
            del op.attributes[_CONFIG]
    kind, roots = roots_of(function)
    if not roots:
        raise UntunableError("the CPU backend leaves it no op to configure")
    config = _attention_config(roots[-1]) if kind == Attention.kind else _config(roots[-1])
    info = iree_codegen.CompilationInfoAttr(config)
    roots[-1].attributes[_CONFIG] = info.lowering_config
    function.attributes[_TRANSLATION] = info.translation_info
    return str(module)


def _config(root: ir.Operation) -> ir.Attribute:
    """A task for each of its results, so that no temporary outgrows the stack."""
    reduced, loops = reduced_loops(root), range(affine_maps(root)[0].n_dims)
    tiles = {"distribution": [int(loop not in reduced) for loop in loops]}
    return attributes.cpu_compilation_info("Default", tiles, peel_loops=False)


def _attention_config(root: ir.Operation) -> ir.Attribute:
    """Only one pipeline lowers an attention. Here it takes one query and one key at a time."""
    query, _, value, *_, row = operands = list(map(loops_in, operand_subscripts(root)))
    result, loops = operands[-len(root.results)], range(affine_maps(root)[0].n_dims)
    tiles = {
        "distribution": [int(loop in row) for loop in loops],
        "vector_common_parallel": [int(loop in row) for loop in loops],
        "vector_reduction": [int(loop in value - result - query) for loop in loops],
    }
    return attributes.cpu_compilation_info("LinalgExtTileAndVectorize", tiles, peel_loops=False)
