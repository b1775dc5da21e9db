"""The part of a check that takes a device: each kernel's results, and its gain over the default."""

import functools
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace
from random import Random

from candidates.errors import UntunableError
from tuner.commands.check.findings import DispatchFinding, DispatchStatus
from tuner.commands.check.gate import Gate
from tuner.commands.check.reach import Reach
from tuner.compiler.kernels import Kernel
from tuner.errors import DefaultError, DispatchError
from tuner.failures import TRANSIENT_CAUSES, Failure
from tuner.measure.benchmark import Benchmark, Fixtures
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Dispatch, Found, Skipped, by_cost
from tuner.results.progress import Progress
from tuner.rewrites.sequence import Tuned
from tuner.stats.gain import Gain, Rounds
from tuner.store.restore import why_not_allowed
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan

_BATCH, _SLOW_BATCH, _SLOW_US = 21, 7, 50_000  # rounds
# On a noisy machine, a run goes on for this many batches, or for this much of the kernels' time.
_MOST_BATCHES, _RUN_US = 8, 2_000_000


@dataclass(frozen=True)
class DeviceCheck:
    spec: str
    reach: Reach
    plan: Plan
    measurer: Measurer
    gate: Gate
    front_end: FrontEnd
    progress: Progress

    def run(self, top: int | None) -> tuple[DispatchFinding, ...]:
        inventory, device = self.plan.inventory, self.plan.devices[0]
        self.gate.require_overlap(inventory.dispatches)
        timer = self.measurer.runner.open()
        if self.gate.baseline:
            self.gate.baseline.require_same(timer=timer)
        self.progress.stage(f"measuring on {device.label}")
        covered = list(filter(self.reach.covers, inventory.dispatches))
        jobs: dict[Found, Future[DispatchFinding]] = {
            dispatch: self.measurer.submit(functools.partial(self._examine, dispatch))
            for dispatch in (by_cost(covered)[:top] if top else covered)
        }
        findings = (
            jobs[found].result() if found in jobs else self._unmeasured(found)
            for found in inventory.everything
        )
        return tuple(filter(None, findings))

    def _unmeasured(self, dispatch: Found) -> DispatchFinding | None:
        if not self.reach.covers(dispatch):
            return self.gate.without_entry(dispatch)
        reason = dispatch.reason if isinstance(dispatch, Skipped) else "it is outside --top"
        return self._completed(DispatchFinding(dispatch, DispatchStatus.SKIPPED, reason))

    def _completed(self, found: DispatchFinding) -> DispatchFinding:
        names = tuple(entry.name for entry in self.reach.entries_on(found.dispatch))
        return replace(found, entries=names, expected=self.gate.expected_of(found.dispatch))

    def _examine(self, dispatch: Dispatch) -> DispatchFinding:
        try:
            with self.measurer.draw(dispatch, self.plan.checks) as drawn:
                found = self._verify(drawn)
        except UntunableError as reason:
            found = DispatchFinding(dispatch, DispatchStatus.SKIPPED, str(reason))
        except DispatchError as error:
            found = DispatchFinding(dispatch, DispatchStatus.INCONCLUSIVE, str(error))
        if found.status is DispatchStatus.WRONG:
            configs = filter(None, (entry.config for entry in self.reach.entries_on(dispatch)))
            recipes = (config.text for config in configs if config.is_recipe)
            hints = (why_not_allowed(recipe, self.plan.allowed) for recipe in recipes)
            found = replace(found, reason="; ".join([found.reason, *filter(None, hints)]))
        self.progress.stage(f"  {dispatch.name}: {found.status}")
        return self._completed(found)

    def _verify(self, drawn: Fixtures) -> DispatchFinding:
        dispatch = drawn.dispatch
        try:
            with self.measurer.benchmark(drawn) as benchmark:
                is_rewritten = dispatch in self.reach.rewritten
                tuned = Tuned.by(self.spec, dispatch, self.front_end if is_rewritten else None)
                return self._race(benchmark, tuned.build(self.measurer, benchmark))
        except DefaultError as broken:
            try:
                with self.measurer.benchmark(drawn, fallback=self.spec):
                    reason = "it is right, and has no gain to judge, as IREE's default is broken"
                    return DispatchFinding(dispatch, DispatchStatus.PASSED, reason)
            except DefaultError as failure:
                return DispatchFinding(dispatch, DispatchStatus.WRONG, f"{failure}, and {broken}")

    def _race(self, benchmark: Benchmark, kernel: Kernel | Failure) -> DispatchFinding:
        dispatch = benchmark.dispatch
        if kernel == benchmark.default:
            return self.gate.like_default(dispatch, benchmark.default_us)
        runs = kernel if isinstance(kernel, Failure) else self._runs(benchmark, kernel)
        if isinstance(runs, Failure):
            return DispatchFinding(dispatch, DispatchStatus.WRONG, f"its kernel fails ({runs})")
        return self.gate.measured(dispatch, runs)

    def _runs(self, benchmark: Benchmark, kernel: Kernel) -> list[Rounds] | Failure:
        """Each in a new process. A failure that the machine may have caused must recur."""
        (worker,) = self.measurer.runner.workers
        expected = self.gate.expected_of(benchmark.dispatch)
        order, has_failed = Random(self.plan.checks.seed), False
        runs: list[Rounds] = []
        while not (runs and self.gate.has_enough(runs, expected)):
            if runs:
                time.sleep(self.gate.policy.check_rest_s)
            with worker.turn:
                if runs:
                    worker.restart()
                rounds = self._rounds(benchmark, kernel, order)
            if not isinstance(rounds, Failure):
                runs.append(rounds)
            elif has_failed or rounds.cause not in TRANSIENT_CAUSES:
                return rounds
            else:
                has_failed = True
        return runs

    def _rounds(self, benchmark: Benchmark, kernel: Kernel, order: Random) -> Rounds | Failure:
        worker = self.measurer.runner.workers[0]
        count = _SLOW_BATCH if benchmark.default_us > _SLOW_US else _BATCH
        if failure := benchmark.check_awkward_sizes(worker, kernel):
            return failure
        rounds: list[tuple[float, float]] = []
        for _ in range(_MOST_BATCHES):
            batch = benchmark.race(worker, kernel, [order.random() < 0.5 for _ in range(count)])
            if isinstance(batch, Failure):
                return batch
            rounds += batch
            is_precise = Gain.of(rounds).spread <= self.gate.tolerance / 2
            if is_precise or sum(map(sum, rounds)) * len(benchmark.sizes) > _RUN_US:
                break
        return rounds
