"""The `tune` and `upgrade` commands."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from tuner.api import jobs
from tuner.cli.exits import exit_if_failed, stopping_gently
from tuner.cli.terminal import (
    count_entries,
    live_progress,
    number,
    print_how_to_apply,
    print_line,
    print_reasons,
    print_table,
    ratio,
    tflops,
)
from tuner.errors import ExitCode
from tuner.options import Options
from tuner.report import json_output
from tuner.results.run import DispatchResult, ModelResult, RunResult, Verdict
from tuner.specs.file import count_rules
from tuner.stats.difference import Difference
from tuner.workspace.budget import Budget

_WRONG = (
    "\nThis build gives wrong results. The default kernel is wrong, and this run has no right "
    "config, for:"
)


def run_tune(inputs: Sequence[str], options: Options, as_json: bool, is_upgrade: bool) -> None:
    budget = Budget(options.time)
    with live_progress() as progress:
        saved = jobs.tune(inputs, options, budget, progress, stopping_gently(budget), is_upgrade)
    run = saved.run
    if as_json:
        sys.stdout.write(json_output.report(run))
    else:
        _print_dispatches(run)
        _print_models(run.models)
    if saved.backup_note:
        print_line(f"\n{saved.backup_note}", as_json)
    if saved.is_written:
        start_spec = None if is_upgrade else options.start_spec
        print_how_to_apply(options.output, _contents(run, start_spec), run.apply_flags, as_json)
    else:
        why = "Some winners are still to be verified" if run.unreviewed else "No win was confirmed"
        print_line(f"\n{why}, so {options.output} was left as it was.", as_json)
    if run.wrong_results:
        print_line("\n  ".join([_WRONG, *run.wrong_results]), as_json)
    if run.interrupted or run.wrong_results:
        raise typer.Exit(ExitCode.INTERRUPTED if run.interrupted else ExitCode.CHECK_FAILED)
    exit_if_failed(result.reason for result in run.dispatches if result.verdict is Verdict.FAILED)


def _print_dispatches(run: RunResult) -> None:
    tried = [result for result in run.dispatches if result.verdict is not Verdict.SKIPPED]
    tried += run.also_reached
    if tried:
        columns = ["Dispatch", ">Calls", ">Default us", ">Tuned us", ">Speed-up", ">TFLOP/s"]
        print_table([*columns, ">Error", ">Trials", "Failures"], map(_row, tried))
    speedups = [result.speedup for result in tried if result.speedup]
    if len(speedups) > 1 and not run.models:
        print_line(f"Geometric mean speed-up: {ratio(statistics.geometric_mean(speedups))}")
    for result in tried:
        for remark in _remarks(result):
            print_line(f"{result.name}: {remark}")
    skipped = (result for result in run.dispatches if result.verdict is Verdict.SKIPPED)
    print_reasons("Skipped", ((result.name, result.reason) for result in skipped))


def _row(result: DispatchResult) -> list[object]:
    failures = result.search.failures.items()
    return [
        result.name,
        result.calls,
        number(result.timings.default_us if result.timings else None),
        number(result.tuned_us),
        ratio(result.speedup),
        tflops(result.tflops),
        _error(result.error),
        result.search.trials,
        ", ".join(f"{count} {cause}" for cause, count in failures) or "none",
    ]


def _remarks(result: DispatchResult) -> Iterator[str]:
    if result.reason:
        yield f"{result.verdict}, {result.reason}"
    if rewrite := result.rewrite:
        yield f"with {rewrite.method.label}; as one kernel, {rewrite.single_kernel_us:.1f} us"
    if review := result.review:
        earlier = f"{ratio(review.speedup)} with IREE {review.iree_version}"
        yield f"its winner ({earlier}) {review.fate}; {review.detail}"


def _print_models(models: Sequence[ModelResult]) -> None:
    def row(model: ModelResult) -> list[str]:
        times = number(model.default_ms, 3), number(model.tuned_ms, 3)
        ratios = ratio(model.speedup), ratio(model.predicted_speedup)
        return [model.name, *times, *ratios, _error(model.error)]

    if models:
        print_line()
    if rows := [row(model) for model in models if model.speedup]:
        columns = ["End to end", ">Default ms", ">Tuned ms", ">Speed-up", ">Predicted", ">Error"]
        print_table(columns, rows)
    for source in dict.fromkeys(model.invocation.source for model in models):
        notes = {model.name: model.note for model in models if model.invocation.source == source}
        shared, *others = set(notes.values())
        for name, note in (notes if others else {source.name: shared}).items():
            if note:
                print_line(f"{name}: {note}")


def _error(error: Difference | None) -> str:
    return "-" if error is None else f"{error.relative:.1e}" if error.largest else "exact"


def _contents(run: RunResult, start_spec: Path | None) -> str:
    if run.entries or run.rewrites:
        proof = "proven to apply" if run.proven else "NOT yet proven to apply"
        text = f"{count_entries(run.entries, run.rewrites)}, {proof}"
    else:
        baseline, new = ("the start spec", " new") if start_spec else ("the default", "")
        why = f"nothing beat {baseline}" if run.is_conclusive else "nothing was tuned"
        text = f"no{new} entries, as {why}"
    if start_spec and (inherited := count_rules(run.spec) - run.entries):
        text += f", and {inherited} kept from {start_spec}"
    return text
