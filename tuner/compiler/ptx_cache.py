"""Has the NVIDIA driver compile PTX ahead of time, on all cores.

The driver compiles PTX when a kernel is loaded, which takes far longer than measuring it. Done in
the device's worker, that would be the tuner's bottleneck; done here, the load finds it cached.
"""

from pathlib import Path

from tuner.failures import Cause, Failure
from tuner.system.cuda_driver import CudaDriver
from tuner.system.worker import WorkerError, WorkerPool, WorkerTimeoutError


def cache_environment(scratch: Path) -> dict[str, str]:
    """A cache of the run's own, so that thousands of trials do not evict the user's."""
    return {"CUDA_CACHE_PATH": str(scratch / "ptx-cache"), "CUDA_CACHE_DISABLE": "0"}


class PtxCache:
    def __init__(self, scratch: Path, jobs: int) -> None:
        environment = cache_environment(scratch) | {"CUDA_MODULE_LOADING": "EAGER"}
        self._workers = WorkerPool(CudaDriver, jobs, environment)

    def add(self, ptx: bytes, timeout_s: float | None) -> Failure | None:
        try:
            self._workers.call(timeout_s, CudaDriver.compile_into_cache, ptx)
        except WorkerTimeoutError as error:
            return Failure(Cause.COMPILE_TIMEOUT, f"the driver's PTX compiler gave {error}")
        except WorkerError:
            pass  # the device's worker compiles it again, and reports what goes wrong
        return None

    def close(self) -> None:
        self._workers.close()
