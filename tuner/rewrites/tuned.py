"""What a whole spec makes of one dispatch: a kernel, or the pieces of a rewrite in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.compiler.kernels import Kernel
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Dispatch, Found
from tuner.rewrites.sequence import first_right
from tuner.rewrites.wiring import pieces_for
from tuner.workspace.front_end import FrontEnd


@dataclass(frozen=True)
class Tuned:
    spec: str
    pieces: Sequence[Found] = ()  # if it rewrites the dispatch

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
