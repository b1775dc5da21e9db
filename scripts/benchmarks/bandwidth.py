"""Measures a device's memory bandwidth with PyTorch, in a worker, by the tuner's own timer."""

import statistics
from dataclasses import dataclass

from tuner.device.timers import best_timer
from tuner.device.vendor.call import Call

_BYTES = 2**30
_SAMPLES = 7


@dataclass(frozen=True)
class Bandwidth:
    read_gbps: float
    copy_gbps: float  # reads and writes together
    timer: str
    cache_bytes: int  # 0 if it is not known


class BandwidthMeter:
    def measure(self, uri: str) -> Bandwidth:
        import torch

        from tuner.device.vendor import pytorch

        device = pytorch.device_of(uri)
        source = torch.rand(_BYTES // 4, device=device)
        target, wait, timer = (
            torch.empty_like(source),
            pytorch.synchronizer(device),
            best_timer(uri),
        )

        def gbps(call: Call, moved: int) -> float:
            call(1)
            times_us = (call.measure(timer).time_us for _ in range(_SAMPLES))
            return moved / 1000 / statistics.median(times_us)

        # A plain copy is no kernel, so CUPTI would not see it.
        copy = Call("copy", lambda: torch.neg(source, out=target), (), wait)
        read = Call("read", torch.sum, (source,), wait)
        cache = 0 if device == "cpu" else torch.cuda.get_device_properties(device).L2_cache_size
        return Bandwidth(gbps(read, _BYTES), gbps(copy, 2 * _BYTES), timer.name, cache)
