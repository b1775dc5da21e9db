"""The `check` command."""

import sys

import typer

from tuner.api import jobs
from tuner.cli.terminal import live_progress, print_line, print_table
from tuner.commands.check import CheckRequest
from tuner.commands.check.findings import CheckStatus
from tuner.errors import ExitCode
from tuner.options import Options
from tuner.report import check_text, json_output


def run_check(request: CheckRequest, options: Options, strict: bool, as_json: bool) -> None:
    with live_progress() as progress:
        found = jobs.check(request, options, progress)
    if as_json:
        sys.stdout.write(json_output.findings(found))
    else:
        for title, columns, rows in check_text.tables(found):
            print_line(f"{title}:")
            print_table(columns, rows)
            print_line()
    print_line(check_text.summary(found), as_json)
    has_failed, path = found.status is CheckStatus.FAILED, options.baseline
    if request.update_baseline:
        print_line(f"{path} was not written." if has_failed else f"Wrote {path}.", as_json)
    if has_failed:
        raise typer.Exit(ExitCode.CHECK_FAILED)
    if strict and found.status is CheckStatus.INCONCLUSIVE:
        raise typer.Exit(ExitCode.ENVIRONMENT)
