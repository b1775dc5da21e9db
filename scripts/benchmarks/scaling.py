"""What Ray costs: the same search on the same cores, by local workers and through a cluster."""

import os
import statistics

from benchmarks.loopback_cluster import loopback_cluster
from benchmarks.tuning import tune
from tuner.system import host

_SHAPE, _NODES = "gemm:96x192x48,f32,nn", 2


def cluster(trials: int = 160, turns: int = 15) -> None:
    """Trials per second while searching. Each way has two CPU workers, and they take turns."""
    cores, rates = max(host.core_count() // _NODES, 1), list[tuple[float, float]]()
    for seed in range(turns):
        common = _SHAPE, f"--trials={trials}", f"--seed={seed}", "--device=local-sync"
        local = _rate(*common, "--device=local-sync", f"--jobs={_NODES * cores}")
        with loopback_cluster() as ray:
            for _ in range(_NODES):
                ray.add_node(cores)
            os.environ.update(ray.environment)
            rates.append((local, _rate(*common, f"--cluster={ray.address}")))
    for local, remote in rates:
        print(f"local {local:.2f} trials/s, Ray {remote:.2f}: {remote / local:.1%}")
    print(f"median {statistics.median(remote / local for local, remote in rates):.1%}")


def _rate(*arguments: str) -> float:
    with tune(*arguments) as run:
        return run.total("trials") / run.total("search_seconds")
