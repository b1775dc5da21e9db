"""The `tune` command."""

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

import typer

from tuner.cli.exits import exit_if_failed
from tuner.cli.live import LiveProgress
from tuner.cli.outputs import check_outputs, count_entries, describe_models, print_how_to_apply
from tuner.cli.signals import stopping_gently
from tuner.cli.terminal import number, print_line, print_reasons, print_table
from tuner.commands.spec_backup import write_spec
from tuner.commands.tune import tune
from tuner.commands.upgrade import upgrade
from tuner.errors import ExitCode
from tuner.options import Options
from tuner.report import json_output
from tuner.results.run import DispatchResult, ModelResult, RunResult, Verdict
from tuner.specs.file import count_rules
from tuner.stats.difference import Difference
from tuner.store import Store
from tuner.system.files import is_blank, write_atomically
from tuner.workspace.budget import Budget
from tuner.workspace.plan import make_plan
from tuner.workspace.workspace import Workspace, open_workspace


def run_tune(inputs: Sequence[str], options: Options, as_json: bool) -> None:
    _conduct(tune, inputs, options, as_json)


def run_upgrade(inputs: Sequence[str], options: Options, as_json: bool) -> None:
    # A config file may be shared with `tune`, but every winner counts here, against IREE's default.
    _conduct(upgrade, inputs, replace(options, top=None, start_spec=None), as_json)


def _conduct(
    command: Callable[[Workspace], RunResult],
    inputs: Sequence[str],
    options: Options,
    as_json: bool,
) -> None:
    budget = Budget(options.time)
    check_outputs(options, inputs)
    with Store(options.db, create=command is tune) as store, LiveProgress() as progress:
        progress.stage("finding the dispatches")
        with (
            make_plan(inputs, options, to_measure=True, spec=options.output) as plan,
            stopping_gently(budget),
        ):
            names, model = ", ".join(each.name for each in plan.devices), plan.devices[0].model
            progress.stage(f"tuning for {plan.toolchain.target} on {names}: {model}")
            for line in describe_models(plan.inventory.models):
                progress.stage(line)
            with open_workspace(plan, options, store, budget, progress) as workspace:
                result = command(workspace)
            # A run that has nothing to show leaves an earlier spec alone.
            kept_old_spec = not (result.is_conclusive or is_blank(options.output))
            loss = None if kept_old_spec else write_spec(options.output, result.spec)
            if options.report:
                write_atomically(options.report, json_output.report(result))

    if as_json:
        sys.stdout.write(json_output.report(result))
    else:
        _print_results(result)
    if loss:
        print_line(f"\n{loss}", stderr=as_json)
    _print_next_step(result, options, kept_old_spec, stderr=as_json)
    if result.wrong_results:
        _print_wrong_results(result.wrong_results, stderr=as_json)
    if result.interrupted:
        raise typer.Exit(ExitCode.INTERRUPTED)
    if result.wrong_results:
        raise typer.Exit(ExitCode.CHECK_FAILED)
    exit_if_failed(each.reason for each in result.dispatches if each.verdict is Verdict.FAILED)


def _print_results(result: RunResult) -> None:
    tried = [each for each in result.dispatches if each.verdict is not Verdict.SKIPPED]
    tried += result.also_reached
    if tried:
        columns = ["Dispatch", ">Calls", ">Default us", ">Tuned us", ">Speed-up", ">TFLOP/s"]
        print_table([*columns, ">Error", ">Trials", "Failures"], map(_row, tried))
    speedups = [each.speedup for each in tried if each.speedup]
    if len(speedups) > 1 and not result.models:
        print_line(f"Geometric mean speed-up: {statistics.geometric_mean(speedups):.2f}x")
    for each in tried:
        if each.reason:
            print_line(f"{each.name}: {each.verdict}, {each.reason}")
        if rewrite := each.rewrite:
            single = f"{rewrite.single_kernel_us:.1f} us"
            print_line(f"{each.name}: with {rewrite.method.label}; as one kernel, {single}")
    for each in tried:
        if review := each.review:
            earlier = f"{review.speedup:.2f}x with IREE {review.iree_version}"
            print_line(f"{each.name}: its winner ({earlier}) {review.fate}; {review.detail}")
    skipped = (each for each in result.dispatches if each.verdict is Verdict.SKIPPED)
    print_reasons("Skipped", ((each.name, each.reason) for each in skipped))
    if result.models:
        _print_models(result.models)


def _print_models(models: Sequence[ModelResult]) -> None:
    print_line()
    if timed := [each for each in models if each.speedup]:
        print_table(
            ["End to end", ">Default ms", ">Tuned ms", ">Speed-up", ">Predicted", ">Error"],
            (
                [
                    each.name,
                    number(each.default_ms, 3),
                    number(each.tuned_ms, 3),
                    number(each.speedup, 2, "x"),
                    number(each.predicted_speedup, 2, "x"),
                    _error(each.error),
                ]
                for each in timed
            ),
        )
    for source in dict.fromkeys(each.invocation.source for each in models):
        notes = {each.name: each.note for each in models if each.invocation.source == source}
        shared, *others = set(notes.values())
        for name, note in (notes if others else {source.name: shared}).items():
            if note:
                print_line(f"{name}: {note}")


def _error(error: Difference | None) -> str:
    return "-" if error is None else f"{error.relative:.1e}" if error.largest else "exact"


def _row(result: DispatchResult) -> list[str]:
    failures = result.search.failures.items()
    return [
        result.name,
        str(result.calls),
        number(result.timings.default_us if result.timings else None),
        number(result.tuned_us),
        number(result.speedup, 2, "x"),
        number(result.tflops, 1 if (result.tflops or 0) >= 10 else 3),
        _error(result.error),
        str(result.search.trials),
        ", ".join(f"{count} {cause}" for cause, count in failures) or "none",
    ]


def _print_wrong_results(names: Sequence[str], stderr: bool) -> None:
    print_line(
        "\nThis build gives wrong results. The default kernel is wrong, and this run has no right "
        "config, for:",
        stderr,
    )
    for name in names:
        print_line(f"  {name}", stderr)


def _print_next_step(
    result: RunResult, options: Options, kept_old_spec: bool, stderr: bool
) -> None:
    spec = options.output
    if kept_old_spec:
        why = (
            "Some winners are still to be verified" if result.unreviewed else "No win was confirmed"
        )
        print_line(f"\n{why}, so {spec} was left as it was.", stderr)
        return
    if not (result.entries or result.rewrites):
        baseline, new = ("the start spec", " new") if options.start_spec else ("the default", "")
        why = f"nothing beat {baseline}" if result.is_conclusive else "nothing was tuned"
        summary = f"no{new} entries, as {why}"
    else:
        proof = "proven to apply" if result.proven else "NOT yet proven to apply"
        summary = f"{count_entries(result.entries, result.rewrites)}, {proof}"
    if options.start_spec and (inherited := count_rules(result.spec) - result.entries):
        summary += f", and {inherited} kept from {options.start_spec}"
    print_how_to_apply(spec, summary, result.apply_flags, stderr)
