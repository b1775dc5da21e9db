"""The SDXL UNet's large GEMMs and costliest convolutions, with the epilogues that it fuses."""

import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.tuning import count_applied, tune
from candidates.problem import Problem
from tuner.dispatch import Dispatch, by_cost
from tuner.options import Options
from tuner.plan import make_plan

_LEAST_ROWS = 128
_CONVOLUTIONS = 5


def unet(path: Path, trials: int = 128) -> None:
    """The speed-up on each chosen shape, over all the model's dispatches of that shape."""
    with make_plan([str(path)], Options(), to_measure=True) as plan:
        groups = _choose(by_cost(plan.inventory.dispatches))
    with tempfile.TemporaryDirectory() as folder:
        files = {each: Path(folder, f"{each.name}.mlir") for group in groups for each in group}
        for dispatch, file in files.items():
            file.write_text(dispatch.ir)
        with tune(*map(str, files.values()), f"--trials={trials}") as run:
            results = {each["name"].rpartition(":")[0]: each for each in run.report["dispatches"]}
            speedups = [_show({each: results[str(files[each])] for each in g}) for g in groups]
            mean = statistics.geometric_mean(speedups)
            print(f"geometric mean {mean:.2f}x over {len(groups)} shapes, in {run.wall_s:.0f} s")
            print(f"the model configures {count_applied(path, run)} of {len(files)} dispatches")


def _choose(dispatches: Sequence[Dispatch]) -> list[list[Dispatch]]:
    """IREE sees a 1x1 convolution as a GEMM too, but one with a loop over images."""
    groups: dict[Problem, list[Dispatch]] = {}
    for dispatch in dispatches:
        groups.setdefault(dispatch.problem, []).append(dispatch)
    gemms = [
        group
        for problem, group in groups.items()
        if len(problem.nest.sizes) == 3 and problem.nest.volume("m") >= _LEAST_ROWS
    ]
    convolutions = [group for problem, group in groups.items() if problem.kind == "conv"]
    convolutions.sort(key=lambda group: -sum(each.cost for each in group))
    return gemms + convolutions[:_CONVOLUTIONS]


def _show(results: dict[Dispatch, dict[str, Any]]) -> float:
    """Times are for one call, averaged over the model's calls."""
    calls, first = sum(each.calls for each in results), next(iter(results))
    default, tuned = (
        sum(each.calls * result[field] for each, result in results.items()) / calls
        for field in ("default_us", "tuned_us")
    )
    shape = f"{first.kind} {'x'.join(map(str, first.problem.nest.sizes))}"
    print(f"{shape}: {len(results)} dispatches, {calls} calls", end="")
    print(f", {default:.1f} us -> {tuned:.1f} us, {default / tuned:.2f}x")
    return float(default / tuned)
