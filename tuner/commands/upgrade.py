"""A run after an IREE upgrade: it tries each stored winner, and searches only if that fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tuner.commands.run import Run
from tuner.commands.run_result import log_run, result_of
from tuner.errors import InputError
from tuner.program.dispatch import Dispatch, across_sizes
from tuner.results.run import DispatchResult, Review, RunResult, WinnerFate
from tuner.results.timings import default_tolerance
from tuner.tuning.previous_best import PreviousBest
from tuner.tuning.survey import survey_models
from tuner.tuning.task import Task
from tuner.workspace.workspace import Workspace


@dataclass
class _Reviews:
    by_dispatch: dict[Dispatch, Review] = field(default_factory=dict)
    settled: set[Dispatch] = field(default_factory=set)  # those that held, or have been retuned


def upgrade(workspace: Workspace) -> RunResult:
    """A `KeyboardInterrupt` ends it at once, with the wins that are confirmed so far."""
    plan, previous = workspace.plan, PreviousBest(workspace.store, workspace.plan)
    if not (winners := set(filter(previous.of, plan.inventory.dispatches))):
        raise InputError(
            f"{workspace.options.db} has no winner for these inputs on {plan.devices[0].label}, "
            "with these flags, --dim and --exact. "
            "Give the options that they were tuned with, or run `iree-tune tune`."
        )
    run, reviews = Run(workspace), _Reviews()
    with workspace.budget.catching_interrupts(), workspace.measuring():
        run.select_tasks()
        run.select_tasks(survey_models(workspace))
        tasks = _seeded(run.tasks, previous)
        _verify(run, [task for task in tasks if task.seed], previous, reviews)
        _retune(run, [task for task in tasks if task.dispatches[0] not in reviews.settled], reviews)
        run.repair_wrong_defaults()
        run.recall_rewrites()
        run.validate()
    # A logged win ends a dispatch's upgrade, so one that is still to be retuned gets none.
    log_run(run, "upgrade", unsettled={*plan.inventory.tunable} - reviews.settled)
    return replace(result_of(run, reviews.by_dispatch), unreviewed=len(winners - reviews.settled))


def _seeded(tasks: Sequence[Task], previous: PreviousBest) -> list[Task]:
    """Those that had a winner, or that need one. The others are skipped."""
    for task in tasks:
        task.seed = previous.seed_for(task.dispatches)
        if not (task.seed or task.is_urgent):
            is_known = previous.is_known(task.dispatches[0])
            unknown = "the store does not know it; `iree-tune tune` tunes it"
            task.skip("it had no winner" if is_known else unknown)
    return [task for task in tasks if not task.result]


def _verify(run: Run, tasks: Sequence[Task], previous: PreviousBest, reviews: _Reviews) -> None:
    workspace = run.workspace
    workspace.progress.stage("verifying the stored winners")
    run.tune(tasks, previous)
    results = run.results()
    tolerance = workspace.options.tolerance or default_tolerance(workspace.plan.toolchain.target)
    for task in (task for task in tasks if task.was_reached):
        review = _review(task, results, previous, tolerance)
        reviews.by_dispatch |= dict.fromkeys(task.dispatches, review)
        if review.fate is WinnerFate.HELD:
            reviews.settled.update(task.dispatches)


def _retune(run: Run, tasks: Sequence[Task], reviews: _Reviews) -> None:
    if not tasks or run.workspace.budget.is_spent:
        return
    run.workspace.progress.stage("retuning those that broke or slowed")
    for task in tasks:
        task.reset()
    run.tune(tasks)
    for task in (task for task in tasks if task.was_reached):
        reviews.settled.update(task.dispatches)


def _review(
    task: Task, results: Mapping[Dispatch, DispatchResult], previous: PreviousBest, tolerance: float
) -> Review:
    """By its gain over the default, which a faster or a busier machine does not change."""
    winners = {key: winner for key in task.dispatches if (winner := previous.of(key))}
    before = across_sizes([winner.speedup for winner in winners.values()])
    version = next(iter(winners.values())).iree_version
    if fault := _fault(task, results[task.dispatches[0]]):
        return Review(WinnerFate.BROKE, fault, version, before)
    now = across_sizes([results[dispatch].speedup or 1 for dispatch in winners])
    at_best = across_sizes([_speedup_at_best(results[dispatch]) for dispatch in winners])
    fate = WinnerFate.SLOWED if before > (1 + tolerance) * at_best else WinnerFate.HELD
    return Review(fate, f"it now gives {now:.2f}x", version, before)


def _fault(task: Task, result: DispatchResult) -> str | None:
    if task.search is None or result.timings is None:
        return result.reason
    if task.seed is None or task.seed.knobs is None:
        return None
    space = task.search.setup.space
    if (rank := space.rank_of(task.seed.knobs)) is None:
        return "its knobs are not in the space, with this IREE and these options"
    trial = task.search.trial_of(space.candidate(rank))
    return f"{trial.status}: {trial.detail}" if trial and trial.time_us is None else None


def _speedup_at_best(result: DispatchResult) -> float:
    """Noise alone should not send a winner back to the search."""
    return max(result.speedup or 1, result.gain.high if result.gain else 1)
