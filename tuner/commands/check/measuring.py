"""The part of a check that takes a device: each kernel's results, and its gain over the default."""

import functools
import random
import time
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from tuner.commands.check.findings import DispatchFinding, DispatchStatus, Measurements
from tuner.commands.check.gate import Gate
from tuner.commands.check.reach import Reach
from tuner.compiler.kernels import Kernel
from tuner.device.timers import timer_warning
from tuner.errors import DefaultError, DispatchError
from tuner.failures import TRANSIENT_CAUSES, Failure
from tuner.measure.benchmark import Benchmark, Fixtures
from tuner.measure.measurer import Measurer
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Found, Skipped, by_cost
from tuner.results.progress import Progress
from tuner.results.timings import Timings
from tuner.rewrites.sequence import Tuned
from tuner.stats.gain import Gain, Rounds
from tuner.store.restore import why_not_allowed
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan
from tuner.workspace.run_log import log_if_possible

_BURST, _SLOW_BURST, _SLOW_US = 21, 7, 50_000  # rounds
# On a noisy machine, a sitting goes on for this many bursts, or for this much of the kernels' time.
_MOST_BURSTS, _SITTING_US = 8, 2_000_000


def measure(
    spec: str,
    reach: Reach,
    plan: Plan,
    options: Options,
    gate: Gate,
    front_end: FrontEnd,
    progress: Progress,
) -> Measurements:
    inventory, device = plan.inventory, plan.devices[0]
    covered = list(filter(reach.covers, inventory.dispatches))
    chosen = covered if options.top is None else by_cost(covered)[: options.top]
    gate.require_common_ground(inventory.dispatches)
    found = {}
    with plan.for_one_device().open_measurer(options, progress.stage) as measurer:
        timer = measurer.runner.open()
        if gate.baseline:
            gate.baseline.require_same(timer=timer)
        if warning := timer_warning(device.uri, timer):
            progress.stage(warning)
        progress.stage(f"measuring on {device.label}")
        examiner = _Examiner(spec, reach, plan, measurer, gate, front_end, progress)
        for each in [measurer.submit(functools.partial(examiner.examine, d)) for d in chosen]:
            found[each.result().dispatch] = each.result()
    times = {d: Timings(e.gain.default_us, e.gain.tuned_us) for d, e in found.items() if e.gain}
    log_if_possible(options.db, plan, timer, "check", times, progress)
    everything: list[Found] = [*inventory.dispatches, *inventory.skipped]
    findings = (found.get(each) or _unmeasured(each, reach, gate) for each in everything)
    return Measurements(device.label, timer, gate.tolerance, tuple(filter(None, findings)))


def _unmeasured(dispatch: Found, reach: Reach, gate: Gate) -> DispatchFinding | None:
    if not reach.covers(dispatch):
        return gate.without_entry(dispatch)
    reason = dispatch.reason if isinstance(dispatch, Skipped) else "it is outside --top"
    names, expected = tuple(e.name for e in reach.entries_on(dispatch)), gate.expected_of(dispatch)
    return DispatchFinding(dispatch, DispatchStatus.SKIPPED, reason, names, expected=expected)


@dataclass(frozen=True)
class _Examiner:
    """Any thread may call it."""

    spec: str
    reach: Reach
    plan: Plan
    measurer: Measurer
    gate: Gate
    front_end: FrontEnd
    progress: Progress

    def examine(self, dispatch: Dispatch) -> DispatchFinding:
        entries = self.reach.entries_on(dispatch)
        try:
            with self.measurer.draw(dispatch, self.plan.checks) as drawn:
                found = self._examine(drawn)
        except UntunableError as reason:
            found = DispatchFinding(dispatch, DispatchStatus.SKIPPED, str(reason))
        except DispatchError as error:
            found = DispatchFinding(dispatch, DispatchStatus.INCONCLUSIVE, str(error))
        if found.status is DispatchStatus.WRONG:
            recipes = (e.config.text for e in entries if e.config and e.config.is_recipe)
            hints = (why_not_allowed(each, self.plan.allowed) for each in recipes)
            found = replace(found, reason="; ".join([found.reason, *filter(None, hints)]))
        self.progress.stage(f"  {dispatch.name}: {found.status}")
        names = tuple(each.name for each in entries)
        return replace(found, entries=names, expected=self.gate.expected_of(dispatch))

    def _examine(self, drawn: Fixtures) -> DispatchFinding:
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
        gate, worker, dispatch = self.gate, self.measurer.runner.workers[0], benchmark.dispatch
        if isinstance(kernel, Failure):
            return _wrong(benchmark, kernel)
        if kernel == benchmark.default:
            return gate.like_default(dispatch, benchmark.default_us)
        order, has_failed = random.Random(self.plan.checks.seed), False
        sittings: list[Rounds] = []
        while not (sittings and gate.is_met(dispatch, sittings)):
            if sittings:
                time.sleep(gate.pace.rest_s)
            with worker.turn:
                if sittings:
                    worker.restart()
                sitting = self._sit(benchmark, kernel, order)
            if not isinstance(sitting, Failure):
                sittings.append(sitting)
            elif has_failed or sitting.cause not in TRANSIENT_CAUSES:
                return _wrong(benchmark, sitting)
            else:
                has_failed = True
        return gate.measured(dispatch, sittings)

    def _sit(self, benchmark: Benchmark, kernel: Kernel, order: random.Random) -> Rounds | Failure:
        worker = self.measurer.runner.workers[0]
        count = _SLOW_BURST if benchmark.default_us > _SLOW_US else _BURST
        if failure := benchmark.check_awkward_sizes(worker, kernel):
            return failure
        rounds: list[tuple[float, float]] = []
        for _ in range(_MOST_BURSTS):
            burst = benchmark.race(worker, kernel, [order.random() < 0.5 for _ in range(count)])
            if isinstance(burst, Failure):
                return burst
            rounds += burst
            is_sharp = Gain.of(rounds).spread <= self.gate.tolerance / 2
            if is_sharp or sum(map(sum, rounds)) * len(benchmark.sizes) > _SITTING_US:
                break
        return rounds


def _wrong(benchmark: Benchmark, failure: Failure) -> DispatchFinding:
    return DispatchFinding(
        benchmark.dispatch, DispatchStatus.WRONG, f"its kernel fails ({failure})"
    )
