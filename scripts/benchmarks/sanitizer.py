"""Runs recipes of every kind under NVIDIA's compute-sanitizer, which must be on the PATH."""

import itertools
import os
import pickle
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from benchmarks.sanitized import Batch
from candidates import mlir
from candidates.problem import Problem
from candidates.recipes.lowering import Lowering
from candidates.recipes.recipe import Precision, Recipe, Schedule, Tail
from candidates.spaces.recipes import recipe_space
from candidates.spec import SpecEntry, render_spec
from candidates.target import Target
from tuner.device.ptx_cache import cache_environment
from tuner.errors import ExitCode
from tuner.kernels import Kernel
from tuner.lab import Lab
from tuner.options import Options
from tuner.plan import make_plan
from tuner.subject import Subject

_SHAPES = (
    "gemm:128x128x512,f16,nt,bias,residual",
    "gemm:2x72x96x320,bf16,tn",  # its last tile overhangs
    "gemm:77x64x64,f16,nn",  # its k loop is shorter than most pipelines
    "gemm:64x64x128,f32,nn",
    "conv:2x16x16x32,filters=64,kernel=3x3,f16,nhwc",  # its tiles are padded
    "conv:1x33x33x32,filters=40,kernel=3x3,stride=2,f16,nchw",
    # Rows that are misaligned. Their buffers end on a whole chunk, as the last one is read whole.
    "gemm:72x88x131,f16,nt",
    "gemm:75x77x136,f16,nn",
    "gemm:52x36x132,i8,nt",
)
_STAGES = (1, 2, 3, 6)
# Each tool must also find a fault that is planted in the specs of one shape.
_PLANTED = {"memcheck": (2, "arith.minui", "arith.maxui"), "racecheck": (0, "nvvm.barrier", "")}


@dataclass(frozen=True)
class _Findings:
    errors: int
    status: int
    output: str


def sanitizer(device: str = "cuda://0", seed: int = 0) -> None:
    """memcheck and racecheck on each depth, schedule and tail, with tiles drawn at random."""
    options, rng = Options(device=(device,), allow_tf32=True, seed=seed), random.Random(seed)
    with ExitStack() as stack:
        plan = stack.enter_context(make_plan(_SHAPES, options, to_measure=True))
        lab = stack.enter_context(plan.open_lab(options))
        specs, short = {}, 0
        for dispatch in plan.inventory.dispatches:
            subject = stack.enter_context(lab.prepare(dispatch, plan.checks))
            # Faults are planted in the last ones, and a race needs several warps.
            recipes = sorted(_recipes(dispatch.problem, plan.target, rng), key=lambda r: r.threads)
            specs[subject] = [_spec(dispatch.problem, each) for each in recipes]
            short += sum(r.stages * r.tile_k > dispatch.problem.nest.volume("k") for r in recipes)
        count = sum(map(len, specs.values()))
        print(f"on {plan.devices[0].label}: {count} kernels, {short} with fewer steps than stages")
        sound = [_save(lab, subject, texts) for subject, texts in specs.items()]
        runs = {}
        for tool, (shape, old, new) in _PLANTED.items():
            subject = list(specs)[shape]
            planted = _save(lab, subject, [e.replace(old, new) for e in specs[subject][-2:]])
            runs[tool] = [lab.compile_pool.submit(_run, tool, device, e) for e in (planted, *sound)]
        passed = [_report(tool, *(each.result() for each in found)) for tool, found in runs.items()]
    if not all(passed):
        raise typer.Exit(ExitCode.CHECK_FAILED)


def _report(tool: str, planted: _Findings, *sound: _Findings) -> bool:
    print(f"{tool}: {sum(each.errors for each in sound)} errors", end="")
    print(f", and {planted.errors} with a planted fault")
    faulty = [each.output for each in sound if each.errors or each.status]
    print(*faulty, *[planted.output] * (not planted.errors), sep="\n", end="")
    return planted.errors > 0 and not faulty


def _recipes(problem: Problem, target: Target, rng: random.Random) -> Iterator[Recipe]:
    """The space has no pipeline deeper than the k loop, so depths are set afterwards."""
    space = recipe_space(problem, target, Precision.tf32)
    assert space is not None
    for stages, schedule, tail in itertools.product(_STAGES, Schedule, Tail):
        if stages == 1 and (schedule, tail) != (Schedule.sequential, Tail.unpeeled):
            continue
        while True:
            recipe = Recipe.of(space.knobs_at(rng.randrange(len(space))))
            stage_bytes = (recipe.tile_m + recipe.tile_n) * (recipe.tile_k + 8) * 4
            if recipe.schedule is schedule and stages * stage_bytes < 2**17:
                yield replace(recipe, stages=stages, tail=tail)
                break


@mlir.context()
def _spec(problem: Problem, recipe: Recipe) -> str:
    return render_spec([SpecEntry(problem, str(Lowering.of(problem, recipe).config()))])


def _save(lab: Lab, subject: Subject, specs: list[str]) -> Path:
    def binary(spec: str) -> bytes:
        kernel = lab.builder.build(subject.harness, spec)
        assert isinstance(kernel, Kernel), kernel
        return kernel.binary

    batch: Batch = subject.sizes[0].workload, list(lab.compile_pool.map(binary, specs))
    with tempfile.NamedTemporaryFile(dir=lab.builder.scratch, delete=False) as file:
        pickle.dump(batch, file)
    return Path(file.name)


def _run(tool: str, device: str, batch: Path) -> _Findings:
    sanitize = ["compute-sanitizer", f"--tool={tool}", "--print-limit=3", "--report-api-errors=no"]
    sanitize.append("--destroy-on-device-error=kernel")  # or IREE would wait for it forever
    sanitize.append("--kernel-name=kns=kernel")  # not the result check, which is IREE's own code
    command = [*sanitize, sys.executable, "-m", "benchmarks.sanitized", device, str(batch)]
    environment = os.environ | cache_environment(batch.parent)
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    summary = re.search(r"SUMMARY: (\d+)", done.stdout)
    if summary is None:
        raise SystemExit(f"{tool} did not finish:\n{done.stdout}{done.stderr}")
    return _Findings(int(summary[1]), done.returncode, done.stdout + done.stderr)
