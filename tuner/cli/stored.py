"""The `trials` and `dump` commands, which read the results store."""

import math
import shlex
import sys
from pathlib import Path

from tuner.cli.terminal import number, pairs, print_line, print_table
from tuner.commands.dump import dump_trial
from tuner.options import Options
from tuner.report import json_output
from tuner.results.trial import Trial
from tuner.store import Store


def show_trials(
    db: Path, fragment: str, only_failed: bool, as_json: bool, studies: Path | None
) -> None:
    def chosen(trials: list[Trial]) -> list[Trial]:
        kept = (trial for trial in trials if trial.time_us is None or not only_failed)
        return sorted(kept, key=lambda trial: trial.time_us or math.inf)

    with Store(db, create=False) as store:
        dispatches = [each for each in store.dispatches() if fragment in each.name]
        found = [(each, chosen(store.trials(each.id))) for each in dispatches]
    found = [(dispatch, trials) for dispatch, trials in found if trials]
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
        parts = [f"{dispatch.name} for {under.target} on {under.device}"]
        parts += [f"at sizes {under.sizes}"] * bool(under.sizes)
        print_line(", ".join(parts + ["exact"] * bool(under.exactly_as)))
        rows = (
            [str(each.id), each.status, number(each.time_us), pairs(each.knobs), each.detail]
            for each in trials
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
