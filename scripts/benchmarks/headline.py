"""The headline figures: tunes with an empty store, then runs `iree-tune compare` on the spec."""

import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.tuning import Tuned, tune
from tuner.cli.exits import reporting_errors
from tuner.cli.terminal import number, percent
from tuner.inputs import read_inputs
from tuner.report.json_output import Json, document
from tuner.system.files import check_writable, write_atomically

HEADLINE = "suite:headline"
Shapes = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SHAPE]... [OPTION]...",
        help="Other shapes than the usual, then options for both `tune` and `compare`.",
    ),
]
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the figures as JSON.")]

_SECONDS_A_SHAPE = 200 / 7  # leaves the seven room to overrun, within 30 s each


def headline(
    arguments: Shapes = None,
    output: Output = None,
) -> None:
    """The speed-up and the share of the vendor's speed, after at most 30 s of tuning a shape."""
    inputs, options = inputs_and_options(arguments, [HEADLINE])
    with reporting_errors(verbose=False):
        if output:
            check_writable(output)
        with tune(*inputs, f"--time={_seconds_for(inputs)}", *options, keep_going=True) as run:
            compared, status = compare(*inputs, *options, f"--spec={run.spec}")
            figures = _figures(run, compared)
            _print(figures)
            if output:
                write_atomically(output, document(**figures))
    raise typer.Exit(status)


def inputs_and_options(
    arguments: list[str] | None, usual: Sequence[str]
) -> tuple[Sequence[str], Sequence[str]]:
    given = arguments or []
    inputs = list(itertools.takewhile(lambda word: not word.startswith("-"), given))
    return inputs or usual, given[len(inputs) :]


def _seconds_for(inputs: Sequence[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        return round(_SECONDS_A_SHAPE * len(read_inputs(inputs, Path(scratch))))


def compare(*arguments: str) -> tuple[Json, int]:
    command = [sys.executable, "-m", "tuner", "compare", *arguments, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if not done.stdout:
        raise SystemExit(done.returncode)
    return json.loads(done.stdout), done.returncode


def _figures(run: Tuned, compared: Json) -> Json:
    """The comparison, with the search behind each of its rows."""
    searches = {each["name"]: _search(each) for each in run.report["dispatches"]}
    dispatches = [each | searches[each["name"]] for each in compared["dispatches"]]
    return compared | {"tuning_seconds": run.wall_s, "dispatches": dispatches}


def _search(result: Json) -> Json:
    knobs = result["winner"] and result["winner"]["knobs"]
    return {"trials": result["trials"], "seconds": result["search_seconds"], "knobs": knobs}


def _print(figures: Json) -> None:
    for each in figures["dispatches"]:
        times = (f"{who} {number(each[f'{who}_us'])} us" for who in ("default", "tuned", "vendor"))
        print(f"{each['name']}: {', '.join(times)}")
        print(f"  {_gains(each['speedup'], each['vendor_share'])}", end="")
        print(f", after {each['trials']} trials in {each['seconds']:.0f} s")
        for reason in filter(None, (each["reason"], each["vendor_reason"])):
            print(f"  {reason}")
    means = _gains(figures["mean_speedup"], figures["mean_vendor_share"])
    print(f"geometric means: {means}; tuned in {figures['tuning_seconds']:.0f} s")


def _gains(speedup: float | None, share: float | None) -> str:
    return f"{number(speedup, 2, 'x')} the default's speed, {percent(share)} of the vendor's"
