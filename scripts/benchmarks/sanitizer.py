"""Runs recipes of every kind under NVIDIA's compute-sanitizer, which must be on the PATH."""

import itertools
import pickle
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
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
from tuner.errors import ExitCode
from tuner.kernels import Kernel
from tuner.lab import Lab, Subject
from tuner.options import Options
from tuner.plan import make_plan

_SHAPES = (
    "gemm:128x128x512,f16,nt,bias,residual",
    "gemm:2x72x96x320,bf16,tn",  # its last tile overhangs
    "gemm:77x64x64,f16,nn",  # its k loop is shorter than most pipelines
    "gemm:64x64x128,f32,nn",
    "conv:2x18x18x32,filters=64,kernel=3x3,f16,nhwc",
    "conv:1x33x33x32,filters=40,kernel=3x3,stride=2,f16,nchw",
)
_STAGES = (1, 2, 3, 5)
# Each tool must also find a fault that is planted in a spec's text.
_PLANTED = {"memcheck": ("arith.minui", "arith.maxui"), "racecheck": ("nvvm.barrier", "")}


def sanitizer(device: str = "cuda://0", seed: int = 0) -> None:
    """memcheck and racecheck on each depth, schedule and tail, with tiles drawn at random."""
    options, rng = Options(device=(device,), allow_tf32=True), random.Random(seed)
    with ExitStack() as stack:
        plan = stack.enter_context(make_plan(_SHAPES, options, to_measure=True))
        lab = stack.enter_context(Lab(plan.toolchain, plan.devices, plan.scratch, options.jobs, 60))
        specs, short = {}, 0
        for dispatch in plan.inventory.dispatches:
            subject = stack.enter_context(lab.prepare(dispatch, seed, Precision.tf32))
            recipes = list(_recipes(dispatch.problem, plan.target, rng))
            specs[subject] = [_spec(dispatch.problem, each) for each in recipes]
            short += sum(r.stages * r.tile_k > dispatch.problem.nest.volume("k") for r in recipes)
        count = sum(map(len, specs.values()))
        print(f"on {plan.devices[0].label}: {count} kernels, {short} with fewer steps than stages")
        sound = _save(lab, specs, plan.scratch / "sound")
        overhanging, is_clean = list(specs)[2], True
        for tool, (old, new) in _PLANTED.items():
            planted = {overhanging: [each.replace(old, new) for each in specs[overhanging][-2:]]}
            status, summary = _run(tool, device, sound)
            _, control = _run(tool, device, _save(lab, planted, plan.scratch / tool))
            print(f"{tool}: {summary}\n  with a planted fault: {control}")
            is_clean &= status == 0 and control != summary
    if not is_clean:
        raise typer.Exit(ExitCode.CHECK_FAILED)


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


def _save(lab: Lab, specs: dict[Subject, list[str]], file: Path) -> Path:
    def binary(subject: Subject, spec: str) -> bytes:
        kernel = lab.builder.build(subject.harness, spec)
        assert isinstance(kernel, Kernel), kernel
        return kernel.binary

    batches: list[Batch] = [
        (subject.workload, list(lab.compile_pool.map(binary, itertools.repeat(subject), texts)))
        for subject, texts in specs.items()
    ]
    file.write_bytes(pickle.dumps(batches))
    return file


def _run(tool: str, device: str, batches: Path) -> tuple[int, str]:
    sanitize = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--print-limit=3"]
    sanitize += ["--report-api-errors=no", "--kernel-name=kns=kernel"]
    command = [*sanitize, sys.executable, "-m", "benchmarks.sanitized", device, str(batches)]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = [each.strip("= ") for each in done.stdout.splitlines() if "SUMMARY" in each]
    return done.returncode, lines[0] if lines else done.stdout + done.stderr
