"""Benchmarks of the search spaces. They need no device."""

import random
import statistics
import time
from collections import Counter

from threadpoolctl import threadpool_limits

from candidates.spaces import build_space
from tuner.commands.candidates import compile_candidates
from tuner.options import Options
from tuner.workspace.plan import make_plan

_ENUMERATED = ("gemm:2048x10240x1280", "conv:2x34x34x1280,filters=1280,kernel=3x3")


def enumeration(target: str = "gfx942", runs: int = 7) -> None:
    """The time to enumerate and rank a whole space on one core."""
    with (
        make_plan(_ENUMERATED, Options(target=target), to_measure=False) as plan,
        threadpool_limits(1),
    ):
        for dispatch in plan.inventory.dispatches:
            seconds = []
            for _ in range(runs):
                start = time.perf_counter()
                space = build_space(dispatch.problem, plan.target, plan.allowed)
                seconds.append(time.perf_counter() - start)
            median, first = statistics.median(seconds), seconds[0]
            print(f"{dispatch.name}: {len(space):,} points in {median:.3f} s (first {first:.3f} s)")


def legality(target: str, suite: str = "headline", samples: int = 100, seed: int = 0) -> None:
    """The share of candidates that compile, drawn uniformly from each whole space."""
    options, outcomes = Options(target=target), Counter[bool]()
    with make_plan([f"suite:{suite}"], options, to_measure=False) as plan:
        for dispatch in plan.inventory.dispatches:
            space = build_space(dispatch.problem, plan.target, plan.allowed)
            ranks = random.Random(seed).sample(range(len(space)), min(samples, len(space)))
            candidates = list(map(space.candidate, ranks))
            failures = compile_candidates(plan, options, dispatch, candidates)
            outcomes.update(failure is None for failure in failures)
            for candidate, failure in zip(candidates, failures, strict=True):
                if failure:
                    print(dispatch.name, *candidate.knobs.values(), failure)
    compiled, total = outcomes[True], outcomes.total()
    print(f"{target}, suite:{suite}: {compiled} of {total} compile ({compiled / total:.1%})")
