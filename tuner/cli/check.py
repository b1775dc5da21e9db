"""The `check` command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from tuner.check import check, wording
from tuner.check.baseline import read_baseline
from tuner.check.findings import Findings, Verdict
from tuner.check.json_report import as_json
from tuner.check.junit import as_junit
from tuner.check.markdown import as_markdown
from tuner.cli.live import LiveProgress
from tuner.cli.long_table import print_long_table
from tuner.cli.outputs import check_files, files_read
from tuner.cli.terminal import print_line
from tuner.errors import ExitCode, InputError
from tuner.files import write_atomically
from tuner.options import Options


@dataclass(frozen=True)
class Request:
    spec: Path
    inputs: Sequence[str]
    update_baseline: bool
    strict: bool
    report: Path | None
    junit: Path | None
    markdown: Path | None


def run_check(request: Request, options: Options, to_json: bool) -> None:
    path, is_updating = options.baseline, request.update_baseline
    if is_updating and not path:
        raise InputError("--update-baseline needs --baseline, which names the file to write.")
    _check_files(request, options)
    baseline = read_baseline(path) if path and (path.exists() or not is_updating) else None
    with LiveProgress() as progress:
        found = check(request.spec, request.inputs, options, baseline, is_updating, progress)

    outputs = (request.report, as_json), (request.junit, as_junit), (request.markdown, as_markdown)
    for file, write in outputs:
        if file:
            write_atomically(file, write(found))
    is_accepted = is_updating and found.verdict is not Verdict.FAILED
    if path and is_accepted:
        write_atomically(path, as_json(found, is_baseline=True))
    if to_json:
        sys.stdout.write(as_json(found))
    else:
        _print_tables(found)
    for line in (*wording.remarks(found), wording.conditions(found), wording.headline(found)):
        print_line(line, stderr=to_json)
    if is_updating:
        print_line(f"Wrote {path}." if is_accepted else f"{path} was not written.", to_json)
    if found.verdict is Verdict.FAILED:
        raise typer.Exit(ExitCode.CHECK_FAILED)
    if found.verdict is Verdict.INCONCLUSIVE and request.strict:
        raise typer.Exit(ExitCode.ENVIRONMENT)


def _check_files(request: Request, options: Options) -> None:
    written = {
        "the report": request.report,
        "the JUnit file": request.junit,
        "the Markdown file": request.markdown,
    }
    others = [("the spec", request.spec), *files_read(options, request.inputs)]
    if request.update_baseline:
        written["the baseline"] = options.baseline
    else:
        others.append(("the baseline", options.baseline))
    check_files(written, others)


def _print_tables(found: Findings) -> None:
    for title, columns, rows in wording.tables(found):
        print_line(f"{title}:")
        print_long_table(columns, rows)
        print_line()
