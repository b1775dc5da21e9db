"""The `compare` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

from candidates.rewrites.preprocessing import has_rewrites
from tuner.cli.exits import exit_if_failed
from tuner.cli.live import LiveProgress
from tuner.cli.terminal import number, percent, print_line, print_reasons, print_table
from tuner.commands.compare import GivenSpec, Stored, compare
from tuner.options import Options
from tuner.report import json_output
from tuner.results.comparison import Comparison, Comparisons, ComparisonStatus
from tuner.results.timings import Timings
from tuner.specs.file import read_spec
from tuner.store import Store
from tuner.workspace.plan import make_plan

_COLUMNS = ("Dispatch", ">Default us", ">Tuned us", ">Vendor us", ">Speed-up", ">Of vendor")


def run_compare(inputs: Sequence[str], spec: Path | None, options: Options, as_json: bool) -> None:
    tuning = _given(spec, options) if spec else _stored(options)
    with LiveProgress() as progress:
        progress.stage("finding the dispatches")
        with make_plan(inputs, options, to_measure=True) as plan:
            result = compare(plan, options, tuning, progress)
    if as_json:
        sys.stdout.write(json_output.comparisons(result))
    else:
        _print_times(result)
        _print_notes(result.dispatches)
    exit_if_failed(
        each.reason for each in result.dispatches if each.status is ComparisonStatus.FAILED
    )


def _given(spec: Path, options: Options) -> GivenSpec:
    text = read_spec(spec)
    return GivenSpec(text, has_rewrites(text) and not options.no_rewrites)


def _stored(options: Options) -> Stored:
    if not options.db.exists():
        return Stored()
    with Store(options.db, create=False) as store:
        return Stored(store.wins(), {} if options.no_rewrites else store.rewrites())


def _print_times(result: Comparisons) -> None:
    rows = [_row(each, each.timings) for each in result.dispatches if each.timings]
    if not rows:
        return
    if len(rows) > 1:
        means = number(result.mean_speedup, 2, "x"), percent(result.mean_vendor_share)
        rows.append(["Geometric mean", "", "", "", *means])
    print_table(_COLUMNS, rows)
    libraries = dict.fromkeys(filter(None, (each.vendor_library for each in result.dispatches)))
    vendor = f" Vendor: {' and '.join(libraries)}, without epilogues." if libraries else ""
    print_line(f"\nOn {result.device}, with the {result.timer} timer.{vendor}")


def _row(each: Comparison, timings: Timings) -> list[str]:
    times = map(number, (timings.default_us, timings.tuned_us, timings.vendor_us))
    return [each.dispatch.name, *times, number(each.speedup, 2, "x"), percent(each.vendor_share)]


def _print_notes(found: Sequence[Comparison]) -> None:
    def with_status(status: ComparisonStatus) -> list[tuple[str, str]]:
        return [(each.dispatch.name, each.reason) for each in found if each.status is status]

    without_vendor = [(e.dispatch.name, e.vendor_reason) for e in found if e.vendor_reason]
    tuned = (each for each in found if each.status is ComparisonStatus.TUNED)
    if names := [each.dispatch.name for each in tuned if each.is_rewritten]:
        print_line(f"Rewritten, and timed over all their kernels: {', '.join(names)}")
    print_reasons("Skipped", with_status(ComparisonStatus.SKIPPED))
    print_reasons("No vendor time for", without_vendor)
    print_reasons("No tuned kernel for", with_status(ComparisonStatus.NOT_TUNED))
    for name, reason in with_status(ComparisonStatus.FAILED):
        print_line(f"{name}: failed, {reason}")
