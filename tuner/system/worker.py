"""Hosts an object in a process of its own, so that its crash or hang costs one call."""

import os
import queue
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from tuner.system import children
from tuner.system.out_of_memory import is_out_of_host_memory

Hosted = TypeVar("Hosted")
Hosted_co = TypeVar("Hosted_co", covariant=True)
Result = TypeVar("Result")
P = ParamSpec("P")
Method = Callable[Concatenate[Hosted, P], Result]

_START_TIMEOUT_S = 120


class WorkerError(Exception):
    """The call raised, or the process died. The next call starts a new process."""


class WorkerTimeoutError(WorkerError):
    """The call took longer than its limit."""


class WorkerKilledError(WorkerError):
    """By something outside, or for lack of memory, so the call is worth making again."""


class Callee(Protocol[Hosted_co]):
    """An object in another process. One thread may call at a time; any thread may `close`."""

    def call(
        self,
        timeout_s: float | None,
        method: Method[Hosted_co, P, Result],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Result: ...

    def stop(self) -> None:
        """The next call starts a new process."""

    def close(self) -> None: ...


class Worker(Generic[Hosted]):
    """A `Callee` on this machine."""

    def __init__(
        self, factory: Callable[[], Hosted], environment: Mapping[str, str] | None = None
    ) -> None:
        self._factory = factory
        self._environment = environment or {}
        self._process: _Process | None = None
        self._closed = False

    def call(
        self,
        timeout_s: float | None,
        method: Method[Hosted, P, Result],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Result:
        if self._closed:
            raise WorkerError("the run was stopped")
        try:
            process = self._process
            if process is None:
                process = self._process = _Process(self._environment)
                if self._closed:  # by another thread, which may not have seen this process
                    raise WorkerError("the run was stopped")
                process.request(self._factory, _START_TIMEOUT_S)
            result: Result = process.request((method, args, kwargs), timeout_s)
        except BaseException:
            # A device error is sticky, so the process is not worth keeping after any exception.
            self.stop()
            raise
        return result

    def close(self) -> None:
        self._closed = True
        self.stop()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()


class WorkerPool(Generic[Hosted]):
    """Any thread may call. A worker starts only when all that are running are busy."""

    def __init__(
        self, factory: Callable[[], Hosted], size: int, environment: Mapping[str, str]
    ) -> None:
        self._workers = [Worker(factory, environment) for _ in range(size)]
        self._idle: queue.LifoQueue[Worker[Hosted]] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def call(
        self,
        timeout_s: float | None,
        method: Method[Hosted, P, Result],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Result:
        worker = self._idle.get()
        try:
            return once_more_if_killed(lambda: worker.call(timeout_s, method, *args, **kwargs))
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def once_more_if_killed(calls: Callable[[], Result]) -> Result:
    try:
        return calls()
    except WorkerKilledError:
        return calls()


class _Process:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        with theirs:
            self._child = children.start_module(
                __name__,
                [str(theirs.fileno())],
                environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
            )

    def request(self, message: object, timeout_s: float | None) -> Any:
        try:
            self._connection.send(message)
            if not self._connection.poll(timeout_s):
                raise WorkerTimeoutError(f"no answer after {timeout_s:.3g} s")
            succeeded, payload = self._connection.recv()
        except (EOFError, OSError) as error:
            raise self._cause_of_death() from error
        if not succeeded:
            raise _error(payload)
        return payload

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def _cause_of_death(self) -> WorkerError:
        status = self._child.wait()
        how = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return _error(": ".join([f"the worker {how}", *last_line]))


def _error(message: str) -> WorkerError:
    return WorkerKilledError(message) if is_out_of_host_memory(message) else WorkerError(message)


def _serve(connection: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_exit_with_parent, args=[connection], daemon=True).start()
    hosted = None
    while True:
        message = connection.recv()
        try:
            if hosted is None:
                hosted, result = message(), None
            else:
                method, args, kwargs = message
                result = method(hosted, *args, **kwargs)
        except MemoryError as error:
            connection.send((False, f"MemoryError: {error}".removesuffix(": ")))
        except Exception as error:
            connection.send((False, " ".join(str(error).split()) or type(error).__name__))
        else:
            connection.send((True, result))


def _exit_with_parent(connection: Connection) -> None:
    """Ends this process when the tuner is killed, even in the middle of a kernel that hangs."""
    hangup = select.poll()
    hangup.register(connection, select.POLLHUP)
    hangup.poll()
    os._exit(1)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
