"""A lack of memory is blamed on no input, flag, default or win."""

import errno
import json
import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import EASY_WIN, dispatch_of, harness_of, layers, saved, space_of
from tuner.compiler.iree_compile import Compiler, executable
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.compiler.trial_builder import WarmBuilder
from tuner.failures import Cause
from tuner.options import Options
from tuner.reference.fixture import FixtureWriter
from tuner.store import Store
from tuner.system import children
from tuner.system.worker import Worker, WorkerError, WorkerKilledError, WorkerPool

TUNE = "tune", *EASY_WIN, "--device=local-sync", "--trials=1"
KILL = "kill -9 $$"  # as the kernel does where it has overcommitted


@pytest.fixture(autouse=True)
def _compile_each_program_once():
    """A replayed compile cannot be starved."""


@pytest.fixture
def starve(monkeypatch):
    """Runs a shell command ahead of each `iree-compile` that has such a flag."""
    start = children.start

    def starve_(flag, how):
        def starved(command, **options):
            if command[0] == executable() and any(flag in str(word) for word in command[1:]):
                command = ["sh", "-c", f'{how}; exec "$@"', "sh", *command]
            return start(command, **options)

        monkeypatch.setattr(children, "start", starved)

    return starve_


@pytest.mark.parametrize("flag", ["--compile-to=executable-sources", "--compile-to=flow"])
@pytest.mark.parametrize("how", [KILL, "ulimit -v 100000", "ulimit -d 4000", "ulimit -d 8000"])
def test_a_starved_compiler_is_no_bad_target_and_no_bad_model(flag, how, starve, invoke):
    starve(flag, how)
    assert "out of memory" in invoke("list", saved(layers(8)), "--target=host", code=3).stderr


def test_an_input_that_speaks_of_memory_is_still_bad_input(invoke):
    name = saved('module { "LLVM ERROR: out of memory" }', "MemoryError.mlir")
    assert "Free some memory" not in invoke("list", name, "--target=host", code=2).stderr


@pytest.mark.slow
def test_a_starved_proof_loses_no_win(starve, invoke):
    starve("--iree-hal-dump-executable-configurations-to", KILL)
    assert "out of memory" in invoke(*TUNE, code=3).stderr
    with Store(Options().db) as store:
        assert len(store.wins()) == 1


@pytest.mark.slow
def test_a_candidate_that_takes_all_the_memory_costs_one_trial(starve, tmp_path, monkeypatch):
    def dying(*_):
        raise WorkerKilledError("the worker died of SIGKILL")

    gemm = "gemm:32x64x32"
    entry = SpecEntry(dispatch_of(gemm).problem, space_of(gemm).candidate(0).config)
    harness, stock = harness_of(gemm), KernelBuilder(Toolchain("host"), Compiler(), tmp_path)
    starve("tuning-spec-path", KILL)
    monkeypatch.setattr(WorkerPool, "call", dying)
    with closing(WarmBuilder(stock, 1)) as warm:
        failure = warm.build(harness, entry)
    assert (failure.cause, "out of memory" in failure.detail) == (Cause.COMPILE_CRASH, True)


def test_a_worker_tells_a_lack_of_memory_from_its_callers_mistake():
    with closing(Worker(list)) as worker:
        with pytest.raises(WorkerKilledError, match="MemoryError"):
            worker.call(60, np.resize, 2**50)
        with pytest.raises(WorkerError) as raised:
            worker.call(60, list.pop)
    assert raised.type is WorkerError


@pytest.mark.slow
def test_a_starved_reference_costs_its_own_dispatch_alone(invoke, monkeypatch):
    start = children.start

    def starved(command, **options):
        if options.get("env", {}).get("STARVED"):
            command = ["sh", "-c", 'ulimit -v 550000; exec "$@"', "sh", *command]
        return start(command, **options)

    environment = {"OPENBLAS_NUM_THREADS": "1", "STARVED": "1"}
    monkeypatch.setattr(children, "start", starved)
    monkeypatch.setattr(
        "tuner.measure.reference.WorkerPool", lambda *_: WorkerPool(FixtureWriter, 1, environment)
    )
    done = invoke(*TUNE, "gemm:6000x6000x4,f32", "--json", code=3)
    small, large = json.loads(done.stdout)["dispatches"]
    assert (small["status"], large["status"]) == ("tuned", "failed")
    assert "out of memory" in done.stderr


def test_a_file_that_cannot_be_read_for_lack_of_memory_is_no_bad_input(invoke, monkeypatch):
    def refusing(path, *arguments, **options):
        if path.name == spec:
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
        return open_(path, *arguments, **options)

    spec, open_ = saved(render_spec([]), "spec.mlir"), Path.open
    monkeypatch.setattr(Path, "open", refusing)
    assert "out of memory" in invoke("merge", spec, spec, "-o", "merged.mlir", code=3).stderr
