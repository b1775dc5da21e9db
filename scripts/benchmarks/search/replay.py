"""A device that answers from a recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.search.recording import Recording, Row
from candidates.allowed import Allowed
from candidates.problem import Problem
from candidates.space import Space
from candidates.space.points import Column, Floats
from candidates.spaces import build_space
from candidates.target import CpuTarget, Target
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain, describe_target
from tuner.options import Options
from tuner.workspace.plan import make_plan

# Of a measured time, in its logarithm. The CPU's is that of a virtual machine.
_GPU_NOISE, _HOST_NOISE = 0.01, 0.05


@dataclass(frozen=True)
class Replay:
    """Its space holds the recorded points alone, in the order of today's cost model."""

    problem: Problem
    space: Space
    times_us: Floats  # by rank; NaN where the point failed
    is_cpu: bool

    def measure(self, rank: int, rng: np.random.Generator) -> float | None:
        noise = rng.normal(0, _HOST_NOISE if self.is_cpu else _GPU_NOISE)
        return None if np.isnan(self.times_us[rank]) else float(self.times_us[rank] * np.exp(noise))

    def share_of_best(self, ranks: Sequence[int]) -> float:
        """Of its speed. If all of them failed, the slowest point stands in."""
        found_us = np.fmin.reduce(self.times_us[list(ranks)], initial=np.nanmax(self.times_us))
        return float(np.nanmin(self.times_us) / found_us)


def open_replay(recording: Recording, with_head: bool) -> Replay:
    options = Options(target=recording.arch)
    with make_plan([recording.shape], options, to_measure=False) as plan:
        problem = plan.inventory.dispatches[0].problem
    whole = build_space(problem, _target(recording), Allowed())
    rows = [*recording.uniform, *(recording.head if with_head else ())]
    ranks = _ranks(whole, recording, rows)
    times_us = np.array([row[-1] for row in rows], dtype=float)[np.argsort(ranks)]
    return Replay(problem, whole.subset(np.sort(ranks)), times_us, recording.is_cpu)


def _target(recording: Recording) -> Target:
    if recording.is_cpu:
        vector_bytes, registers = recording.vectors
        return CpuTarget(vector_bytes, registers, recording.units)
    with Compiler() as compiler:
        toolchain = Toolchain.create(recording.arch)
        return describe_target(toolchain, compiler, recording.units, recording.arch)


def _ranks(space: Space, recording: Recording, rows: Sequence[Row]) -> Column:
    ranks = [space.rank_of(dict(zip(recording.knobs, row, strict=False))) for row in rows]  # type: ignore[arg-type]
    if None in ranks:
        raise SystemExit(f"The space of {recording.shape} has changed. Record it again.")
    return np.array(ranks)
