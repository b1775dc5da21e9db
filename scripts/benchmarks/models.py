"""Whole models: tuned by `iree-tune tune`, and then compiled and timed by IREE's own tools."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.llama_layer import Layer, layer_module
from benchmarks.tuning import Tuned, tune
from tuner.compiler.iree_compile import Compiler
from tuner.failures import Failure
from tuner.options import Options
from tuner.program.invocation import Invocation
from tuner.store import Store
from tuner.validation.seeding import seeded_inputs, write_seeded_weights
from tuner.workspace.plan import make_plan

_TURNS = 2


def step(path: Path, seconds: int = 480, dim: list[str] | None = None) -> None:
    """A model's time for one call with and without the spec, by iree-benchmark-module."""
    dims = [f"--dim={each}" for each in dim or ()]
    with tune(str(path), f"--time={seconds}", *dims, keep_going=True) as run:
        print(
            f"tuned in {run.wall_s:.0f} s, with {run.total('trials'):.0f} trials on all dispatches"
        )
        _time_with_stock_tools(path, tuple(dim or ()), run)


def preset(path: Path, name: str, seconds: int | None = None) -> None:
    """What a preset gains on a model, by the measured times and the calls of all its dispatches."""
    options = [
        f"--config={name}",
        "--no-cache",
        "--no-model-run",
        *[f"--time={seconds}"] * bool(seconds),
    ]
    with tune(str(path), *options, keep_going=True) as run, Store(run.db) as store:
        times = store.runs.all()[0].measurements
        default_ms = sum(each.calls * each.default_us for each in times) / 1000
        tuned_ms = sum(each.calls * (each.tuned_us or each.default_us) for each in times) / 1000
        print(
            f"{name}: {run.wall_s:.0f} s, {sum(bool(each.tuned_us) for each in times)} dispatches "
            f"tuned, {default_ms:.1f} to {tuned_ms:.1f} ms, {default_ms / tuned_ms:.2f}x"
        )


def llama(seconds: int = 150, token_multiple: int = 32) -> None:
    """A decoder layer of LLaMA 3 8B with a dynamic number of tokens, at 512 and 2048."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "llama_layer.mlir")
        path.write_text(layer_module(Layer(token_multiple=token_multiple)))
        step(path, seconds, ["512,2048"])


def listing(path: Path, target: str = "sm_80") -> None:
    """`list` on a model, for the first time and then again."""
    with tempfile.TemporaryDirectory() as cache:
        for label in "first", "cached":
            start = time.monotonic()
            command = [sys.executable, "-m", "tuner", "list", str(path), f"--target={target}"]
            environment = os.environ | {"XDG_CACHE_HOME": cache}
            subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
            print(f"{label}: {time.monotonic() - start:.1f} s")


def _time_with_stock_tools(path: Path, dims: tuple[str, ...], run: Tuned) -> None:
    with make_plan([str(path)], Options(dim=dims), to_measure=True) as plan, Compiler() as compiler:
        (model,), folder = plan.inventory.models, plan.scratch
        flags = {"default": plan.toolchain.flags, "tuned": run.report["apply_flags"]}

        def compile_(name: str) -> Path | Failure:
            file = folder / f"{name}.vmfb"
            result = compiler.run(model.source.program, [*flags[name], f"-o={file}"])
            return result if isinstance(result, Failure) else file

        with ThreadPoolExecutor() as pool:
            builds = pool.map(compile_, flags)
            files = write_seeded_weights(model.weights, 0, folder)
        modules = dict(zip(flags, builds, strict=True))
        common = [f"--device={plan.devices[0].uri}"]
        common += [f"--parameters={scope}={file}" for scope, file in files]
        for invocation, reported in zip(model.invocations, run.report["models"], strict=True):
            _compare(invocation, modules, [*common, *_input_flags(invocation, folder)], reported)


def _compare(
    invocation: Invocation,
    modules: dict[str, Path | Failure],
    flags: Sequence[str],
    reported: dict[str, Any],
) -> None:
    times: dict[str, list[float]] = {n: [] for n, each in modules.items() if isinstance(each, Path)}
    for _ in range(_TURNS):
        for name, found in times.items():
            found += _milliseconds([f"--module={modules[name]}", *flags])
    medians = {name: statistics.median(found) for name, found in times.items()}
    parts = [
        f"{name} {medians[name]:.3f} ms" if name in medians else f"{name} fails ({module})"
        for name, module in modules.items()
    ]
    if len(medians) == len(modules):
        speedup, predicted = medians["default"] / medians["tuned"], reported["predicted_speedup"]
        parts += [f"{speedup:.2f}x", f"predicted {predicted:.2f}x ({predicted / speedup - 1:+.1%})"]
    print(f"{invocation.label}: {', '.join(parts)}")


def _input_flags(invocation: Invocation, folder: Path) -> list[str]:
    flags = [f"--function={invocation.function}"]
    for position, value in enumerate(seeded_inputs(invocation.inputs or (), 0)):
        np.save(folder / f"{position}.npy", value)
        flags.append(
            f"--input=@{folder / f'{position}.npy'}" if np.ndim(value) else f"--input={value}"
        )
    return flags


def _milliseconds(flags: Sequence[str]) -> list[float]:
    package = importlib.util.find_spec("iree._runtime_libs")
    assert package and package.submodule_search_locations
    tool = Path(package.submodule_search_locations[0], "iree-benchmark-module")
    settings = ["--benchmark_repetitions=3", "--benchmark_min_time=0.3s", "--benchmark_format=json"]
    output = subprocess.check_output([str(tool), *flags, *settings, "--time_unit=ms"])
    runs = json.loads(output)["benchmarks"]
    return [each["real_time"] for each in runs if each["run_type"] == "iteration"]
