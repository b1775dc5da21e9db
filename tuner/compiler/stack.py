"""Refuses a CPU kernel that could overflow the stack of `local-task`'s threads.

IREE bounds a kernel's buffers, but not the registers that LLVM spills. A run cannot show that they
fit: `local-sync` has a far larger stack, and a frame can reach past the guard page without a fault.
"""

import math
from pathlib import Path

from tuner.failures import Failure

USAGE_FLAG = "--stack-usage-file"  # LLVM's. It does not change the binary
_THREAD_KIB = 128  # the runtime's default for --task_worker_stack_size
_FRAME_KIB = 112  # the rest is for the runtime, the kernel's callees and a signal handler


def overflow(usage: Path) -> Failure | None:
    """The file has a line for each function: its name, its frame's bytes and their kind."""
    frames = (int(line.split()[-2]) for line in usage.read_bytes().splitlines())
    if (kib := math.ceil(max(frames, default=0) / 1024)) <= _FRAME_KIB:
        return None
    return Failure.of_compile(
        f"it needs {kib} KiB of stack, and could overflow the {_THREAD_KIB} KiB of local-task's "
        f"threads, of which a kernel may take {_FRAME_KIB}"
    )
