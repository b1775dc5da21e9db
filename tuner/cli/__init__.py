"""The command line: the only place that prints or exits.

Commands import their work when they run, which keeps `--help` quick.
"""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tuner import __version__
from tuner.cli.parameters import Verbose, with_options
from tuner.options import Options
from tuner.options.keywords import (
    CheckOptions,
    CompareOptions,
    InputOptions,
    ListOptions,
    TuneOptions,
)

_Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT",
        help="A model (.mlir, .mlirbc, .onnx), an executable that IREE dumped, suite:NAME, or a "
        "shape such as gemm:512x1536x384,f32,nn, conv:2x32x32x640,filters=640,kernel=3x3,pad=1 "
        "or attention:20x4096x4096x64,causal.",
    ),
]
_Spec = Annotated[Path, Argument(metavar="SPEC", help="A tuning spec, from any tuner.")]
_ALLOWED = {"no_recipes", "allow_tf32", "allow_tf32x3"}
_STORE = {"db", "config"}
_FLAGS = {"flag", "flags_file"}

app = typer.Typer(
    help="Find faster lowering configs for IREE's dispatches, and write them as a tuning spec.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # messages quote the user's files
    app(prog_name="iree-tune")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"iree-tune {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    verbose: Verbose = False,
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    context.obj = verbose


@app.command("tune")
@with_options(TuneOptions.__optional_keys__)
def _tune(inputs: _Inputs, options: Options, as_json: bool) -> None:
    """Tune, write one spec, and print the flags that apply it."""
    from tuner.cli.tune import run_tune

    run_tune(inputs, options, as_json, is_upgrade=False)


@app.command("compare")
@with_options(CompareOptions.__optional_keys__, unlisted=["trials", "time"])
def _compare(
    inputs: _Inputs,
    options: Options,
    as_json: bool,
    spec: Annotated[
        Path | None,
        Option(metavar="FILE", help="The spec to apply.", show_default="the store's wins"),
    ] = None,
) -> None:
    """Time IREE's default, the tuned kernel and the vendor's library."""
    from tuner.cli.compare import run_compare

    run_compare(inputs, spec, options, as_json)


@app.command("check")
@with_options(
    CheckOptions.__optional_keys__,
    unlisted=["trials", "time"],
    device="Also verify and time each kernel on this device.",
    top="Measure only the N costliest dispatches.",
    target="sm_80, gfx942, host and so on. By default --device's, else that in the spec's header, "
    "else this machine's.",
)
def _check(
    spec: _Spec,
    inputs: _Inputs,
    options: Options,
    as_json: bool,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 3 if the result is inconclusive.")
    ] = False,
    allow_empty: Annotated[
        bool, Option("--allow-empty", help="Let a spec with no entries pass.")
    ] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the findings as JSON.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write Markdown.")] = None,
    update_baseline: Annotated[
        bool, Option("--update-baseline", help="Accept the new figures, and write the baseline.")
    ] = False,
) -> None:
    """Fail if a spec has gone stale. Measures only with --device or --baseline."""
    from tuner.cli.check import run_check
    from tuner.commands.check import CheckRequest

    request = CheckRequest(spec, inputs, update_baseline, allow_empty, report, junit, markdown)
    run_check(request, options, strict, as_json)


@app.command("upgrade")
@with_options(
    TuneOptions.__optional_keys__ - {"top", "start_spec", "split_k", "pad"} | {"tolerance"}
)
def _upgrade(inputs: _Inputs, options: Options, as_json: bool) -> None:
    """Verify the stored winners on this IREE, retune those that broke or slowed, write the spec."""
    from tuner.cli.tune import run_tune

    run_tune(inputs, options, as_json, is_upgrade=True)


@app.command("export")
@with_options(
    {"output", "target", "device", "jobs", "no_rewrites", "exact"} | _STORE | _FLAGS | _ALLOWED,
    unlisted=["seed"],
    target="Take the wins for this target.",
    device="Take the wins for the model of this device.",
)
def _export(
    options: Options,
    as_json: bool,
    no_flags: Annotated[
        bool, Option("--no-flags", help="Take the wins that were tuned without flags.")
    ] = False,
    device_model: Annotated[
        str | None,
        Option(metavar="NAME", help="Take the wins for this model, which need not be here."),
    ] = None,
) -> None:
    """Write a spec from the store's wins. Needs no device."""
    from tuner.cli.specs import run_export

    run_export(options, no_flags, device_model, as_json)


