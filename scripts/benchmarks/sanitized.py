"""The process that compute-sanitizer watches. It runs each saved kernel, and checks the result."""

import pickle
import signal
import sys
from pathlib import Path

from tuner.device.bench import Bench
from tuner.device.timers import HostTimer
from tuner.device.workload import Workload

Batch = tuple[Workload, list[bytes]]

_SECONDS_A_KERNEL = 20


def main(uri: str, file: str) -> None:
    bench = Bench(uri, lambda _: HostTimer())  # CUPTI and the sanitizer exclude each other
    batch: Batch = pickle.loads(Path(file).read_bytes())
    workload, binaries = batch
    bench.load(workload)
    for binary in binaries:
        signal.alarm(_SECONDS_A_KERNEL)  # ends a hang, and the sanitizer still reports
        if failure := bench.check_repeatable(workload.key, binary, runs=1):
            sys.exit(str(failure))


if __name__ == "__main__":
    main(*sys.argv[1:])
