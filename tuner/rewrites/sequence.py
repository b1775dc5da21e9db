"""Runs a rewrite's pieces in turn on the whole dispatch's buffers, as one kernel would."""

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from tuner.compiler.harness import build_harness
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.failures import Cause, Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Found
from tuner.program.slicing import add_dispatch
from tuner.results.entry import Launched
from tuner.rewrites.wiring import Chain, fitting_chains

_NO_CHAIN = Failure(Cause.COMPILE_ERROR, "none of the rewrite's dispatches take its place")


@dataclass(frozen=True)
class Verified:
    launched: Launched
    kernel: Kernel
    time_us: float


def first_right(
    measurer: Measurer, benchmark: Benchmark, pieces: Sequence[Found], spec: str
) -> Verified | Failure:
    """The chain that gives the whole dispatch's own expected output, or the last failure."""
    found: Verified | Failure = _NO_CHAIN
    for chain in fitting_chains(benchmark.dispatch, pieces):
        if isinstance(found := _verified(measurer, benchmark, chain, spec), Verified):
            break
    return found


def launched(builder: KernelBuilder, chain: Chain) -> Launched | Failure:
    program = _joined(chain.pieces)
    harness = build_harness(program, builder.toolchain, builder.compiler, chain.wiring)
    return harness if isinstance(harness, Failure) else Launched(chain.pieces, harness)


def _verified(
    measurer: Measurer, benchmark: Benchmark, chain: Chain, spec: str
) -> Verified | Failure:
    if isinstance(together := launched(measurer.builder.kernels, chain), Failure):
        return together
    if isinstance(kernel := measurer.builder.build(together.harness, spec), Failure):
        return kernel
    timings = measurer.runner.run(lambda worker: benchmark.measure(worker, kernel))
    if isinstance(timings, Failure):
        return timings
    return Verified(together, kernel, timings[0].time_us)


@mlir.context()
def _joined(pieces: Sequence[Found]) -> str:
    module = ir.Module.create()
    for position, piece in enumerate(pieces):
        name, program = f"piece_{position}", ir.Module.parse(piece.ir)
        export = next(mlir.nested_ops(program.operation, "flow.executable.export"))
        function = next(mlir.nested_ops(program.operation, "func.func"))
        with ir.InsertionPoint(module.body):
            add_dispatch(export, function, {}, name, name, f"call_{name}")
    return str(module.operation.get_asm(use_local_scope=True))
