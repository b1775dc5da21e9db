"""The `check` command."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from tuner.cli.live import LiveProgress
from tuner.cli.long_table import print_long_table
from tuner.cli.outputs import check_files, files_read
from tuner.cli.terminal import print_line
from tuner.commands.check import check
from tuner.commands.check.baseline import read_baseline
from tuner.commands.check.findings import Findings, Verdict
from tuner.commands.output_kinds import BASELINE, CHECK_REPORT, JOB_SUMMARY, JUNIT, MARKDOWN
from tuner.errors import ExitCode, InputError
from tuner.options import Options
from tuner.report import check_text
from tuner.report.check_json import as_json
from tuner.report.junit import as_junit
from tuner.report.markdown import as_markdown
from tuner.system.files import is_blank, write_atomically


@dataclass(frozen=True)
class Request:
    spec: Path
    inputs: Sequence[str]
    update_baseline: bool
    strict: bool
    allow_empty: bool
    report: Path | None
    junit: Path | None
    markdown: Path | None


def run_check(request: Request, options: Options, to_json: bool) -> None:
    path, is_updating = options.baseline, request.update_baseline
    if is_updating and not path:
        raise InputError("--update-baseline needs --baseline, which names the file to write.")
    _check_files(request, options)
    baseline = read_baseline(path) if path and not (is_updating and is_blank(path)) else None
    with LiveProgress() as progress:
        found = check(
            request.spec,
            request.inputs,
            options,
            baseline,
            is_updating,
            request.allow_empty,
            progress,
        )

    _write_files(found, request)
    is_accepted = is_updating and found.verdict is not Verdict.FAILED
    if path and is_accepted:
        write_atomically(path, as_json(found, is_baseline=True))
    if to_json:
        sys.stdout.write(as_json(found))
    else:
        _print_tables(found)
    for line in (
        *check_text.remarks(found),
        check_text.conditions(found),
        check_text.headline(found),
    ):
        print_line(line, stderr=to_json)
    if is_updating:
        print_line(f"Wrote {path}." if is_accepted else f"{path} was not written.", to_json)
    if found.verdict is Verdict.FAILED:
        raise typer.Exit(ExitCode.CHECK_FAILED)
    if found.verdict is Verdict.INCONCLUSIVE and request.strict:
        raise typer.Exit(ExitCode.ENVIRONMENT)


def _check_files(request: Request, options: Options) -> None:
    summary = JOB_SUMMARY if _is_job_summary(request.markdown) else MARKDOWN
    written = [(CHECK_REPORT, request.report), (JUNIT, request.junit), (summary, request.markdown)]
    others = [("the spec", request.spec), *files_read(options, request.inputs)]
    if request.update_baseline:
        written.append((BASELINE, options.baseline))
    else:
        others.append((BASELINE.role, options.baseline))
    check_files(written, others)


def _write_files(found: Findings, request: Request) -> None:
    for file, write in (request.report, as_json), (request.junit, as_junit):
        if file:
            write_atomically(file, write(found))
    if file := request.markdown:
        keeps_text = _is_job_summary(file) and not is_blank(file)
        earlier = file.read_bytes() + b"\n" if keeps_text else b""
        write_atomically(file, earlier + as_markdown(found).encode())


def _is_job_summary(path: Path | None) -> bool:
    """All the commands of a step in GitHub Actions add to one file."""
    shared = os.environ.get("GITHUB_STEP_SUMMARY")
    return bool(path and shared and os.path.realpath(path) == os.path.realpath(shared))


def _print_tables(found: Findings) -> None:
    for title, columns, rows in check_text.tables(found):
        print_line(f"{title}:")
        print_long_table(columns, rows)
        print_line()
