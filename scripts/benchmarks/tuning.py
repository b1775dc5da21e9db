"""Benchmarks that run `iree-tune tune` as a user would, each time with an empty store."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.errors import ExitCode

_UNET_GEMMS = ("gemm:2048x10240x1280", "gemm:2048x1280x5120", "gemm:2048x1280x1280")


@dataclass(frozen=True)
class Tuned:
    report: dict[str, Any]
    spec: Path
    db: Path
    wall_s: float
    peak_mib: float  # of the main process alone

    def total(self, field: str) -> float:
        return float(sum(each[field] for each in self.report["dispatches"]))


def throughput() -> None:
    """Candidates compiled, verified and measured per second, on the UNet's largest GEMMs."""
    with tune(*_UNET_GEMMS) as run:
        trials = run.total("trials")
        print(f"{trials / run.total('search_seconds'):.1f} trials/s while searching")
        print(f"{trials / run.wall_s:.1f} trials/s over the whole command")


def cpu(runs: int = 5) -> None:
    """The README's command, with several seeds."""
    speedups, walls = [], []
    for seed in range(runs):
        with tune("gemm:512x1536x384,f32,nn", "--device=local-task", f"--seed={seed}") as run:
            speedups.append(run.total("speedup"))
            walls.append(run.wall_s)
    print(f"median {statistics.median(speedups):.2f}x, {min(speedups):.2f} to {max(speedups):.2f}")
    print(f"slowest run {max(walls):.0f} s")


def memory(trials: int = 10_000) -> None:
    """The main process's peak memory over a long search, on a small GEMM."""
    with tune("gemm:96x192x48,f32,nn", "--device=local-sync", f"--trials={trials}") as run:
        print(f"{run.peak_mib:.0f} MiB after {run.total('trials'):.0f} trials")


@contextmanager
def tune(*arguments: str, keep_going: bool = False) -> Iterator[Tuned]:
    """With `keep_going`, a failed dispatch ends the benchmark after the block, not before it."""
    with _results_folder() as folder:
        files = [f"--{name}={folder}/{name}" for name in ("db", "output", "report")]
        start, peak_mib = time.monotonic(), 0.0
        with subprocess.Popen(
            [sys.executable, "-m", "tuner", "tune", *arguments, *files]
        ) as process:
            while process.returncode is None:
                peak_mib = max(peak_mib, _peak_mib(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
        if process.returncode and not (keep_going and process.returncode == ExitCode.CHECK_FAILED):
            raise SystemExit(process.returncode)
        wall_s = time.monotonic() - start
        report = json.loads(Path(folder, "report").read_text())
        print(f"on {report['device']}, timed by {report['timer']}")
        yield Tuned(report, Path(folder, "output"), Path(folder, "db"), wall_s, peak_mib)
    if process.returncode:
        raise SystemExit(process.returncode)


@contextmanager
def _results_folder() -> Iterator[str]:
    """A new folder within `BENCH_RESULTS` keeps the store, the spec and the report."""
    if parent := os.environ.get("BENCH_RESULTS"):
        yield tempfile.mkdtemp(dir=parent)
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield folder


def _peak_mib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0)
