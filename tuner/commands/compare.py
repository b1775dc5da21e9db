"""Times IREE's default, the tuned kernel and the vendor's library in turn, with one timer."""

import functools
import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from candidates.allowed import Precision
from candidates.errors import UntunableError
from candidates.rewrites.preprocessing import with_rewrites
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.iree_compile import iree_version
from tuner.compiler.kernels import Kernel
from tuner.device.timers import timer_warning
from tuner.device.vendor.call import VendorTime
from tuner.device.vendor.routines import NoVendor
from tuner.device.vendor.translation import routine_for_dispatch
from tuner.device.workload import KernelTime
from tuner.errors import DispatchError, InputError
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Found, across_sizes
from tuner.results.comparison import Comparison, Comparisons, ComparisonStatus
from tuner.results.progress import Progress
from tuner.results.timings import Timings
from tuner.rewrites.tuned import Tuned
from tuner.rewrites.wiring import pieces_for
from tuner.stats.gain import Gain
from tuner.store import Conditions, StoredDispatch, StoredRewrite, Win
from tuner.store.restore import restore_rewrites, why_refused_for
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan
from tuner.workspace.run_log import log_if_possible

_ROUNDS = 11
_NO_WIN = (
    "the store has no win for this device and these flags, --dim and --exact; "
    "run `iree-tune tune` with them"
)
_UNCHANGED = "the spec leaves its binary unchanged; run `iree-tune tune` on this input"


@dataclass(frozen=True)
class _NotTuned:
    reason: str


@dataclass(frozen=True)
class Stored:
    wins: Sequence[Win] = ()
    rewrites: Mapping[StoredDispatch, StoredRewrite] = field(default_factory=dict)


@dataclass(frozen=True)
class GivenSpec:
    text: str
    is_rewriting: bool  # whether it has rewrites, and they are to be applied


Tuning = GivenSpec | Stored
# A time, or why there is none.
_Result = KernelTime | VendorTime | Failure | NoVendor | _NotTuned
# Takes one sample of one contender.
_Lane = Callable[[], _Result]


@dataclass(frozen=True)
class _Finisher:
    times_us: Sequence[float]  # in each round
    last: KernelTime | VendorTime


_Outcome = _Finisher | Failure | NoVendor | _NotTuned


def compare(plan: Plan, options: Options, tuning: Tuning, progress: Progress) -> Comparisons:
    device, selected = plan.devices[0], plan.inventory.top(options.top)
    if isinstance(tuning, GivenSpec) and tuning.is_rewriting and plan.toolchain.why_no_rewrites:
        raise InputError(
            f"The spec has rewrites, but {plan.toolchain.why_no_rewrites}. Add --no-rewrites."
        )
    found = []
    with plan.for_one_device().open_measurer(options, progress.stage) as measurer:
        timer, front_end = (
            measurer.runner.open(),
            FrontEnd(plan, options, measurer.builder.kernels.compiler),
        )
        if warning := timer_warning(device.uri, timer):
            progress.stage(warning)
        for position, dispatch in enumerate(selected):
            progress.stage(f"[{position + 1}/{len(selected)}] {dispatch.name}")
            conditions = plan.conditions(dispatch, timer)
            choose = functools.partial(_tuned, front_end, dispatch, conditions, tuning, plan)
            found.append(_compare_dispatch(measurer, dispatch, choose, plan.checks))
    times: dict[Found, Timings] = {
        row.dispatch: row.timings for row in found if row.timings and row.speedup
    }
    log_if_possible(options.db, plan, timer, "compare", times, progress)
    skipped = plan.inventory.skipped_beside(options.top)
    found += [Comparison(each, ComparisonStatus.SKIPPED, each.reason) for each in skipped]
    return Comparisons(iree_version(), plan.toolchain.target, device.label, timer, tuple(found))


def _tuned(
    front_end: FrontEnd, dispatch: Dispatch, conditions: Conditions, tuning: Tuning, plan: Plan
) -> Tuned | _NotTuned:
    if isinstance(tuning, GivenSpec):
        return Tuned.by(tuning.text, dispatch, front_end if tuning.is_rewriting else None)
    stored = next((s for each, s in tuning.rewrites.items() if each.conditions == conditions), None)
    if rewritten := stored and _rewritten(front_end, dispatch, stored, plan):
        return rewritten
    win = next((each for each in tuning.wins if each.dispatch.conditions == conditions), None)
    if win is None:
        return _NotTuned(_NO_WIN)
    if refusal := why_refused_for(dispatch.problem, win.trial.config, plan.allowed):
        return _NotTuned(refusal)
    return Tuned(render_spec([SpecEntry(dispatch.problem, win.trial.config)]))


