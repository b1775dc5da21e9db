"""The process that compute-sanitizer watches. It runs each saved kernel, and checks the result."""

import pickle
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tuner.device.bench import Bench
from tuner.device.timers import HostTimer
from tuner.device.workload import Workload

Batch = tuple[Sequence[Workload], Mapping[str, bytes]]  # each kernel runs on each workload

WRONG, FINISHED = "wrong result:", "ran every kernel"

_SECONDS_A_KERNEL = 40


def main(uri: str, file: str) -> None:
    """A wrong result does not end it, so that the sanitizer has its say on every kernel."""
    signal.alarm(_SECONDS_A_KERNEL)  # ends a hang
    bench = Bench(uri, lambda _: HostTimer())  # CUPTI and the sanitizer exclude each other
    batch: Batch = pickle.loads(Path(file).read_bytes())
    workloads, binaries = batch
    for workload in workloads:
        bench.load(workload)
        for name, binary in binaries.items():
            signal.alarm(_SECONDS_A_KERNEL)
            print(f"running {name} {workload.scalars or ''}", flush=True)
            if failure := bench.check_repeatable(workload.key, binary, runs=1):
                print(WRONG, failure, flush=True)
    print(FINISHED, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
