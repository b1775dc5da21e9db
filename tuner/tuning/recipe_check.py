"""Finds out whether recipes work on a group of dispatches, before a search relies on them.

They lean on IREE's passes and dialects far more than configs do, and those change.
"""

import functools
from collections.abc import Callable, Sequence

from candidates.problem import Problem
from candidates.space import Space
from candidates.spaces.recipes import best_recipes
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.applied_configs import failure_in_model
from tuner.failures import Cause, Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.program.dispatch import Model

_ATTEMPTS = 2  # one failure may be that recipe's own


def recipe_fault(
    problem: Problem, space: Space, try_spec: Callable[[str], Failure | None]
) -> str | None:
    """Why the best-ranked recipes fail, unless one works or the space has none."""
    fault = None
    for rank in best_recipes(space, _ATTEMPTS):
        try:
            spec = render_spec([SpecEntry(problem, space.candidate(rank).config)])
        except Exception as error:  # other bindings may fail in any way
            return f"its bindings cannot write one: {error}"
        if (fault := try_spec(spec)) is None:
            break
    return None if fault is None else str(fault)


def first_failure(
    measurer: Measurer, models: Sequence[Model], benchmarks: Sequence[Benchmark], spec: str
) -> Failure | None:
    """Compiles and verifies a spec on each benchmark. Only its model shows a misaligned buffer."""
    builds = [
        measurer.builder.pool.submit(measurer.builder.build, benchmark.harness, spec)
        for benchmark in benchmarks
    ]
    for benchmark in benchmarks:
        if failure := failure_in_model(measurer.builder.kernels, models, benchmark.dispatch, spec):
            return failure
    for benchmark, kernel in zip(benchmarks, [build.result() for build in builds], strict=True):
        if isinstance(kernel, Failure):
            return kernel
        result = measurer.runner.run(functools.partial(benchmark.measure, kernel=kernel, samples=0))
        if isinstance(result, Failure) and result.cause is not Cause.INEXACT:
            return result
    return None
