"""Contractions and direct convolutions on the CPU: tiles for a task, the caches and registers."""

import functools

from candidates.problem import Problem
from candidates.space import Space
from candidates.spaces.cpu.estimate import estimate_us
from candidates.spaces.cpu.geometry import Geometry
from candidates.spaces.cpu.knobs import KNOBS
from candidates.spaces.cpu.legality import legal_points
from candidates.spaces.cpu.lowering import lower
from candidates.target import CpuTarget


def cpu_space(problem: Problem, target: CpuTarget) -> Space:
    geometry = Geometry(problem, target)
    points = legal_points(geometry)
    return Space(KNOBS, points, estimate_us(geometry, points), functools.partial(lower, geometry))
