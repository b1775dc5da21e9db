"""The command line: the only place that prints or exits.

Commands import their work when they run, which keeps `--help` quick.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tuner import __version__
from tuner.cli import parameters as p
from tuner.cli import spec_commands
from tuner.cli.exits import reporting_errors
from tuner.cli.streams import escape_unencodable
from tuner.options import load_options

app = typer.Typer(
    help="Find faster lowering configs for IREE's dispatches, and write them as a tuning spec.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    escape_unencodable(sys.stdout)
    app(prog_name="iree-tune")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"iree-tune {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    verbose: p.Verbose = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    context.obj = verbose


@app.command()
def tune(
    context: typer.Context,
    inputs: p.Inputs,
    output: p.Output = None,
    report: p.Report = None,
    trials: p.Trials = None,
    time: p.Time = None,
    min_gain: p.MinGain = None,
    top: p.Top = None,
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
    start_spec: p.StartSpec = None,
    exact: p.Exact = None,
    split_k: p.SplitK = None,
    pad: p.Pad = None,
    no_rewrites: p.NoRewrites = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Tune, write one spec, and print the flags that apply it."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.tune import run_tune

        run_tune(inputs, options, json)


@app.command()
def compare(
    context: typer.Context,
    inputs: p.Inputs,
    spec: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The spec to apply.", show_default="the store's wins"),
    ] = None,
    top: p.Top = None,
    device: p.Devices = None,
    target: p.Target = None,
    flag: p.Flags = None,
    flags_file: p.FlagsFile = None,
    db: p.Db = None,
    seed: p.Seed = None,
    jobs: p.Jobs = None,
    compile_timeout: p.CompileTimeout = None,
    trials: p.UnusedTrials = None,
    time: p.UnusedTime = None,
    no_recipes: p.NoRecipes = None,
    allow_tf32: p.AllowTf32 = None,
    allow_tf32x3: p.AllowTf32x3 = None,
    dim: p.Dims = None,
    function: p.Function = None,
    input: p.ModelInputs = None,
    no_cache: p.NoCache = None,
    exact: p.Exact = None,
    no_rewrites: p.NoRewrites = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Time IREE's default, the tuned kernel and the vendor's library."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.compare import run_compare

        run_compare(inputs, spec, options, json)


for _command in spec_commands.COMMANDS:
    app.command()(_command)


@app.command("list")
def list_(
    context: typer.Context,
    inputs: p.Inputs,
    profile: Annotated[bool, typer.Option("--profile", help="Measure each dispatch.")] = False,
    top: p.Top = None,
    device: p.Devices = None,
    target: p.Target = None,
    flag: p.Flags = None,
    flags_file: p.FlagsFile = None,
    db: p.UnusedDb = None,
    seed: p.UnusedSeed = None,
    jobs: p.Jobs = None,
    dim: p.Dims = None,
    function: p.Function = None,
    input: p.ModelInputs = None,
    no_cache: p.NoCache = None,
    start_spec: p.StartSpec = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """List the dispatches, with their calls and cost."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.listing import show_dispatches

        show_dispatches(inputs, options, profile, json)


@app.command()
def candidates(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A shape, a model or a suite.")],
    dispatch: Annotated[
        str | None,
        typer.Option(help="Part of a name from `list`.", show_default="the costliest dispatch"),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to show; 0 shows all.")] = 20,
    compile_: Annotated[bool, typer.Option("--compile", help="Compile each one.")] = False,
    emit: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write one spec per candidate.")
    ] = None,
    device: p.Devices = None,
    target: p.Target = None,
    flag: p.Flags = None,
    flags_file: p.FlagsFile = None,
    db: p.UnusedDb = None,
    seed: p.UnusedSeed = None,
    jobs: p.Jobs = None,
    compile_timeout: p.CompileTimeout = None,
    no_recipes: p.NoRecipes = None,
    allow_tf32: p.AllowTf32 = None,
    allow_tf32x3: p.AllowTf32x3 = None,
    dim: p.Dims = None,
    function: p.Function = None,
    input: p.ModelInputs = None,
    no_cache: p.NoCache = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """Show one dispatch's search space, best first. Needs no device."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.candidates import Request, show_candidates

        show_candidates(Request(source, dispatch, limit, compile_, emit), options, json)


@app.command()
def devices(context: typer.Context, json: p.Json = False, verbose: p.Verbose = False) -> None:
    """List the devices found, and the target chosen for each."""
    with reporting_errors(verbose or context.obj):
        from tuner.cli.listing import show_devices

        show_devices(json)


@app.command("trials")
def trials_(
    context: typer.Context,
    dispatch: Annotated[str, typer.Option(help="Only dispatches with this in their name.")] = "",
    failed: Annotated[bool, typer.Option("--failed", help="Only the trials that failed.")] = False,
    optuna: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them as Optuna studies, in SQLite.")
    ] = None,
    db: p.Db = None,
    config: p.Config = None,
    json: p.Json = False,
    verbose: p.Verbose = False,
) -> None:
    """List the stored trials, fastest first."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.stored import show_trials

        show_trials(options.db, dispatch, failed, json, optuna)


@app.command()
def dump(
    context: typer.Context,
    trial: Annotated[int, typer.Argument(min=1, max=2**62, help="An id from `trials`.")],
    folder: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="A new or empty folder.", show_default="trial_ID"
        ),
    ] = None,
    db: p.Db = None,
    flag: p.Flags = None,
    flags_file: p.FlagsFile = None,
    compile_timeout: p.CompileTimeout = None,
    config: p.Config = None,
    verbose: p.Verbose = False,
) -> None:
    """Write a trial's IR, spec, assembly and command line."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.stored import write_trial

        write_trial(trial, folder or Path(f"trial_{trial}"), options)


@app.command()
def report(
    context: typer.Context,
    page: Annotated[
        Path, typer.Option("--output", "-o", metavar="PAGE", help="The HTML file to write.")
    ] = Path("report.html"),
    db: p.Db = None,
    config: p.Config = None,
    verbose: p.Verbose = False,
) -> None:
    """Write the store's results as one page that works offline. Needs no device."""
    with reporting_errors(verbose or context.obj):
        options = load_options(config, context.params)
        from tuner.cli.report import run_report

        run_report(options.db, page)
