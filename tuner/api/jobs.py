"""What the API and the command line share: guard the outputs, run a command, write its files."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from candidates.rewrites.preprocessing import has_rewrites
from tuner.commands import outputs
from tuner.commands.check import CheckRequest, check_spec
from tuner.commands.check.findings import CheckStatus, Findings
from tuner.commands.compare import GivenSpec, Stored
from tuner.commands.compare import compare as compare_kernels
from tuner.commands.listing import describe_models
from tuner.commands.spec_backup import write_spec
from tuner.commands.tune import tune as tune_workspace
from tuner.commands.upgrade import upgrade
from tuner.errors import InputError
from tuner.options import Options
from tuner.report import json_output
from tuner.report.junit import as_junit
from tuner.report.markdown import as_markdown
from tuner.results.comparison import Comparisons
from tuner.results.progress import Progress
from tuner.results.run import RunResult
from tuner.specs.file import read_spec
from tuner.store import Store
from tuner.system.files import is_blank, write_atomically
from tuner.workspace.budget import Budget
from tuner.workspace.plan import make_plan
from tuner.workspace.workspace import open_workspace


@dataclass(frozen=True)
class SavedRun:
    run: RunResult
    is_written: bool  # a run with nothing to show leaves an earlier spec alone
    backup_note: str | None


def tune(
    inputs: Sequence[str],
    options: Options,
    budget: Budget,
    progress: Progress,
    stopping_gently: AbstractContextManager[None],
    is_upgrade: bool = False,
) -> SavedRun:
    """`stopping_gently` is entered once there is a search to stop."""
    if is_upgrade:  # a config may be shared with `tune`, but every winner counts here
        options = replace(options, top=None, start_spec=None)
    outputs.check_run_outputs(options, inputs)
    with Store(options.db, create=not is_upgrade) as store:
        progress.stage("finding the dispatches")
        with (
            make_plan(inputs, options, to_measure=True, spec=options.output) as plan,
            stopping_gently,
        ):
            names, model = ", ".join(device.name for device in plan.devices), plan.devices[0].model
            progress.stage(f"tuning for {plan.toolchain.target} on {names}: {model}")
            for line in describe_models(plan.inventory.models):
                progress.stage(line)
            with open_workspace(plan, options, store, budget, progress) as workspace:
                run = upgrade(workspace) if is_upgrade else tune_workspace(workspace)
            is_written = run.is_conclusive or is_blank(options.output)
            backup_note = write_spec(options.output, run.spec) if is_written else None
            if options.report:
                write_atomically(options.report, json_output.report(run))
    return SavedRun(run, is_written, backup_note)


def compare(
    inputs: Sequence[str], spec: Path | None, options: Options, progress: Progress
) -> Comparisons:
    tuning: GivenSpec | Stored = Stored()
    if spec:
        text = read_spec(spec)
        tuning = GivenSpec(text, has_rewrites(text) and not options.no_rewrites)
    elif options.db.exists():
        with Store(options.db, create=False) as store:
            tuning = Stored(store.wins(), {} if options.no_rewrites else store.rewrites())
    progress.stage("finding the dispatches")
    with make_plan(inputs, options, to_measure=True) as plan:
        return compare_kernels(plan, options, tuning, progress)


def check(request: CheckRequest, options: Options, progress: Progress) -> Findings:
    """A check that fails does not update the baseline."""
    path, is_updating = options.baseline, request.update_baseline
    if is_updating and not path:
        raise InputError("--update-baseline needs --baseline, which names the file to write.")
    _check_outputs(request, options)
    found = check_spec(request, options, progress)
    for file, write in (request.report, json_output.findings), (request.junit, as_junit):
        if file:
            write_atomically(file, write(found))
    if file := request.markdown:
        earlier = file.read_bytes() + b"\n" if _is_job_summary(file) and not is_blank(file) else b""
        write_atomically(file, earlier + as_markdown(found).encode())
    if path and is_updating and found.status is not CheckStatus.FAILED:
        write_atomically(path, json_output.findings(found, is_baseline=True))
    return found


def _check_outputs(request: CheckRequest, options: Options) -> None:
    markdown = outputs.JOB_SUMMARY if _is_job_summary(request.markdown) else outputs.MARKDOWN
    written = {
        outputs.CHECK_REPORT: request.report,
        outputs.JUNIT: request.junit,
        markdown: request.markdown,
    }
    read = [("the spec", request.spec), *outputs.files_read(options, request.inputs)]
    if request.update_baseline:
        written[outputs.BASELINE] = options.baseline
    else:
        read.append((outputs.BASELINE.role, options.baseline))
    outputs.check_files(written, read)


def _is_job_summary(path: Path | None) -> bool:
    """All the commands of a step in GitHub Actions add to one file."""
    shared = os.environ.get("GITHUB_STEP_SUMMARY")
    return bool(path and shared and os.path.realpath(path) == os.path.realpath(shared))
