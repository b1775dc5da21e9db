"""Records spaces on a device."""

import functools
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.search.recording import FOLDER, Recording, Row
from candidates.space import Space
from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry
from candidates.target import CpuTarget
from tuner.compiler.iree_compile import iree_version
from tuner.compiler.kernels import Kernel
from tuner.compiler.trial_builder import TrialBuilder
from tuner.device.discovery import choose_devices, find_devices
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.workspace.plan import Plan, make_plan

# The search's constants may be chosen on those named `fit-`, and are scored on the others alone.
_GPU_SHAPES = {
    "gemm": "gemm:3072x4608x1536,f16,nt",
    "fused": "gemm:1024x2816x2048,bf16,nn,bias,gelu",
    "decode": "gemm:8x11008x4096,f16,nt",
    "batched": "gemm:24x384x384x96,f16,nt",
    "unaligned": "gemm:1234x1792x896,f16,nt",
    "conv-nhwc": "conv:8x42x42x192,filters=384,kernel=3x3,f16,nhwc",
    "conv-nchw": "conv:4x50x50x256,filters=256,kernel=3x3,f16,nchw",
    "attention": "attention:12x2048x2048x64,f16",
    "fit-gemm": "gemm:2560x3584x2048,f16,nt",
    "fit-fused": "gemm:512x1920x3840,f16,nn,bias,silu",
    "fit-decode": "gemm:4x7168x5120,bf16,nt",
    "fit-batched": "gemm:40x256x640x128,f16,nn",
    "fit-unaligned": "gemm:777x2304x1152,f16,nn",
    "fit-conv-nhwc": "conv:16x30x30x256,filters=256,kernel=3x3,f16,nhwc",
}
_CPU_SHAPES = {
    "cpu-nn": "gemm:192x640x320,f32,nn",
    "cpu-nt": "gemm:256x384x448,f32,nt",
    "cpu-conv": "conv:2x26x26x48,filters=64,kernel=3x3,f32,nhwc",
    "fit-cpu-nn": "gemm:320x512x256,f32,nn",
    "fit-cpu-nt": "gemm:128x768x384,f32,nt",
}
_FIT = "fit-"
_HELD_OUT_POINTS, _FIT_POINTS = (600, 200), (150, 200)  # drawn uniformly, and from the head
_WHOLE_UP_TO = 800
_HEAD = 10_000
_GPU_SHAPES_AT_ONCE = 3
_HOST_PASSES = 3


def record(only: list[str] | None = None, device: str = "", folder: Path = FOLDER) -> None:
    """Measures the spaces that `search` replays. Each point is verified, and none is cut short."""
    options = Options(device=(device,) if device else ())
    is_cpu = choose_devices(find_devices(), options.device, None)[0].is_cpu
    shapes = _CPU_SHAPES if is_cpu else _GPU_SHAPES
    shapes = {name: shapes[name] for name in only or shapes}
    folder.mkdir(exist_ok=True)
    with (
        make_plan(list(shapes.values()), options, to_measure=True) as plan,
        plan.open_measurer(options) as measurer,
        closing(measurer.builder.open_trial_builder()) as builder,
        ThreadPoolExecutor(1 if is_cpu else _GPU_SHAPES_AT_ONCE) as pool,
    ):
        print(f"on {plan.devices[0].label}, timed by {measurer.runner.open()}")
        by_shape = {
            dispatch.sites[0].source.name: dispatch for dispatch in plan.inventory.dispatches
        }
        record_one = functools.partial(_record, plan, measurer, builder, folder)
        list(pool.map(record_one, shapes, [by_shape[shape] for shape in shapes.values()]))


def _record(
    plan: Plan,
    measurer: Measurer,
    builder: TrialBuilder,
    folder: Path,
    name: str,
    dispatch: Dispatch,
) -> None:
    start, is_held_out = time.monotonic(), not name.startswith(_FIT)
    space = build_space(dispatch.problem, plan.target, plan.allowed)
    uniform, head = _draw(len(space), *_HELD_OUT_POINTS if is_held_out else _FIT_POINTS)
    with measurer.prepare(dispatch, plan.checks) as benchmark:
        rows = _measure(measurer, builder, benchmark, space, [*uniform, *head])
    target, device = plan.target, plan.devices[0]
    Recording(
        dispatch.sites[0].source.name,
        is_held_out,
        device.label,
        device.arch,
        device.units,
        (target.vector_bytes, target.vector_registers) if isinstance(target, CpuTarget) else (),
        iree_version(),
        round(benchmark.default_us, 3),
        len(space),
        [knob.name for knob in space.knobs],
        rows[: len(uniform)],
        rows[len(uniform) :],
    ).save(folder, name)
    failed = sum(row[-1] is None for row in rows)
    print(f"{name}: {len(rows)} points, {failed} failed, in {time.monotonic() - start:.0f} s")


def _draw(size: int, uniform: int, head: int) -> tuple[list[int], list[int]]:
    """In the head, each doubling of the rank gets about as many points."""
    if size <= _WHOLE_UP_TO:
        return list(range(size)), []
    rng = np.random.default_rng(0)
    anywhere = np.sort(rng.choice(size, uniform, replace=False))
    rest = np.setdiff1d(np.arange(min(size, _HEAD)), anywhere)
    odds = 1 / (rest + 1)
    best_ranked = np.sort(rng.choice(rest, head, replace=False, p=odds / odds.sum()))
    return anywhere.tolist(), best_ranked.tolist()


def _measure(
    measurer: Measurer,
    builder: TrialBuilder,
    benchmark: Benchmark,
    space: Space,
    ranks: Sequence[int],
) -> list[Row]:
    def build(rank: int) -> Kernel | Failure:
        entry = SpecEntry(benchmark.dispatch.problem, space.candidate(rank).config)
        return builder.build(benchmark.harness, entry)

    def measure(kernel: Kernel | Failure) -> float:
        worker = measurer.runner.workers[0]
        found = kernel if isinstance(kernel, Failure) else benchmark.measure(worker, kernel)
        return np.nan if isinstance(found, Failure) else found[0].time_us

    kernels = measurer.builder.trial_pool.map(build, ranks)
    if measurer.runner.policy.overlaps:
        times_us = np.array(list(map(measure, kernels)))
    else:  # the host's other load comes in spells, and only ever adds to a time
        built = list(kernels)
        times_us = np.min([list(map(measure, built)) for _ in range(_HOST_PASSES)], axis=0)
    return [
        [*space.knobs_at(rank).values(), None if np.isnan(time_us) else round(float(time_us), 3)]
        for rank, time_us in zip(ranks, times_us, strict=True)
    ]
