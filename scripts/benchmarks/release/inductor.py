"""Autotunes routines with torch.compile. It lives in a worker, away from IREE's own LLVM."""

import statistics
import time

from tuner.device.timers import best_timer
from tuner.device.vendor.routines import Routine, VendorCall

_SAMPLES = 11


def environment(caches: str) -> dict[str, str]:
    """Inductor would otherwise let the vendor's library compete, and win."""
    return {
        "TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS": "TRITON",
        "TORCHINDUCTOR_MAX_AUTOTUNE_CONV_BACKENDS": "TRITON",
        "TORCHINDUCTOR_CACHE_DIR": f"{caches}/inductor",
        "TRITON_CACHE_DIR": f"{caches}/triton",
    }


class Inductor:
    def __init__(self) -> None:
        self._calls: list[VendorCall] = []

    def autotune(self, routine: Routine, uri: str) -> float:
        """Returns the seconds that it took."""
        import torch

        from tuner.device.vendor import pytorch

        device = pytorch.device_of(uri)
        pytorch.configure(routine)
        operation, operands = pytorch.operation(routine), pytorch.random_operands(routine, device)
        if not self._calls:  # the compiler's own start-up is no part of a shape's tuning time
            torch.compile(lambda x: x + 1)(torch.ones(8, device=device))
        compiled = torch.compile(
            lambda lhs, rhs: operation(lhs, rhs),
            mode="max-autotune-no-cudagraphs",
            fullgraph=True,
            dynamic=False,  # or the second shape would get a kernel for any size
        )
        call = VendorCall("Triton", compiled, operands, pytorch.synchronizer(device))
        self._calls.append(call)
        start = time.monotonic()
        call(1)
        return time.monotonic() - start

    def time_all(self, uri: str) -> tuple[str, list[float]]:
        """The timer's name, and each routine's microseconds."""
        timer = best_timer(uri)
        return timer.name, [
            statistics.median(call.measure(timer).time_us for _ in range(_SAMPLES))
            for call in self._calls
        ]
