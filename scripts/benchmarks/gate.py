"""How often `check` cries wolf, how often it catches a real slowdown, and how long it takes."""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.tuning import Tuned, tune
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.kernels import Kernel
from tuner.device.discovery import choose_devices, find_devices
from tuner.failures import Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.lab import Lab
from tuner.options import Options
from tuner.stats.gain import Gain
from tuner.store import Store
from tuner.workspace.plan import make_plan

_GPU_SHAPES = (
    "gemm:2048x1280x5120",
    "gemm:128x1280x2048",
    "conv:2x32x32x640,filters=640,kernel=3x3,pad=1",
)
_CPU_SHAPES = "gemm:512x1536x384,f32,nn", "gemm:128x384x1536,f32,nn"
_GPU_SLOWDOWN, _CPU_SLOWDOWN = 1.10, 1.25
_CONTENDERS, _ROUNDS = 24, 300


def gate(
    device: str | None = None, checks: int = 50, tries: int = 20, trials: int = 64, at_once: int = 1
) -> None:
    """Checks an unchanged spec against its baseline, and one with a worse config swapped in."""
    chosen = choose_devices(find_devices(), [device] if device else (), None)[0]
    shapes, aim = (_CPU_SHAPES, _CPU_SLOWDOWN) if chosen.is_cpu else (_GPU_SHAPES, _GPU_SLOWDOWN)
    on_device = f"--device={chosen.uri}"
    with tune(*shapes, on_device, f"--trials={trials}", "--no-rewrites") as run:
        worse, baseline = run.spec.with_name("worse"), run.spec.with_name("baseline")
        victim = _write_worse_spec(run, shapes, chosen.uri, aim, worse)
        common = *shapes, on_device, f"--baseline={baseline}", f"--db={run.spec.with_name('db')}"
        _check(run.spec, *common, "--update-baseline")
        # Spread evenly, so that both kinds meet the same moods of the machine.
        places = [(i / checks, run.spec) for i in range(checks)]
        specs = [spec for _, spec in sorted(places + [(i / tries, worse) for i in range(tries)])]
        with ThreadPoolExecutor(at_once) as pool:
            reports = list(pool.map(lambda spec: _check(spec, *common), specs))
    for label, spec in ("unchanged", run.spec), ("slowed", worse):
        own = [report for each, report in zip(specs, reports, strict=True) if each == spec]
        outcomes = Counter(_outcome(each, victim if spec == worse else None) for each in own)
        print(f"{label}: {dict(outcomes)}; median {median(e['wall_s'] for e in own):.1f} s")


def gate_time(spec: Path, model: Path) -> None:
    """The check that needs no device, with nothing cached."""
    report = _check(spec, str(model), "--no-cache")
    print(f"{report['status']}: {len(report['entries'])} entries in {report['wall_s']:.0f} s")


def _check(spec: Path, *arguments: str) -> dict[str, Any]:
    start, command = time.monotonic(), [sys.executable, "-m", "tuner", "check", str(spec)]
    done = subprocess.run([*command, *arguments, "--json"], capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(done.stderr)
    report: dict[str, Any] = json.loads(done.stdout) | {"wall_s": time.monotonic() - start}
    timed = (each for each in report["dispatches"] if each["speedup"])
    if gains := [f"{each['speedup']:.3f}x in {each['rounds']}" for each in timed]:
        print(f"{spec.name} {report['status']}: {', '.join(gains)}", flush=True)
    return report


def _outcome(report: dict[str, Any], victim: str | None) -> str:
    regressed = [each["name"] for each in report["dispatches"] if each["status"] == "regressed"]
    if report["status"] != "failed":
        return str(report["status"])
    return "caught" if victim in regressed else "false alarm"


def _write_worse_spec(run: Tuned, shapes: Sequence[str], uri: str, aim: float, path: Path) -> str:
    """The first tuned shape, whose name it returns, gets the config that is nearest the aim."""
    winners = {e["name"]: e["winner"] for e in run.report["dispatches"] if e["winner"]}
    name, options = str(next(iter(winners))), Options(device=(uri,))
    with Store(run.spec.with_name("db")) as store:
        stored, best = store.find_trial(winners[name]["trial"])
        timed = {e.config: e.time_us for e in store.trials(stored.id) if e.time_us}
    near = sorted(timed, key=lambda each: abs(timed[each] / timed[best.config] - aim))
    with make_plan(shapes, options, to_measure=True) as plan, plan.open_lab(options) as lab:
        dispatches = {each.name: each for each in plan.inventory.dispatches}
        with lab.prepare(dispatches[name], plan.checks) as benchmark:
            slowdowns = _slowdowns(lab, benchmark, best.config, near[:_CONTENDERS])
            config = min(slowdowns, key=lambda each: abs(slowdowns[each] - aim))
            # Measured again, as the nearest of many is partly the luckiest.
            (slowdown,) = _slowdowns(lab, benchmark, best.config, [config]).values()
    print(f"{name}: the worse config takes {slowdown - 1:.1%} longer than the winner")
    configs = {each: winner["config"] for each, winner in winners.items()} | {name: config}
    path.write_text(render_spec([SpecEntry(dispatches[n].problem, c) for n, c in configs.items()]))
    return name


def _slowdowns(
    lab: Lab, benchmark: Benchmark, best: str, others: Sequence[str]
) -> dict[str, float]:
    """Against the winner itself, and so apart from the gate's own comparison with the default."""

    def build(config: str) -> Kernel:
        spec = render_spec([SpecEntry(benchmark.dispatch.problem, config)])
        kernel = lab.builder.build(benchmark.harness, spec)
        assert isinstance(kernel, Kernel), kernel
        return kernel

    winner, *kernels = lab.compile_pool.map(build, [best, *others])
    rivalry, swaps = replace(benchmark, default=winner), [i % 2 == 1 for i in range(_ROUNDS)]

    def slowdown(kernel: Kernel) -> float:
        rounds = rivalry.race(lab.runners[0], kernel, swaps)
        assert not isinstance(rounds, Failure), rounds
        return 1 / Gain.of(rounds).speedup

    return dict(zip(others, map(slowdown, kernels), strict=True))
