"""Computes what a kernel should give, in workers that keep large tensors out of this process."""

import math
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from candidates.allowed import Precision
from tuner.device.workload import BufferData
from tuner.errors import DispatchError
from tuner.measure.witness import Witness
from tuner.program.dispatch import Case, Dispatch
from tuner.reference.fixture import FixtureWriter
from tuner.reference.reduced_shape import reduced_shape
from tuner.shapes import Shape, shape_module
from tuner.system import host
from tuner.system.worker import WorkerError, WorkerPool

Result = TypeVar("Result")

_MAX_WORKERS = 8


@dataclass(frozen=True)
class Checks:
    """What a kernel's results are held to."""

    seed: int = 0
    precision: Precision = Precision.native  # kernels of this precision will pass
    exact: bool = False  # whether they must give the default's very bits


@dataclass(frozen=True)
class Fixture:
    buffers: tuple[BufferData, ...] | None  # none if no inputs tell a wrong result from a right one
    seconds: float  # that it took to write


class Reference:
    """Any thread may call it. The witness settles its disagreements with IREE's default."""

    def __init__(self, witness: Witness, jobs: int) -> None:
        self.witness, self.workers = witness, min(math.ceil(jobs / 2), _MAX_WORKERS)
        # One alone may use every core. Several must leave them to the compilers.
        environment = {"OPENBLAS_NUM_THREADS": "1"} if self.workers > 1 else {}
        self._writers = WorkerPool(FixtureWriter, self.workers, environment)
        self._pool = ThreadPoolExecutor(self.workers)

    def close(self) -> None:
        self.witness.close()
        self._writers.close()
        self._pool.shutdown(cancel_futures=True)

    def check_definition(self, shape: Shape) -> None:
        """A program that was generated wrongly would still agree with its own evaluation."""
        small = reduced_shape(shape)
        if fault := self._call(FixtureWriter.disagreement, small, shape_module(small)):
            raise DispatchError(
                f"the program for {small} differs from the shape's definition ({fault}), "
                "which is a bug in iree-tune"
            )

    def write_fixtures(
        self, dispatch: Dispatch, cases: Sequence[Case], checks: Checks, parent: Path
    ) -> list[Fixture]:
        """Seeded inputs for each case, and the outputs that they should give."""
        tf32 = checks.precision is Precision.tf32  # three passes must do as well as f32

        def write(case: Case) -> Fixture:
            start, folder = time.monotonic(), Path(tempfile.mkdtemp(dir=parent))
            arguments = dispatch.ir, replace(case, calls={}), checks.seed, folder, tf32
            return Fixture(self._call(FixtureWriter.write, *arguments), time.monotonic() - start)

        return list(self._pool.map(write, cases))

    def _call(self, method: Callable[..., Result], *arguments: object) -> Result:
        try:
            return self._writers.call(None, method, *arguments)
        except WorkerError as error:
            host.require_disk_space()
            raise DispatchError(f"the reference failed ({error})") from error
