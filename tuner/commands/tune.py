"""A whole tuning run."""

from candidates.problem import Elementwise, Reduction
from tuner.commands.run import Run
from tuner.commands.run_result import log_run, result_of
from tuner.results.run import RunResult
from tuner.tuning.survey import survey_models
from tuner.tuning.task import Task
from tuner.workspace.workspace import Workspace

_LEAST_SHARE = 0.001  # of a model's time, that tuning a memory-bound task might save


def tune(workspace: Workspace) -> RunResult:
    """A `KeyboardInterrupt` ends it at once, with the wins that are confirmed so far."""
    run = Run(workspace)
    with workspace.budget.catching_interrupts(), workspace.measuring():
        run.select_tasks()  # at once, so that a run that stops early loses no stored win
        run.select_tasks(survey_models(workspace))
        run.tune([task for task in run.tasks if not _skip_if_minor(run, task)])
        run.repair_wrong_defaults()
        run.recall_rewrites()
        run.validate()
    log_run(run, "tune")
    return result_of(run)


def _skip_if_minor(run: Run, task: Task) -> bool:
    is_optional = not (task.is_urgent or run.workspace.options.top)
    is_memory_bound = isinstance(task.problem, Elementwise | Reduction)
    if is_optional and is_memory_bound and task.recoverable_share(run.weights) < _LEAST_SHARE:
        task.skip(f"it could save less than {_LEAST_SHARE:.1%} of the time")
    return task.result is not None
