"""Starts child processes out of reach of the signals that ask the tuner to stop."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def start(command: Sequence[str | Path], **popen_options: Any) -> subprocess.Popen[bytes]:
    """A child that such a signal ended would be stored as its candidate's crash."""
    # A session of its own is not enough: a child is in the tuner's until just after the fork, and
    # a service manager signals every process. It is born with this thread's mask, and keeps it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return subprocess.Popen(command, start_new_session=True, **popen_options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
