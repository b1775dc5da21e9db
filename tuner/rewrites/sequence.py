"""Runs a rewrite's pieces in turn on the whole dispatch's buffers, as one kernel would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from tuner.compiler.harness import build_harness
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Dispatch, Found
from tuner.program.slicing import add_dispatch
from tuner.results.entry import Launched
from tuner.rewrites.wiring import fitting_chains, pieces_for
from tuner.workspace.front_end import FrontEnd


@dataclass(frozen=True)
class Verified:
    launched: Launched
    kernel: Kernel
    time_us: float


@dataclass(frozen=True)
class Tuned:
    """What a whole spec makes of one dispatch: a kernel, or the pieces of a rewrite in turn."""

    spec: str
    pieces: Sequence[Found] = ()

    @staticmethod
    def by(spec: str, dispatch: Dispatch, front_end: FrontEnd | None) -> "Tuned":
        """Without a front end, the spec's rewrites are not applied."""
        change = front_end and front_end.change(dispatch.sites[0].source, spec)
        if change and change.removes(dispatch):
            return Tuned(spec, pieces_for(change, dispatch) or change.new)
        return Tuned(spec)

    def build(self, measurer: Measurer, benchmark: Benchmark) -> Kernel | Failure:
        if not self.pieces:
            return measurer.builder.build(benchmark.harness, self.spec)
        found = first_right(measurer, benchmark, self.pieces, self.spec)
        return found if isinstance(found, Failure) else found.kernel


def first_right(
    measurer: Measurer, benchmark: Benchmark, pieces: Sequence[Found], spec: str
) -> Verified | Failure:
    """The chain that gives the whole dispatch's own expected output, or the last failure."""

    def verified(launched: Launched, kernel: Kernel) -> Verified | Failure:
        times = measurer.runner.run(lambda worker: benchmark.measure(worker, kernel))
        return times if isinstance(times, Failure) else Verified(launched, kernel, times[0].time_us)

    failure = Failure.of_compile("none of the rewrite's dispatches take its place")
    for built in build_chains(measurer.builder.kernels, benchmark.dispatch, pieces, spec):
        if isinstance(found := built if isinstance(built, Failure) else verified(*built), Verified):
            return found
        failure = found
    return failure


def build_chains(
    builder: KernelBuilder, whole: Found, pieces: Sequence[Found], spec: str
) -> Iterator[tuple[Launched, Kernel] | Failure]:
    """Each way in which the pieces could take the whole's place, compiled when it is asked for."""
    for chain in fitting_chains(whole, pieces):
        program = _joined(chain.pieces)
        harness = build_harness(program, builder.toolchain, builder.compiler, chain.wiring)
        if isinstance(harness, Failure):
            yield harness
        elif isinstance(kernel := builder.build(harness, spec), Failure):
            yield kernel
        else:
            yield Launched(chain.pieces, harness), kernel


@mlir.context()
def _joined(pieces: Sequence[Found]) -> str:
    module = ir.Module.create()
    for position, piece in enumerate(pieces):
        name, program = f"piece_{position}", ir.Module.parse(piece.ir)
        export = next(mlir.nested_ops(program.operation, "flow.executable.export"))
        function = next(mlir.nested_ops(program.operation, "func.func"))
        with ir.InsertionPoint(module.body):
            add_dispatch(export, function, {}, name, name, f"call_{name}")
    return mlir.text_of(module.operation)
