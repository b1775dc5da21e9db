"""Tells a deadlocked process from a slow one: it stops using the CPU."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STALL_S = 5.0


@contextmanager
def killing_if_stalled(process: subprocess.Popen[bytes]) -> Iterator[threading.Event]:
    """Gives an event, which is set if the process was killed for standing still."""
    done, stalled = threading.Event(), threading.Event()

    def watch() -> None:
        before = None
        while not done.wait(STALL_S):
            used = _cpu_ticks(process.pid)
            if used is not None and used == before:
                stalled.set()
                process.kill()
            before = used

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield stalled
    finally:
        done.set()


def _cpu_ticks(pid: int) -> int | None:
    """Of all its threads, or None if the system does not say."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return int(fields[11]) + int(fields[12])  # utime and stime
