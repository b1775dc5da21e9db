"""Autotuned Triton on the headline shapes, as a second yardstick beside the vendor's library."""

import tempfile
from contextlib import closing
from dataclasses import asdict
from typing import Annotated

import typer

from benchmarks.headline import HEADLINE, Output
from benchmarks.inductor import Inductor, environment
from candidates.problem import Problem
from tuner.cli.exits import reporting_errors
from tuner.device.vendor.routines import NoVendor
from tuner.device.vendor.translation import routine_for
from tuner.errors import ExitCode
from tuner.options import Options
from tuner.report.json_output import Json, document
from tuner.system.files import check_writable, write_atomically
from tuner.system.worker import Worker, WorkerError
from tuner.workspace.plan import make_plan


def triton(
    shapes: Annotated[list[str] | None, typer.Argument(show_default=HEADLINE)] = None,
    output: Output = None,
    device: str = "cuda://0",
    timeout: Annotated[float, typer.Option(help="Seconds for each shape.")] = 180,
) -> None:
    """Triton's time and tuning time, through torch.compile with empty caches. Needs PyTorch."""
    rows: list[Json] = []
    with (
        reporting_errors(verbose=False),
        make_plan(shapes or [HEADLINE], Options(device=(device,)), to_measure=True) as plan,
    ):
        if output:
            check_writable(output)
        chosen = plan.devices[0]
        print(f"on {chosen.label}")
        for each in plan.inventory.skipped:
            print(f"{each.name}: skipped, {each.reason}")
        for dispatch in plan.inventory.dispatches:
            rows.append({"name": dispatch.name} | _measure(dispatch.problem, chosen.uri, timeout))
            print(f"{dispatch.name}: {_summary(rows[-1])}", flush=True)
            if output:  # after each shape, so that a run that is cut short keeps what it has
                write_atomically(output, document(device=chosen.label, dispatches=rows))
    if any("error" in row for row in rows):
        raise typer.Exit(ExitCode.CHECK_FAILED)


def _measure(problem: Problem, uri: str, timeout_s: float) -> Json:
    """In a process of its own, so that no shape finds a cache filled or a GPU in error."""
    routine = routine_for(problem)
    if isinstance(routine, NoVendor):
        return {"error": routine.reason}
    with (
        # Inductor's compile workers may outlive their parent for a moment, and still write.
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches,
        closing(Worker(Inductor, environment(caches))) as worker,
    ):
        try:
            return asdict(worker.call(timeout_s, Inductor.tune_and_time, routine, uri))
        except WorkerError as error:
            return {"error": str(error)}


def _summary(row: Json) -> str:
    if "error" in row:
        return f"failed, {row['error']}"
    return f"{row['triton_us']:,.1f} us by {row['timer']}, tuned in {row['seconds']:.1f} s"
