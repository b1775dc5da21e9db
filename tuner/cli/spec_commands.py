"""Declares the commands that keep a spec once it is tuned. Each imports its work when it runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tuner.cli import parameters as p
from tuner.cli.exits import reporting_errors
from tuner.options import load_options

_Spec = Annotated[Path, Argument(metavar="SPEC", help="A tuning spec, from any tuner.")]
_Tolerance = Annotated[
    str | None,
    Option(
        metavar="SHARE",
        help="The slowdown that still passes, such as 5% or 0.05.",
        show_default="5% on a GPU, 10% on the CPU",
    ),
]


def check(
    context: typer.Context,
    spec: _Spec,
    inputs: p.Inputs,
    device: Annotated[
        list[str] | None,
        Option(metavar="URI", help="Also verify and time each kernel on this device."),
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="REPORT", help="Measure, and hold each gain to that in a saved report."),
    ] = None,
    update_baseline: Annotated[
        bool, Option("--update-baseline", help="Accept the new figures, and write the baseline.")
    ] = False,
    tolerance: _Tolerance = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 3 if the result is inconclusive.")
    ] = False,
    allow_empty: Annotated[
        bool, Option("--allow-empty", help="Let a spec with no entries pass.")
    ] = False,
    report_file: Annotated[
        Path | None, Option("--report", metavar="FILE", help="Also write the findings as JSON.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write Markdown.")] = None,
    top: Annotated[
        int | None, Option(metavar="N", help="Measure only the N costliest dispatches.")
    ] = None,
    target: Annotated[
        str | None,
        Option(
            metavar="T",
            help="sm_80, gfx942, host and so on.",
            show_default="--device's, else that in the spec's header, else this machine's",
        ),
    ] = None,
    flag: p.Flags = None,
    flags_file: p.FlagsFile = None,
    db: p.Db = None,
    seed: p.Seed = None,
    jobs: p.Jobs = None,
    compile_timeout: p.CompileTimeout = None,
    trials: p.UnusedTrials = None,
    time: p.UnusedTime = None,
    allow_tf32: p.AllowTf32 = None,
    allow_tf32x3: p.AllowTf32x3 = None,
    exact: p.Exact = None,
    dim: p.Dims = None,
    function: p.Function = None,
    input: p.ModelInputs = None,
    no_cache: p.NoCache = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Fail if a spec has rotted. Measures only with --device or --baseline."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.check import Request, run_check

        request = Request(
            spec, inputs, update_baseline, strict, allow_empty, report_file, junit, markdown
        )
        run_check(request, options, json)


def upgrade(
    context: typer.Context,
    inputs: p.Inputs,
    output: p.Output = None,
    report: p.Report = None,
    tolerance: _Tolerance = None,
    trials: p.Trials = None,
    time: p.Time = None,
    min_gain: p.MinGain = None,
    device: p.Devices = None,
    cluster: p.Cluster = None,
    target: p.Target = None,
    flag: p.Flags = None,
    flags_file: p.FlagsFile = None,
    db: p.Db = None,
    seed: p.Seed = None,
    jobs: p.Jobs = None,
    compile_timeout: p.CompileTimeout = None,
    retry_failed: p.RetryFailed = None,
    no_recipes: p.NoRecipes = None,
    allow_tf32: p.AllowTf32 = None,
    allow_tf32x3: p.AllowTf32x3 = None,
    dim: p.Dims = None,
    function: p.Function = None,
    input: p.ModelInputs = None,
    no_cache: p.NoCache = None,
    parameters: p.Parameters = None,
    no_model_run: p.NoModelRun = None,
    exact: p.Exact = None,
    no_rewrites: p.NoRewrites = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Verify the stored winners on this IREE, retune those that broke or slowed, write the spec."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.tune import run_upgrade

        run_upgrade(inputs, options, json)


def export(
    context: typer.Context,
    output: p.Output = None,
    db: p.Db = None,
    target: Annotated[
        str | None, Option(metavar="T", help="Take the wins for this target.")
    ] = None,
    flag: p.Flags = None,
    flags_file: p.FlagsFile = None,
    no_flags: Annotated[
        bool, Option("--no-flags", help="Take the wins that were tuned without flags.")
    ] = False,
    device: Annotated[
        list[str] | None,
        Option(metavar="URI", help="Take the wins for the model of this device."),
    ] = None,
    device_model: Annotated[
        str | None,
        Option(metavar="NAME", help="Take the wins for this model, which need not be here."),
    ] = None,
    seed: p.UnusedSeed = None,
    jobs: p.Jobs = None,
    no_recipes: p.NoRecipes = None,
    no_rewrites: p.NoRewrites = None,
    allow_tf32: p.AllowTf32 = None,
    allow_tf32x3: p.AllowTf32x3 = None,
    exact: p.Exact = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Write a spec from the store's wins. Needs no device."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.export import run_export

        run_export(options, no_flags, device_model, json)


def merge(
    context: typer.Context,
    specs: Annotated[
        list[Path], Argument(metavar="SPEC", help="Where their entries overlap, the first stays.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="SPEC", help="The spec to write.")],
    strict: Annotated[
        bool, Option("--strict", help="On a conflict, write nothing and exit with 1.")
    ] = False,
    db: p.UnusedDb = None,
    seed: p.UnusedSeed = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Link specs into one, without duplicates, and report their conflicts."""
    with reporting_errors(verbose or context.obj):
        from tuner.cli.specs import run_merge

        run_merge(specs, output, strict, json)


def show(
    context: typer.Context,
    spec: _Spec,
    db: p.UnusedDb = None,
    seed: p.UnusedSeed = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Print a spec's entries as a table."""
    with reporting_errors(verbose or context.obj):
        from tuner.cli.specs import run_show

        run_show(spec, json)


COMMANDS = check, upgrade, export, merge, show
