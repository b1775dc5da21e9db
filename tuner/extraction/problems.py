"""Reads a standalone dispatch's problem from the form of it that a spec's matchers will see."""

from collections.abc import Sequence

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem import PartialSum, Problem
from candidates.problem.recognition import PRODUCTS, recognize, roots_of
from candidates.problem.recognition.streaming import partial_sum
from tuner.compiler.toolchain import HOST
from tuner.extraction.stages import Stages
from tuner.failures import Failure
from tuner.program.signature import scalars_of, sizer_for, workload_of
from tuner.program.sizing import Number, Sizer
from tuner.program.slicing import read_program

Program = tuple[str, Sequence[Number] | None]  # with typical numbers to call it with, if known


def read_problems(programs: Sequence[Program], stages: Stages) -> list[Problem | UntunableError]:
    """For a GPU, IREE first splits dynamic loops, and rewrites attention and softmax."""
    is_gpu = stages.toolchain.target != HOST
    changed = [program for program, _ in programs if is_gpu and _is_rewritten(program)]
    changed = list(dict.fromkeys(changed))
    kernels = dict(zip(changed, stages.configured(changed), strict=True))
    problems: list[Problem | UntunableError] = []
    for program, scalars in programs:
        try:
            problems.append(_read(program, scalars, kernels.get(program)))
        except UntunableError as reason:
            problems.append(reason)
    return problems


def read_partial_sum(program: str, stages: Stages) -> PartialSum:
    """The second piece of a split, which `read_problems` refuses. Raises `UntunableError`."""
    (kernel,) = stages.configured([program])
    if isinstance(kernel, Failure):
        raise UntunableError(f"IREE cannot configure its sum ({kernel.detail})")
    with mlir.context():
        module = ir.Module.parse(kernel)
        kind, roots = roots_of(module.body.operations[0].operation)
        if kind != PartialSum.kind or len(roots) > 1:
            raise UntunableError("IREE fuses the sum with more than an epilogue")
        return partial_sum(roots[0])


@mlir.context()
def _is_rewritten(program: str) -> bool:
    module = ir.Module.parse(program)
    contents = read_program(module)
    return contents.kind not in PRODUCTS or bool(scalars_of(contents.function))


@mlir.context()
def _read(program: str, scalars: Sequence[Number] | None, kernel: str | Failure | None) -> Problem:
    if isinstance(kernel, Failure):
        raise UntunableError(f"IREE cannot configure it ({kernel.detail})")
    module = ir.Module.parse(program)
    contents = read_program(module)
    sizer = Sizer({}, lambda _: 1) if scalars is None else sizer_for(contents.function, scalars)
    if kernel is None:
        return recognize(contents.root, sizer.shape)
    seen = ir.Module.parse(kernel)
    function = seen.body.operations[0].operation
    kind, roots = roots_of(function)
    if kind != contents.kind:
        raise UntunableError("IREE turns it into another kind of op before a spec sees it")
    given = workload_of(contents.function)
    known = {
        size: sizer.number(given[i]) for i, size in workload_of(function).items() if i in given
    }
    return recognize(roots[-1], Sizer(known, lambda _: 1).shape)
