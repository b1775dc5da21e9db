"""The `compare` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tuner.api import jobs
from tuner.cli.exits import exit_if_failed
from tuner.cli.terminal import (
    live_progress,
    number,
    percent,
    print_line,
    print_reasons,
    print_table,
    ratio,
)
from tuner.options import Options
from tuner.report import json_output
from tuner.results.comparison import Comparison, Comparisons, ComparisonStatus

_COLUMNS = ("Dispatch", ">Default us", ">Tuned us", ">Vendor us", ">Speed-up", ">Of vendor")


def run_compare(inputs: Sequence[str], spec: Path | None, options: Options, as_json: bool) -> None:
    with live_progress() as progress:
        found = jobs.compare(inputs, spec, options, progress)
    if as_json:
        sys.stdout.write(json_output.comparisons(found))
    else:
        _print_times(found)
        _print_notes(found.dispatches)
    exit_if_failed(reason for _, reason in _reasons(found.dispatches, ComparisonStatus.FAILED))


def _print_times(found: Comparisons) -> None:
    rows = [
        [
            row.dispatch.name,
            *map(number, (timings.default_us, timings.tuned_us, timings.vendor_us)),
            ratio(row.speedup),
            percent(row.vendor_share),
        ]
        for row in found.dispatches
        if (timings := row.timings)
    ]
    if not rows:
        return
    if len(rows) > 1:
        means = ratio(found.mean_speedup), percent(found.mean_vendor_share)
        rows.append(["Geometric mean", "", "", "", *means])
    print_table(_COLUMNS, rows)
    libraries = dict.fromkeys(filter(None, (row.vendor_library for row in found.dispatches)))
    vendor = f" Vendor: {' and '.join(libraries)}, without epilogues." if libraries else ""
    print_line(f"\nOn {found.device}, with the {found.timer} timer.{vendor}")


def _print_notes(rows: Sequence[Comparison]) -> None:
    tuned = (row for row in rows if row.status is ComparisonStatus.TUNED)
    if names := [row.dispatch.name for row in tuned if row.is_rewritten]:
        print_line(f"Rewritten, and timed over all their kernels: {', '.join(names)}")
    print_reasons("Skipped", _reasons(rows, ComparisonStatus.SKIPPED))
    without_vendor = [(row.dispatch.name, row.vendor_reason) for row in rows if row.vendor_reason]
    print_reasons("No vendor time for", without_vendor)
    print_reasons("No tuned kernel for", _reasons(rows, ComparisonStatus.NOT_TUNED))
    for name, reason in _reasons(rows, ComparisonStatus.FAILED):
        print_line(f"{name}: failed, {reason}")


def _reasons(rows: Sequence[Comparison], status: ComparisonStatus) -> list[tuple[str, str]]:
    return [(row.dispatch.name, row.reason) for row in rows if row.status is status]
