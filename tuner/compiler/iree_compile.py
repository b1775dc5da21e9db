"""Runs the stock `iree-compile`, one process for each job, because some configs abort it."""

import functools
import importlib.util
import resource
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from tuner.errors import MachineError, OutOfMemoryError
from tuner.failures import Cause, Failure
from tuner.system import children, host
from tuner.system.out_of_memory import ADVICE, is_out_of_host_memory

NO_VERIFIER = "--verify=false"
ONE_THREAD = "--mlir-disable-threading"

STOPPED = Failure(Cause.COMPILE_CRASH, "the run was stopped")

_MAX_DETAIL = 300
_CANNOT_LOAD = 127  # the dynamic loader's status


@functools.cache
def executable() -> Path:
    """The native binary; the `iree-compile` on PATH is a Python script that starts it."""
    package = importlib.util.find_spec("iree.compiler")
    if package is None or package.origin is None:
        raise MachineError("IREE's compiler is missing. Install iree-base-compiler.")
    return Path(package.origin).parent / "_mlir_libs" / "iree-compile"


@functools.cache
def iree_version() -> str:
    from iree.compiler import version

    return str(version.VERSION)


class Compiler:
    """Thread-safe. Leaving its `with` block ends every compile that is still running."""

    def __init__(self, stall_s: float = 5.0) -> None:
        self._stall_s = stall_s
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> "Compiler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._running:
                process.kill()

    def run(
        self,
        source: Path | str,
        flags: Sequence[str],
        timeout_s: float | None = None,
        keep_output: bool = True,
    ) -> bytes | Failure:
        """Compiles a file, or MLIR text, and returns what the compiler writes.

        Raises `OutOfMemoryError`, as a `Failure` would be blamed on the source or on a spec.
        """
        try:
            return self._run(source, flags, timeout_s, keep_output)
        except OutOfMemoryError:  # another process may have had it all, just for a moment
            return self._run(source, flags, timeout_s, keep_output)

    def _run(
        self, source: Path | str, flags: Sequence[str], timeout_s: float | None, keep_output: bool
    ) -> bytes | Failure:
        file = source.absolute() if isinstance(source, Path) else "-"
        text = source.encode() if isinstance(source, str) else None
        with self._lock:
            if self._closed:
                return STOPPED
            process = children.start(
                [executable(), file, *flags],
                stdin=subprocess.DEVNULL if text is None else subprocess.PIPE,
                stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            self._running.add(process)
        try:
            _limit(process.pid, timeout_s)
            watchdog = killing_if_stalled(process, self._stall_s)
            with nullcontext() if ONE_THREAD in flags else watchdog as stalled:
                output, diagnostics = process.communicate(text, timeout_s)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            return timed_out(timeout_s)
        finally:
            process.kill()  # still running only if this thread was interrupted
            with self._lock:
                self._running.discard(process)
        if self._closed:
            return STOPPED
        # A compile that starts after preprocessing cannot load its spec early, so its workers may
        # deadlock on that. One thread cannot.
        if stalled and stalled.is_set():
            return self._run(source, [*flags, ONE_THREAD], timeout_s, keep_output)
        return _failure(process.returncode, diagnostics.decode(errors="replace")) or output or b""


def timed_out(timeout_s: float | None) -> Failure:
    return Failure(Cause.COMPILE_TIMEOUT, f"still compiling after {timeout_s:g} s")


@contextmanager
def killing_if_stalled(
    process: subprocess.Popen[bytes], stall_s: float
) -> Iterator[threading.Event]:
    """A deadlocked process, unlike a slow one, stops using the CPU. The event tells of a kill."""
    done, stalled = threading.Event(), threading.Event()

    def watch() -> None:
        before = None
        while not done.wait(stall_s):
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


def _limit(pid: int, timeout_s: float | None) -> None:
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        if timeout_s is not None:  # ends a runaway compile even if the tuner is killed
            with suppress(ValueError, PermissionError):
                # The hard limit's signal is SIGKILL, which would pass for a lack of memory.
                limit_s = int(2 * timeout_s) + 1
                resource.prlimit(pid, resource.RLIMIT_CPU, (limit_s, 2 * limit_s))


def _failure(status: int, diagnostics: str) -> Failure | None:
    lines = [line.strip() for line in diagnostics.splitlines() if line.strip()]
    error = next((line for line in lines if ": error: " in line or line.startswith("error: ")), "")
    if "No space left on device" in diagnostics:
        raise MachineError(host.DISK_FULL)
    if status or error:
        host.require_disk_space()
    if status == -signal.SIGKILL:
        raise OutOfMemoryError(
            f"iree-compile died of SIGKILL, most likely as the machine ran out of memory. {ADVICE}"
        )
    # An ordinary error quotes the source, which may hold any words.
    if (status < 0 or status == _CANNOT_LOAD) and is_out_of_host_memory(diagnostics):
        raise OutOfMemoryError(f"iree-compile ran out of memory. {ADVICE}")
    if status < 0:
        detail = f"iree-compile died of {signal.Signals(-status).name}. {error}".strip()
        return Failure(Cause.COMPILE_CRASH, detail[:_MAX_DETAIL])
    # Given a library that does not parse, the compiler prints errors, emits default code, and
    # still exits 0.
    if status or error:
        detail = error or next(iter(lines), f"iree-compile exited with status {status}")
        return Failure(Cause.COMPILE_ERROR, detail[:_MAX_DETAIL])
    return None
