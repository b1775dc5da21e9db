"""Counts the compiles in which stock `iree-compile` hangs as it loads a spec.

It hangs if another executable's task is still queued at that moment, as happens now and then on a
busy machine. Here it often is: one worker is held back, and the verifier is off, since the other
worker would otherwise take up that task while it verifies the executable.
"""

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from candidates.spaces import build_space
from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.iree_compile import NO_VERIFIER, executable
from tuner.compiler.toolchain import Toolchain
from tuner.options import Options
from tuner.workspace.plan import make_plan

_PROGRAM = """
func.func @main(%a: tensor<8xf32>, %b: tensor<16xf32>) -> (tensor<8xf32>, tensor<16xf32>) {
  %x = arith.negf %a : tensor<8xf32>
  %y = math.absf %b : tensor<16xf32>
  return %x, %y : tensor<8xf32>, tensor<16xf32>
}"""
_CONTINUE, _DETACH, _GET_EVENT, _SEIZE = 7, 17, 0x4201, 0x4206  # requests of ptrace(2)
_STOP_NEW_THREADS, _ANY_THREAD = 8, 0x40000000
_POLL_S, _IDLE_POLLS, _HUNG_POLLS = 0.005, 3, 100


def deadlock(target: str = "host", runs: int = 1000, bare_runs: int = 50) -> None:
    """Counts iree-compile's hangs with the printed flags, and with the spec's flag alone."""
    toolchain = Toolchain.create(target)
    with tempfile.TemporaryDirectory() as folder:
        spec = write_spec(target, Path(folder, "spec.mlir"))
        for name, flags, count in (
            (
                "the spec's flag alone",
                [*toolchain.flags, f"{toolchain.apply_flag}={spec}"],
                bare_runs,
            ),
            ("the printed flags", toolchain.flags_with_spec(spec), runs),
        ):
            print(f"{target}, {name}: {sum(hangs(flags) for _ in range(count))} hangs in {count}")


def write_spec(target: str, file: Path) -> Path:
    with make_plan(["gemm:256x256x256,f32"], Options(target=target), to_measure=False) as plan:
        problem = plan.inventory.dispatches[0].problem
        config = build_space(problem, plan.target, plan.allowed).candidate(0).config
    file.write_text(render_spec([SpecEntry(problem, config)]), encoding="utf-8")
    return file


def hangs(flags: Sequence[str]) -> bool:
    """Whether one compile of two executables does, on its way to their configurations."""
    stage = "--compile-to=executable-configurations"
    command = [str(executable()), "-", *flags, NO_VERIFIER, stage]
    two_cores = functools.partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:2])
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, preexec_fn=two_cores
    ) as process:
        try:
            late = _start_with_one_worker(process)
            _wait_until_idle(process, _IDLE_POLLS)
            _ptrace(_DETACH, late)
            _wait_until_idle(process, _HUNG_POLLS)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, command)
            return process.returncode is None
        finally:
            process.kill()


def _start_with_one_worker(process: subprocess.Popen[bytes]) -> int:
    """Returns the second worker, which is stopped at its start. A signal would stop them all."""
    assert process.stdin
    _ptrace(_SEIZE, process.pid, _STOP_NEW_THREADS)
    process.stdin.write(_PROGRAM.encode())
    process.stdin.close()
    first = _next_thread(process.pid)
    _ptrace(_CONTINUE, process.pid)
    second = _next_thread(process.pid)
    _ptrace(_DETACH, process.pid)
    _ptrace(_DETACH, first)
    return second


def _next_thread(pid: int) -> int:
    thread = ctypes.c_ulong()
    os.waitpid(pid, 0)
    _ptrace(_GET_EVENT, pid, ctypes.addressof(thread))
    os.waitpid(thread.value, _ANY_THREAD)
    return thread.value


def _wait_until_idle(process: subprocess.Popen[bytes], polls: int) -> None:
    """Until it ends, or none of its threads could run in so many polls on end."""
    idle = 0
    while process.poll() is None and idle < polls:
        idle = idle + 1 if _thread_states(process.pid) <= {"S", "t"} else 0
        time.sleep(_POLL_S)


def _thread_states(pid: int) -> set[str]:
    """`S` waits, and `t` is held."""
    states = set()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            states.add((thread / "stat").read_text().rpartition(")")[2].split()[0])
    return states


def _ptrace(request: int, thread: int, data: int = 0) -> None:
    if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, ctypes.c_void_p(data)):
        raise OSError(ctypes.get_errno(), f"ptrace: {os.strerror(ctypes.get_errno())}")
