import pytest

from tuner.commands.run import Run
from tuner.commands.run_result import result_of
from tuner.results.run import Review, Verdict, WinnerFate


@pytest.mark.slow
def test_a_reviewed_task_that_is_begun_again_and_cut_short_is_reported_as_skipped(open_workspace):
    run = Run(open_workspace("gemm:32x64x16,f32,nn"))
    run.select_tasks()
    run.workspace.budget.interrupt()
    reviews = dict.fromkeys(run.selected, Review(WinnerFate.BROKE, "", "3.13.0", 2))
    (result,) = result_of(run, reviews).dispatches
    assert (result.verdict, result.reason) == (Verdict.SKIPPED, "the run was interrupted")
