"""What each stage of a trial costs, one trial at a time."""

import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from threadpoolctl import threadpool_limits

from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.trial_builder import WarmBuilder
from tuner.failures import Failure
from tuner.options import Options
from tuner.results.trial import Outcome, Trial
from tuner.search import Search
from tuner.store import Store
from tuner.workspace.plan import make_plan

_GEMM = "gemm:2048x10240x1280"


class _Stopwatch:
    def __init__(self) -> None:
        self._seconds = defaultdict[str, list[float]](list)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[stage].append(time.perf_counter() - start)

    def print(self) -> None:
        for stage, seconds in self._seconds.items():
            mean, median = statistics.fmean(seconds), statistics.median(seconds)
            print(f"{stage}: mean {mean:.3f} s, median {median:.3f} s")


def compile_time(target: str = "gfx942", shape: str = _GEMM, samples: int = 100) -> None:
    """From a candidate's config to its binary, on one core. It needs no device."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with make_plan([shape], Options(target=target), to_measure=False) as plan, Compiler() as cold:
        (dispatch,), watch = plan.inventory.dispatches, _Stopwatch()
        space = build_space(dispatch.problem, plan.target, plan.allowed)
        harness = build_harness(dispatch.ir, plan.toolchain, cold)
        assert isinstance(harness, str), harness
        stock = KernelBuilder(plan.toolchain, cold, plan.scratch, 60, verify_ir=False)
        draws = {
            "drawn uniformly": random.Random(0).sample(range(len(space)), samples),
            "best-ranked": range(samples),
        }
        with closing(WarmBuilder(stock, 1)) as warm:
            for label, rank in ((name, each) for name in draws for each in draws[name]):
                entry = SpecEntry(dispatch.problem, space.candidate(rank).config)
                with watch.timing(f"{label}, as the tuner compiles them"):
                    kernel = warm.build(harness, entry)
                with watch.timing(f"{label}, by iree-compile"):
                    expected = stock.build(harness, render_spec([entry]))
                if kernel != expected:
                    raise SystemExit(f"The two differ on the point of rank {rank}.")
    watch.print()


def stages(shape: str = _GEMM, trials: int = 24) -> None:
    """The time that a search's trial takes of the driver, of a core and of the device."""
    options, watch = Options(jobs=1), _Stopwatch()
    with (
        make_plan([shape], options, to_measure=True) as plan,
        plan.open_lab(options) as lab,
        lab.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark,
        closing(WarmBuilder(replace(lab.builder, ptx_cache=None), 1)) as without_ptx,
        closing(lab.open_trial_builder()) as builder,
        Store(plan.scratch / "db") as store,
        threadpool_limits(1),
    ):
        print(f"on {plan.devices[0].label}")
        problem = benchmark.dispatch.problem
        space = build_space(problem, plan.target, plan.allowed)
        search, key = (
            Search(space, 0),
            store.register(shape, plan.conditions(benchmark.dispatch, "")),
        )
        for each in without_ptx, builder:  # so that their processes are up
            each.build(
                benchmark.harness, SpecEntry(problem, space.candidate(len(space) // 9).config)
            )
        for _ in range(trials):
            with watch.timing("driver, to choose"):
                candidate = space.candidate(search.ask())
            with watch.timing("core, for IREE alone"):
                without_ptx.build(benchmark.harness, SpecEntry(problem, candidate.config))
            with watch.timing("core, with the driver's PTX compiler"):
                kernel = builder.build(benchmark.harness, SpecEntry(problem, candidate.config))
            with watch.timing("device, to load, verify and time"):
                runner = benchmark.timed_on
                found = kernel if isinstance(kernel, Failure) else benchmark.measure(runner, kernel)
            with watch.timing("driver, to store"):
                time_us = None if isinstance(found, Failure) else found[0].time_us
                search.tell(candidate.rank, time_us)
                store.save(key, Trial(candidate.knobs, candidate.config, Outcome.MEASURED, time_us))
    watch.print()
