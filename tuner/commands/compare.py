"""Times IREE's default, the tuned kernel and the vendor's library in turn, with one timer."""

import itertools
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from candidates.allowed import Precision
from candidates.errors import UntunableError
from candidates.rewrites.preprocessing import with_rewrites
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.iree_compile import iree_version
from tuner.compiler.kernels import Kernel
from tuner.device.vendor.routines import NoVendor, Routine
from tuner.device.vendor.translation import routine_for_dispatch
from tuner.errors import DispatchError, InputError
from tuner.failures import Cause, Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Found, across_sizes
from tuner.results.comparison import Comparison, Comparisons, ComparisonStatus
from tuner.results.progress import Progress
from tuner.results.timings import Timings
from tuner.rewrites.sequence import Tuned
from tuner.rewrites.wiring import pieces_for
from tuner.stats.gain import Gain
from tuner.stats.interleave import interleave, shuffled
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


def compare(plan: Plan, options: Options, tuning: Tuning, progress: Progress) -> Comparisons:
    device, selected = plan.devices[0], plan.inventory.top(options.top)
    if isinstance(tuning, GivenSpec) and tuning.is_rewriting and plan.toolchain.why_no_rewrites:
        raise InputError(
            f"The spec has rewrites, but {plan.toolchain.why_no_rewrites}. Add --no-rewrites."
        )
    found = []
    with plan.for_one_device().open_measurer(options, progress.stage) as measurer:
        timer = measurer.runner.open()
        front_end = FrontEnd(plan, measurer.builder.kernels.compiler)
        for position, dispatch in enumerate(selected, 1):
            progress.stage(f"[{position}/{len(selected)}] {dispatch.name}")
            try:
                tuned = _tuned(front_end, dispatch, plan.conditions(dispatch, timer), tuning, plan)
                found.append(_compare_dispatch(measurer, dispatch, tuned, plan.checks))
            except UntunableError as reason:
                found.append(Comparison(dispatch, ComparisonStatus.SKIPPED, str(reason)))
            except DispatchError as error:
                found.append(Comparison(dispatch, ComparisonStatus.FAILED, str(error)))
    times: dict[Found, Timings] = {
        row.dispatch: row.timings for row in found if row.timings and row.speedup
    }
    log_if_possible(options.db, plan, timer, "compare", times, progress)
    skipped = plan.inventory.skipped_beside(options.top)
    found += [Comparison(left, ComparisonStatus.SKIPPED, left.reason) for left in skipped]
    return Comparisons(iree_version(), plan.toolchain.target, device.label, timer, tuple(found))


def _tuned(
    front_end: FrontEnd, dispatch: Dispatch, conditions: Conditions, tuning: Tuning, plan: Plan
) -> Tuned | _NotTuned:
    if isinstance(tuning, GivenSpec):
        return Tuned.by(tuning.text, dispatch, front_end if tuning.is_rewriting else None)
    for whole, stored in tuning.rewrites.items():
        if whole.conditions == conditions and (
            own := _rewritten(front_end, dispatch, stored, plan)
        ):
            return own
    win = next((win for win in tuning.wins if win.dispatch.conditions == conditions), None)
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
    alike = (other for other in plan.inventory.tunable if other.problem == dispatch.problem)
    pieces = {whole: pieces_for(change, whole) for whole in alike if change.removes(whole)}
    if not pieces.get(dispatch) or change.harm(pieces):
        return None
    configs = {won.dispatch.conditions.ir: won.trial.config for won in stored.pieces if won.trial}
    launched = itertools.chain(*pieces.values())
    tuned = (front_end.tunable(piece) for piece in launched if piece.ir in configs)
    entries = {piece.problem: configs[piece.ir] for piece in tuned if isinstance(piece, Dispatch)}
    spec = render_spec(list(itertools.starmap(SpecEntry, entries.items())))
    return Tuned(with_rewrites(spec, rewrites), pieces[dispatch])


def _compare_dispatch(
    measurer: Measurer, dispatch: Dispatch, tuned: Tuned | _NotTuned, checks: Checks
) -> Comparison:
    with measurer.prepare(dispatch, checks) as benchmark:
        kernel = tuned.build(measurer, benchmark) if isinstance(tuned, Tuned) else tuned
        if kernel == benchmark.default:
            kernel = _NotTuned(_UNCHANGED)
        routine = routine_for_dispatch(dispatch, allow_tf32=checks.precision is Precision.tf32)
        found = _race(measurer.runner.workers[0], benchmark, kernel, routine, checks.seed)
    return replace(found, is_rewritten=isinstance(tuned, Tuned) and bool(tuned.pieces))


def _race(
    worker: DeviceWorker,
    benchmark: Benchmark,
    tuned: Kernel | Failure | _NotTuned,
    routine: Routine | NoVendor,
    seed: int,
) -> Comparison:
    """Only the default's time is a median. Each other follows from its gain over the one before."""
    default, found = benchmark.default, Comparison(benchmark.dispatch, ComparisonStatus.TUNED)
    libraries = []

    def sample(contender: object) -> float | Failure:
        if isinstance(contender, Kernel):
            times_us = benchmark.sample(worker, contender)
            return times_us if isinstance(times_us, Failure) else across_sizes(times_us)
        time = worker.measure_vendor(routine) if isinstance(routine, Routine) else routine
        if isinstance(time, NoVendor):
            return Failure(Cause.DEVICE_FAULT, time.reason)
        libraries.append(time.library)
        return time.time_us

    sides: list[object] = [default, tuned] if isinstance(tuned, Kernel) else [default]
    race = interleave([*sides, routine], sample, shuffled(random.Random(seed), _ROUNDS))
    if default in race.failures:
        raise DispatchError(f"IREE's default failed its check ({race.failures[default]})")
    default_us, tuned_us = race.samples[default], race.samples.get(tuned)
    timings = Timings(median(default_us))
    if tuned_us:
        timings = Timings.of(Gain.between(default_us, tuned_us))
    elif isinstance(tuned, _NotTuned):
        found = replace(found, status=ComparisonStatus.NOT_TUNED, reason=tuned.reason)
    else:
        reason = f"the tuned kernel failed ({race.failures.get(tuned) or tuned})"
        found = replace(found, status=ComparisonStatus.FAILED, reason=reason)
    if routine in race.failures:
        return replace(found, timings=timings, vendor_reason=race.failures[routine].detail)
    share = Gain.between(race.samples[routine], tuned_us or default_us).speedup
    timings = replace(timings, vendor_us=timings.current_us * share)
    return replace(found, timings=timings, vendor_library=libraries[-1])
