"""The analytic model of a recipe's time. It orders the space before anything is measured."""

import numpy as np

from candidates.choices import Order, SharedLayout
from candidates.cost import SCHEDULERS_PER_UNIT, least_traffic_bytes, resident_workgroups
from candidates.points import Floats, Points, ceil_div
from candidates.recipes.geometry import Access
from candidates.recipes.recipe import Precision, Schedule, Tail
from candidates.spaces.recipes.family import Family

P = dict(
    mma=0.62,
    shared=128,
    cache=0.55,
    gather=0.06,
    untapped=1.5,
    latency=600,
    barrier=60,
    sequential=60,
    slice=30,
    epilogue=0.12,
    start=1500,
    launch=1.5,
    overlap=4,
    hide=2,
    spill=2,
    line=0.5,
    transposed=1.02,
    padded=1.01,
    unpeeled=1.01,
    few=1.1,
    memory=1.0,
    interleaved=1.0,
)


def estimate_us(family: Family, points: Points, p=P) -> Floats:
    chip, nest = family.target.chip, family.problem.nest
    m, n, k = points["tile_m"], points["tile_n"], points["tile_k"]
    per_unit = ceil_div(
        nest.volume("batch") * nest.volume("m") // m * nest.volume("n") // n, chip.units
    )
    wanted = family.registers(points)
    limit = family.register_limit(points)
    resident = resident_workgroups(
        chip, family.threads(points), np.minimum(wanted, limit), family.shared_memory_bytes(points)
    )
    passes = 3 if family.precision is Precision.tf32x3 else 1
    math = m * n * k * passes * family.element_bytes / 2 / (chip.matrix_macs * p["mma"])
    shared, loads = np.zeros((2, len(points)))
    for role, other in (family.roles, family.roles[::-1]):
        elements = points[f"tile_{role}"] * k
        size = elements * family.element_bytes
        shared += size * (points[f"subgroups_{other}"] + 1) / p["shared"]
        if family.access(role) is Access.GATHERED:
            shared += (
                elements
                * p["gather"]
                * np.where(family.gather_taps(points, role) > 1, 1, p["untapped"])
            )
        else:
            row = (
                k if family.access(role) is Access.ALONG_K else points[f"tile_{role}"]
            ) * family.element_bytes
            loads += (
                size / (chip.cache_bytes * p["cache"]) * (128 / np.gcd(row, 128)) ** (p["line"] / 2)
            )

    def blend(power, *times):
        return sum(each**power for each in times) ** (1 / power)

    busy = blend(p["overlap"], math, shared, loads)
    warps = family.warps(points)
    is_sequential = points["schedule"] == Schedule.sequential
    compute = math * SCHEDULERS_PER_UNIT * ceil_div(warps, SCHEDULERS_PER_UNIT) / warps
    compute = compute * np.where(warps <= 4, p["few"], 1)
    compute = (
        blend(p["overlap"], compute, family.slices(points) * p["slice"], busy)
        + p["barrier"]
        + p["sequential"] * is_sequential
    )
    wait = p["latency"] + loads
    alone = np.where(
        points["stages"] == 1,
        compute + wait,
        blend(p["overlap"], compute, wait / np.maximum(points["stages"] - 1, 1)),
    )
    steps = family.steps(points)
    epilogue = m * n * p["epilogue"] * points["subgroups_k"] ** 0.5
    whole = steps * alone + epilogue + p["start"]

    def wave(size):
        uneven = (
            ceil_div(size * warps, SCHEDULERS_PER_UNIT)
            * SCHEDULERS_PER_UNIT
            / np.maximum(size * warps, 1)
        )
        return np.where(
            size > 0,
            blend(
                p["hide"] * 2,
                whole,
                size * (steps * np.maximum(busy, math * uneven) + epilogue / 2),
            ),
            0,
        )

    full, last = np.divmod(per_unit, resident.astype(int))
    cycles = (full * wave(resident.astype(int)) + wave(last)) * np.maximum(1, wanted / limit) ** p[
        "spill"
    ]
    cycles *= np.where(points["order"] == Order.transposed, p["transposed"], 1)
    cycles *= np.where(points["shared_layout"] == SharedLayout.padded, p["padded"], 1)
    cycles *= np.where(points["tail"] == Tail.unpeeled, p["unpeeled"], 1)
    cycles *= np.where(is_sequential, 1, p["interleaved"])
    memory = least_traffic_bytes(family.problem) / chip.memory_bytes * p["memory"]
    return np.asarray(p["launch"] + blend(p["overlap"], cycles, memory) / (1000 * chip.clock_ghz))
