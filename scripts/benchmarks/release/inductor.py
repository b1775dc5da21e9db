"""Autotunes one routine with torch.compile. It lives in a worker, away from IREE's own LLVM."""

import statistics
import time
from dataclasses import dataclass

from tuner.device.timers import best_timer
from tuner.device.vendor.routines import Routine, VendorCall

_SAMPLES = 11


@dataclass(frozen=True)
class Autotuned:
    triton_us: float
    tuning_s: float
    timer: str


def environment(caches: str) -> dict[str, str]:
    """Inductor would otherwise let the vendor's library compete, and win."""
    return {
        "TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS": "TRITON",
        "TORCHINDUCTOR_MAX_AUTOTUNE_CONV_BACKENDS": "TRITON",
        "TORCHINDUCTOR_CACHE_DIR": f"{caches}/inductor",
        "TRITON_CACHE_DIR": f"{caches}/triton",
    }


class Inductor:
    def tune_and_time(self, routine: Routine, uri: str) -> Autotuned:
        import torch

        from tuner.device.vendor import pytorch

        device = pytorch.device_of(uri)
        pytorch.configure(routine)
        operation, operands = pytorch.operation(routine), pytorch.random_operands(routine, device)
        # The compiler's own start-up is no part of a shape's tuning time.
        torch.compile(lambda x: x + 1)(torch.ones(8, device=device))
        compiled = torch.compile(
            lambda lhs, rhs: operation(lhs, rhs), mode="max-autotune-no-cudagraphs", fullgraph=True
        )
        call = VendorCall("Triton", compiled, operands, pytorch.synchronizer(device))
        start = time.monotonic()
        call(1)
        seconds = time.monotonic() - start
        timer = best_timer(uri)  # only now, because tracing would slow the autotuner
        time_us = statistics.median(call.measure(timer).time_us for _ in range(_SAMPLES))
        return Autotuned(time_us, seconds, timer.name)
