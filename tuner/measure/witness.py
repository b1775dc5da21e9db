"""A second opinion from IREE's CPU backend, for a default that disagrees with the reference.

Either of the two may be at fault. Replacing a right default would make a right model wrong.
"""

import functools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.backends.machines import ThisMachine
from tuner.compiler.harness import STAGE, build_harness
from tuner.compiler.iree_compile import ONE_THREAD, Compiler
from tuner.compiler.scalar_loops import compile_as_scalar_loops
from tuner.compiler.toolchain import HOST, Toolchain
from tuner.device.checker import build_checker
from tuner.device.discovery import threaded_cpu
from tuner.device.workload import Workload
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Cause, Failure
from tuner.measure.device_worker import DeviceWorker
from tuner.program.dispatch import Dispatch

# The limit allows for one slow core, which compilers share.
_LEAST_TIMEOUT_S, _MOST_TIMEOUT_S, _WORK_PER_S = 60, 3600, 5e7
_COMPILE_TIMEOUT_S = 300
_TOOLCHAIN = Toolchain(HOST)  # the user's flags may be what breaks the default


class Witness:
    """It runs on this machine, wherever the devices are. Any thread may call it."""

    def __init__(self, target: str, compiler: Compiler, machine: ThisMachine) -> None:
        self._target, self._compiler = target, compiler
        self._worker = DeviceWorker(threaded_cpu(), machine)
        self._checker = functools.cache(functools.partial(build_checker, compiler, HOST))
        self._one_at_a_time = threading.Lock()  # each holds all of a workload in memory
        self.wrong_defaults: dict[Dispatch, str] = {}  # those whose default is wrong, and how
        self.doubted_references: dict[
            Dispatch, str
        ] = {}  # those whose reference is in doubt, and why

    def close(self) -> None:
        self._worker.close()

    def judge(self, dispatch: Dispatch, workloads: Sequence[Workload], fault: str) -> DispatchError:
        """A `DefaultError` only if the witness passes the checks that the default failed."""
        failure = self.failure(dispatch, workloads)
        if failure is None:
            verdict = f"{fault}, which IREE's CPU backend passes"
            self.wrong_defaults.setdefault(dispatch, verdict)
            return DefaultError(verdict, Failure(Cause.WRONG_RESULT, verdict))
        if failure.cause is Cause.WRONG_RESULT:
            why = f"so does IREE's CPU backend ({failure.detail}). The fault is iree-tune's"
        else:
            why = (
                f"IREE's CPU backend gives no second opinion ({failure}). "
                "The fault is taken to be iree-tune's"
            )
        self.doubted_references[dispatch] = (
            f"{fault}, but {why}, so nothing is written for this dispatch"
        )
        return DispatchError(self.doubted_references[dispatch])

    def failure(self, dispatch: Dispatch, workloads: Sequence[Workload]) -> Failure | None:
        """None if, for each workload, one of the witness's kernels gives what it expects."""
        with self._one_at_a_time:
            for workload in workloads:
                failures = []
                for binary in self.binaries(dispatch):
                    if not (failure := self._run(dispatch, workload, binary)):
                        break
                    failures.append(failure)
                else:
                    return min(failures, key=lambda found: found.cause is not Cause.WRONG_RESULT)
        return None

    def binaries(self, dispatch: Dispatch) -> Iterator[bytes | Failure]:
        """The CPU's default, unless that is the kernel in doubt, and then scalar loops."""
        harness = build_harness(dispatch.ir, _TOOLCHAIN, self._compiler)
        if isinstance(harness, Failure):
            yield harness
            return
        if self._target != HOST:
            yield self._compile(harness, STAGE)
        yield compile_as_scalar_loops(harness, self._compile)

    def _compile(self, program: str, stage: str, *more: str) -> bytes | Failure:
        flags = [*_TOOLCHAIN.flags, f"--compile-from={stage}", ONE_THREAD, *more]
        return self._compiler.run(program, flags, _COMPILE_TIMEOUT_S)

    def _run(
        self, dispatch: Dispatch, workload: Workload, binary: bytes | Failure
    ) -> Failure | None:
        if isinstance(binary, Failure):
            return binary
        work = max(case.work for case in (*dispatch.cases, *dispatch.awkward_cases))
        timeout_s = min(_LEAST_TIMEOUT_S + work / _WORK_PER_S, _MOST_TIMEOUT_S)
        try:
            checkers = {name: self._checker(name) for name in workload.checkers}
            own = replace(workload, checkers=checkers, exactly_as=None)
            result = self._worker.measure(own, binary, timeout_s, samples=0)
        except DispatchError as error:
            return Failure(Cause.DEVICE_FAULT, str(error))
        finally:
            self._worker.restart()  # which frees the buffers
        return result if isinstance(result, Failure) else None
