"""Runs recipes of every kind under NVIDIA's compute-sanitizer, which must be on the PATH."""

import pickle
import random
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.sanitizer import cases
from benchmarks.sanitizer.cases import Family, Fault, Tool
from benchmarks.sanitizer.report import PROGRAM, Report, run_tool
from benchmarks.sanitizer.watched import Batch
from tuner.compiler.kernels import Kernel
from tuner.errors import ExitCode
from tuner.measure.benchmark import Fixtures
from tuner.measure.measurer import Measurer
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.shapes import parse_shape
from tuner.workspace.plan import Plan, make_plan


@dataclass(frozen=True)
class _Case:
    """Kernels of one dispatch, which run in one process."""

    family: Family
    shape: str
    dispatch: Dispatch
    specs: Mapping[str, str]  # by name
    fault: Fault | None = None


@dataclass(frozen=True)
class _Outcome:
    case: _Case
    report: Report

    @property
    def is_right(self) -> bool:
        return self.report.names_a_fault if self.case.fault else self.report.is_clean

    def __str__(self) -> str:
        case, report = self.case, self.report
        if case.fault:
            verdict = f"{case.fault.name}: {'caught' if self.is_right else 'MISSED'}"
        else:
            verdict = f"{len(case.specs)} kernels: {'clean' if self.is_right else 'FAILED'}"
        errors = "no summary" if report.errors is None else f"{report.errors} errors"
        return f"{report.tool} {case.shape}, {verdict} ({errors}, {report.seconds:.0f} s)"


def sanitizer(
    device: str = "cuda://0",
    seed: int = 0,
    tool: Annotated[list[Tool] | None, typer.Option(help="Only this one. Repeats.")] = None,
    family: Annotated[list[Family] | None, typer.Option(help="Only this one. Repeats.")] = None,
    planted_only: Annotated[bool, typer.Option(help="Leave out the sound recipes.")] = False,
    verbose: Annotated[bool, typer.Option(help="Print every report, not just bad ones.")] = False,
) -> None:
    """memcheck and racecheck on recipes drawn at random, and on faults that they must report."""
    if not shutil.which(PROGRAM):
        raise SystemExit(f"{PROGRAM} is not on the PATH.")
    tools, families, start = tool or list(Tool), family or list(Family), time.monotonic()
    shapes = {cases.FAULTY_SHAPES[family]: family for family in families}
    if not planted_only:
        shapes |= {shape: family for family in families for shape in cases.SHAPES[family]}
    sizes = (str(cases.DYNAMIC_SIZE),)
    options = Options(device=(device,), allow_tf32=True, seed=seed, dim=sizes)
    with make_plan(list(shapes), options, to_measure=True) as plan:
        print(f"on {plan.devices[0].label}", flush=True)
        chosen = [case for pair in shapes.items() for case in _cases(plan, *pair, tools, seed)]
        outcomes = []
        for outcome in _outcomes(plan, options, chosen, tools):
            outcomes.append(outcome)
            print(outcome, flush=True)
            if verbose or not outcome.is_right:
                print(outcome.report.output, flush=True)
    _print_totals(outcomes)
    print(f"in {time.monotonic() - start:.0f} s")
    if not all(outcome.is_right for outcome in outcomes):
        raise typer.Exit(ExitCode.CHECK_FAILED)


def _cases(
    plan: Plan, shape: str, family: Family, tools: Sequence[Tool], seed: int
) -> Iterator[_Case]:
    parsed, found = parse_shape(shape), plan.inventory.dispatches
    (dispatch,) = (dispatch for dispatch in found if dispatch.sites[0].source.shape == parsed)
    problem = dispatch.problem
    if shape == cases.FAULTY_SHAPES[family]:
        spec = cases.spec_of(problem, cases.faulty_recipe(problem))
        yield _Case(family, shape, dispatch, {"without a fault": spec})
        for fault in cases.FAULTS:
            if fault.tool in tools:
                yield _Case(family, shape, dispatch, {fault.name: fault.planted_in(spec)}, fault)
    else:  # a shape has the same recipes in any part of the benchmark
        recipes = cases.drawn_recipes(problem, plan.target, random.Random(f"{seed} {shape}"))
        specs = {str(recipe.knobs): cases.spec_of(problem, recipe) for recipe in recipes}
        yield _Case(family, shape, dispatch, specs)


def _outcomes(
    plan: Plan, options: Options, chosen: Sequence[_Case], tools: Sequence[Tool]
) -> Iterator[_Outcome]:
    """As they come. A case runs while later ones still compile."""
    with (
        plan.open_measurer(options) as measurer,
        ExitStack() as data,
        ThreadPoolExecutor(options.jobs) as building,
        ThreadPoolExecutor(options.jobs) as running,
    ):
        dispatches = list(dict.fromkeys(case.dispatch for case in chosen))
        draws = building.map(
            lambda dispatch: data.enter_context(measurer.draw(dispatch, plan.checks)), dispatches
        )
        drawn = dict(zip(dispatches, draws, strict=True))
        batches = [building.submit(_save, measurer, case, drawn[case.dispatch]) for case in chosen]

        def run(case: _Case, tool: Tool, batch: Future[Path]) -> _Outcome:
            return _Outcome(case, run_tool(tool, plan.devices[0].uri, batch.result()))

        runs = [
            running.submit(run, case, tool, batch)
            for case, batch in zip(chosen, batches, strict=True)
            for tool in ([case.fault.tool] if case.fault else tools)
        ]
        yield from (future.result() for future in as_completed(runs))


def _save(measurer: Measurer, case: _Case, drawn: Fixtures) -> Path:
    harness, _ = measurer.builder.default_of(case.dispatch).result()
    assert isinstance(harness, str), harness

    def binary(name: str) -> bytes:
        kernel = measurer.builder.build(harness, case.specs[name])
        assert isinstance(kernel, Kernel), f"{case.shape}, {name}: {kernel}"
        return kernel.binary

    binaries = dict(zip(case.specs, measurer.builder.pool.map(binary, case.specs), strict=True))
    batch: Batch = drawn.workloads[:1] if case.fault else drawn.workloads, binaries
    with tempfile.NamedTemporaryFile(dir=measurer.builder.kernels.scratch, delete=False) as file:
        pickle.dump(batch, file)
    return Path(file.name)


def _print_totals(outcomes: Sequence[_Outcome]) -> None:
    print("\n| Tool | Recipes | Kernels | Errors | Failed runs | Planted faults caught |")
    print("|---|---|---:|---:|---:|---:|")
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.report.tool, outcome.case.family].append(outcome)
    for (tool, family), own in sorted(groups.items()):
        sound = [outcome for outcome in own if not outcome.case.fault]
        caught = [outcome.is_right for outcome in own if outcome.case.fault]
        kernels = sum(len(outcome.case.specs) for outcome in sound)
        errors = sum(outcome.report.errors or 0 for outcome in sound)
        failed = sum(not outcome.is_right for outcome in sound)
        share = f"{sum(caught)} of {len(caught)}"
        print(f"| {tool} | {family} | {kernels} | {errors} | {failed} | {share} |")
