"""All that a tuning run works with."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from tuner.measure.measurer import Measurer
from tuner.options import Options
from tuner.results.progress import Progress
from tuner.store import Store
from tuner.workspace.budget import Budget
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan
from tuner.workspace.records import Records

# The limit is the whole process's. A second run would take the first's for the one to restore.
_BLAS_LIMIT = threading.Lock()


@dataclass(frozen=True)
class Workspace:
    plan: Plan
    options: Options
    measurer: Measurer
    front_end: FrontEnd
    store: Store
    budget: Budget
    progress: Progress
    are_pieces: bool = False  # whether the plan's dispatches are the pieces of rewrites

    @property
    def records(self) -> Records:
        timer, witness = self.measurer.runner.timer, self.measurer.reference.witness
        return Records(self.store, self.plan, timer, witness, self.are_pieces)

    @property
    def trial_limit(self) -> int | None:
        """For each task."""
        if self.options.trials or self.options.time:
            return self.options.trials
        return self.measurer.runner.policy.trials

    def with_trials(self, trials: int | None) -> "Workspace":
        return replace(self, options=replace(self.options, trials=trials))

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Opens the devices. After the block, every worker has ended."""
        with self.measurer, ExitStack() as stack:
            # Idle BLAS threads spin, taking cores from the compilers and from CPU kernels.
            if _BLAS_LIMIT.acquire(blocking=False):
                stack.callback(_BLAS_LIMIT.release)
                stack.enter_context(threadpool_limits(1))
            self.measurer.runner.open()
            yield


@contextmanager
def open_workspace(
    plan: Plan, options: Options, store: Store, budget: Budget, progress: Progress
) -> Iterator[Workspace]:
    with plan.open_measurer(options, progress.stage) as measurer:
        front_end = FrontEnd(plan, measurer.builder.kernels.compiler)
        yield Workspace(plan, options, measurer, front_end, store, budget, progress)
