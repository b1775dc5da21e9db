"""Readies a standalone dispatch for a compile that must give it the kernel of its model."""

from iree.compiler import ir

from candidates import mlir
from candidates.problem.recognition.products import is_strided_contraction
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.failures import Failure


def as_in_model(
    program: str, toolchain: Toolchain, compiler: Compiler
) -> tuple[str, list[str]] | Failure:
    """What to compile, with the flags to add.

    One of IREE's global optimizations reaches into dispatches, and takes the steps out of a
    strided contraction. It spared this one in its model, where another op computes the input.
    """
    if not _has_strided_contraction(program):
        return program, []
    wrapped = compiler.run(program, [*toolchain.flags, "--compile-to=abi"])
    return wrapped if isinstance(wrapped, Failure) else (wrapped.decode(), ["--compile-from=flow"])


@mlir.context()
def _has_strided_contraction(program: str) -> bool:
    module = ir.Module.parse(program)
    return any(map(is_strided_contraction, mlir.nested_ops(module.operation, "linalg.generic")))