@app.command("merge")
@with_options(unlisted=["db", "seed"])
def _merge(
    specs: Annotated[
        list[Path], Argument(metavar="SPEC", help="Where their entries overlap, the first stays.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="SPEC", help="The spec to write.")],
    as_json: bool,
    strict: Annotated[
        bool, Option("--strict", help="On a conflict, write nothing and exit with 1.")
    ] = False,
) -> None:
    """Link specs into one, without duplicates, and report their conflicts."""
    from tuner.cli.specs import run_merge

    run_merge(specs, output, strict, as_json)


@app.command("show")
@with_options(unlisted=["db", "seed"])
def _show(spec: _Spec, as_json: bool) -> None:
    """Print a spec's entries as a table."""
    from tuner.cli.specs import run_show

    run_show(spec, as_json)


@app.command("list")
@with_options(ListOptions.__optional_keys__, unlisted=["db", "seed"])
def _list(
    inputs: _Inputs,
    options: Options,
    as_json: bool,
    profile: Annotated[bool, Option("--profile", help="Measure each dispatch.")] = False,
) -> None:
    """List the dispatches, with their calls and cost."""
    from tuner.cli.listing import show_dispatches

    show_dispatches(inputs, options, profile, as_json)


@app.command("candidates")
@with_options(
    InputOptions.__optional_keys__ | _ALLOWED | {"compile_timeout"}, unlisted=["db", "seed"]
)
def _candidates(
    source: Annotated[str, Argument(metavar="INPUT", help="A shape, a model or a suite.")],
    options: Options,
    as_json: bool,
    dispatch: Annotated[
        str | None,
        Option(help="Part of a name from `list`.", show_default="the costliest dispatch"),
    ] = None,
    limit: Annotated[int, Option(min=0, help="How many to show; 0 shows all.")] = 20,
    compile_: Annotated[bool, Option("--compile", help="Compile each one.")] = False,
    emit: Annotated[
        Path | None, Option(metavar="DIR", help="Write one spec per candidate.")
    ] = None,
) -> None:
    """Show one dispatch's search space, best first. Needs no device."""
    from tuner.cli.listing import show_candidates
    from tuner.commands.candidates import preview

    show_candidates(preview(source, options, dispatch or "", limit, compile_, emit), emit, as_json)


@app.command("devices")
@with_options()
def _devices(as_json: bool) -> None:
    """List the devices found, and the target chosen for each."""
    from tuner.cli.listing import show_devices

    show_devices(as_json)


@app.command("trials")
@with_options(_STORE)
def _trials(
    options: Options,
    as_json: bool,
    dispatch: Annotated[str, Option(help="Only dispatches with this in their name.")] = "",
    failed: Annotated[bool, Option("--failed", help="Only the trials that failed.")] = False,
    optuna: Annotated[
        Path | None, Option(metavar="FILE", help="Write them as Optuna studies, in SQLite.")
    ] = None,
) -> None:
    """List the stored trials, fastest first."""
    from tuner.cli.stored import show_trials

    show_trials(options.db, dispatch, failed, as_json, optuna)


@app.command("dump")
@with_options(_STORE | _FLAGS | {"compile_timeout"})
def _dump(
    trial: Annotated[int, Argument(min=1, max=2**62, help="An id from `trials`.")],
    options: Options,
    folder: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="DIR", help="A new or empty folder.", show_default="trial_ID"
        ),
    ] = None,
) -> None:
    """Write a trial's IR, spec, assembly and command line."""
    from tuner.cli.stored import write_trial

    write_trial(trial, folder or Path(f"trial_{trial}"), options)


@app.command("report")
@with_options(_STORE)
def _report(
    options: Options,
    page: Annotated[
        Path, Option("--output", "-o", metavar="PAGE", help="The HTML file to write.")
    ] = Path("report.html"),
) -> None:
    """Write the store's results as one page that works offline. Needs no device."""
    from tuner.cli.stored import write_page

    write_page(page, options)
