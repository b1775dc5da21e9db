"""The `trials`, `dump` and `report` commands, which read the results store."""

import math
import shlex
import sys
from pathlib import Path

from tuner.cli.terminal import number, pairs, print_line, print_table
from tuner.commands.dump import dump_trial
from tuner.commands.outputs import PAGE, check_files, files_read
from tuner.errors import InputError
from tuner.options import Options
from tuner.report import json_output
from tuner.report.dashboard.sections import read_sections
from tuner.results.trial import Trial
from tuner.store import Store
from tuner.system.files import write_atomically


def show_trials(
    db: Path, fragment: str, only_failed: bool, as_json: bool, studies: Path | None
) -> None:
    def chosen(trials: list[Trial]) -> list[Trial]:
        kept = (trial for trial in trials if trial.time_us is None or not only_failed)
        return sorted(kept, key=lambda trial: trial.time_us or math.inf)

    with Store(db, create=False) as store:
        found = [
            (dispatch, trials)
            for dispatch in store.dispatches()
            if fragment in dispatch.name and (trials := chosen(store.trials(dispatch.id)))
        ]
    if studies:
        from tuner.report.studies import write_studies

        write_studies(studies, found)
        print_line(f"Wrote the studies. Optuna's tools open them as sqlite:///{studies}", as_json)
    if as_json:
        sys.stdout.write(json_output.trials(found))
    if as_json or studies:
        return
    if not found:
        print_line("No stored trial matches.")
    for dispatch, trials in found:
        under = dispatch.conditions
        sizes = f", at sizes {under.sizes}" if under.sizes else ""
        exact = ", exact" if under.exactly_as else ""
        print_line(f"{dispatch.name} for {under.target} on {under.device}{sizes}{exact}")
        rows = (
            [trial.id, trial.status, number(trial.time_us), pairs(trial.knobs), trial.detail]
            for trial in trials
        )
        print_table([">Id", "Status", ">Time us", "Knobs", "Detail"], rows)
        print_line()


def write_trial(trial_id: int, folder: Path, options: Options) -> None:
    with Store(options.db, create=False) as store:
        dispatch, trial = store.find_trial(trial_id)
    failure = dump_trial(dispatch, trial, folder, options.compile_timeout, options.user_flags())
    print_line(f"Wrote trial {trial_id} ({trial.status}) to {folder}.")
    if failure:
        print_line(f"It does not compile, so there is no assembly: {failure}")
    print_line(f"Reproduce it with: sh {shlex.quote(str(folder / 'reproduce.sh'))}")


def write_page(page: Path, options: Options) -> None:
    from tuner.report.dashboard.page import render_page

    check_files({PAGE: page}, files_read(options))
    with Store(options.db, create=False) as store:
        sections = read_sections(store)
    if not sections:
        raise InputError(f"{options.db} has no results to report. Run `iree-tune tune` first.")
    write_atomically(page, render_page(sections))
    print_line(f"Wrote {page}. Open it in a browser; it needs no network.")