def _rewritten(
    front_end: FrontEnd, dispatch: Dispatch, stored: StoredRewrite, plan: Plan
) -> Tuned | None:
    try:
        rewrites = restore_rewrites(stored, plan.allowed)
    except UntunableError:
        return None
    # It may have won in an input that spells the op in another way.
    change = front_end.rewritten(dispatch.sites[0].source, rewrites)
    alike = (each for each in plan.inventory.tunable if each.problem == dispatch.problem)
    pieces = {each: pieces_for(change, each) for each in alike if change.removes(each)}
    of_all = list(itertools.chain(*pieces.values()))
    if not pieces.get(dispatch) or change.harm(pieces):
        return None
    configs = {e.dispatch.conditions.ir: e.trial.config for e in stored.pieces if e.trial}
    tuned = (front_end.tunable(each) for each in of_all if each.ir in configs)
    entries = {e.problem: configs[e.ir] for e in tuned if isinstance(e, Dispatch)}
    spec = render_spec(list(itertools.starmap(SpecEntry, entries.items())))
    return Tuned(with_rewrites(spec, rewrites), pieces[dispatch])


def _compare_dispatch(
    measurer: Measurer, dispatch: Dispatch, choose: Callable[[], Tuned | _NotTuned], checks: Checks
) -> Comparison:
    try:
        tuned = choose()
        with measurer.prepare(dispatch, checks) as benchmark:
            lanes = (
                _kernel_lane(measurer, benchmark, benchmark.default),
                _kernel_lane(measurer, benchmark, _build_tuned(measurer, benchmark, tuned)),
                _vendor_lane(measurer, dispatch, allow_tf32=checks.precision is Precision.tf32),
            )
            found = _conclude(dispatch, *_race(lanes, checks.seed))
        return replace(found, is_rewritten=isinstance(tuned, Tuned) and bool(tuned.pieces))
    except UntunableError as reason:
        return Comparison(dispatch, ComparisonStatus.SKIPPED, str(reason))
    except DispatchError as error:
        return Comparison(dispatch, ComparisonStatus.FAILED, str(error))


def _build_tuned(
    measurer: Measurer, benchmark: Benchmark, tuned: Tuned | _NotTuned
) -> Kernel | Failure | _NotTuned:
    if isinstance(tuned, _NotTuned):
        return tuned
    kernel = tuned.build(measurer, benchmark)
    return _NotTuned(_UNCHANGED) if kernel == benchmark.default else kernel


def _kernel_lane(
    measurer: Measurer, benchmark: Benchmark, kernel: Kernel | Failure | _NotTuned
) -> _Lane:
    if not isinstance(kernel, Kernel):
        return lambda: kernel

    def sample() -> KernelTime | Failure:
        result = benchmark.measure(measurer.runner.workers[0], kernel, samples=1)
        if isinstance(result, Failure):
            return result
        return KernelTime(across_sizes([each.time_us for each in result]))

    return sample


def _vendor_lane(measurer: Measurer, dispatch: Dispatch, allow_tf32: bool) -> _Lane:
    routine = routine_for_dispatch(dispatch, allow_tf32)
    if isinstance(routine, NoVendor):
        return lambda: routine
    return lambda: measurer.runner.workers[0].measure_vendor(routine)


def _race(lanes: Sequence[_Lane], seed: int) -> list[_Outcome]:
    """Each lane's times, or what put it out. The order changes, so drift touches all alike."""
    order = random.Random(seed)
    running: dict[_Lane, list[KernelTime | VendorTime]] = {lane: [] for lane in lanes}
    out: dict[_Lane, _Outcome] = {}
    for _ in range(_ROUNDS):
        for lane in order.sample(list(running), len(running)):
            result = lane()
            if isinstance(result, KernelTime | VendorTime):
                running[lane].append(result)
            else:
                out[lane] = result
                del running[lane]
    for lane, timings in running.items():
        out[lane] = _Finisher([each.time_us for each in timings], timings[-1])
    return [out[lane] for lane in lanes]


def _conclude(
    dispatch: Dispatch, default: _Outcome, tuned: _Outcome, vendor: _Outcome
) -> Comparison:
    """Only the default's time is a median. Each other follows from its gain over the one before."""
    if not isinstance(default, _Finisher):
        return Comparison(
            dispatch, ComparisonStatus.FAILED, f"IREE's default failed its check ({default})"
        )
    own_times_us, timings = default.times_us, Timings(median(default.times_us))
    found = Comparison(dispatch, ComparisonStatus.TUNED)
    match tuned:
        case _Finisher(times_us):
            own_times_us = times_us
            timings = replace(timings, tuned_us=Gain.between(default.times_us, times_us).tuned_us)
        case _NotTuned(reason):
            found = replace(found, status=ComparisonStatus.NOT_TUNED, reason=reason)
        case failure:
            reason = f"the tuned kernel failed ({failure})"
            found = replace(found, status=ComparisonStatus.FAILED, reason=reason)
    match vendor:
        case _Finisher(times_us, VendorTime(library=library)):
            vendor_us = timings.current_us * Gain.between(times_us, own_times_us).speedup
            timings = replace(timings, vendor_us=vendor_us)
            found = replace(found, vendor_library=library)
        case NoVendor(reason):
            found = replace(found, vendor_reason=reason)
    return replace(found, timings=timings)
