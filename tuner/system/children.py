"""Starts child processes out of reach of the signals that ask the tuner to stop."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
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


def start_module(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], **popen_options: Any
) -> subprocess.Popen[bytes]:
    """Runs `python -m` with our import path. Unlike `multiprocessing`, it never loads __main__."""
    variables, root = {**os.environ, **environment}, str(Path(__file__).parents[2])
    path = [variables.get("PYTHONPATH", ""), *(entry for entry in sys.path if entry)]
    if root not in path:  # it came through the working directory, or an editable install's hook
        path.insert(0, root)
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    return start([sys.executable, "-P", "-m", module, *arguments], env=variables, **popen_options)
