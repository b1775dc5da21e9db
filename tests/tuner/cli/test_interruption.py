import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.programs import EASY_WIN
from tests.support.runs import stored_trials, wait_until
from tests.support.specs import EARLIER_SPEC
from tuner.cli.exits import ECHO_S
from tuner.system.children import STOP_SIGNALS

pytestmark = pytest.mark.slow

TUNE = ["tune", *EASY_WIN, "--device=local-sync", "--db=r.db", "--json"]
ENDLESS = [*TUNE, "--trials=5000"]


def wait_until_stopping(process):
    assert any("Stopping" in line for line in process.stderr)


def writer_once_read(pipe):
    """The reader then waits for as long as this descriptor is open."""
    with suppress(OSError):
        return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)


def failed_trials():
    return [(trial.status, trial.detail) for trial in stored_trials() if not trial.time_us]


def processes_left():
    """The ids of whatever runs with this test's scratch folder in its environment."""
    mark, found = f"TMPDIR={Path.cwd()}/tmp".encode(), []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [int(environment.parent.name)] if mark in environment.read_bytes() else []
    return found


@contextmanager
def started(*arguments, on_hangup=signal.SIG_DFL):
    Path("tmp").mkdir(exist_ok=True)
    with subprocess.Popen(
        [sys.executable, "-m", "tuner", *arguments],
        env={**os.environ, "TMPDIR": f"{Path.cwd()}/tmp"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, on_hangup),  # pytest may be under nohup
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_ctrl_c_writes_the_best_spec_so_far():
    with started(*ENDLESS) as process:
        wait_until(lambda: len(stored_trials()) >= 8)
        os.killpg(process.pid, signal.SIGINT)  # a terminal signals the whole group
        report = json.loads(process.communicate(timeout=120)[0])
    assert process.returncode == 130
    assert (report["interrupted"], report["proven"]) == (True, True)
    assert report["dispatches"][0]["winner"]["config"] in Path("tuning_spec.mlir").read_text()
    assert failed_trials() == []
    assert (processes_left(), list(Path("tmp").iterdir())) == ([], [])


def test_sigterm_to_the_tuner_and_then_to_the_whole_job_loses_nothing():
    with started(*ENDLESS) as process:
        wait_until(lambda: len(stored_trials()) >= 8)
        process.terminate()  # `timeout` does this, and then signals the group as well
        wait_until_stopping(process)
        for pid in processes_left():  # as systemd and Slurm end a job
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        report = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, report["proven"], failed_trials()) == (130, True, [])
    assert report["dispatches"][0]["status"] == "tuned"


def test_a_closed_pipe_and_a_lost_terminal_still_give_a_spec():
    with started(*ENDLESS) as process:
        process.stderr.close()
        wait_until(lambda: len(stored_trials()) >= 4)
        process.send_signal(signal.SIGHUP)
        assert process.wait(120) == 130
    assert "@match_0" in Path("tuning_spec.mlir").read_text()


def test_under_nohup_a_lost_terminal_stops_nothing():
    with started(*TUNE, "--trials=12", on_hangup=signal.SIG_IGN) as process:
        wait_until(stored_trials)
        process.send_signal(signal.SIGHUP)
        assert process.wait(120) == 0
    assert len(stored_trials()) == 12


def test_a_second_ctrl_c_stops_at_once_and_keeps_the_old_spec():
    Path("tuning_spec.mlir").write_text(EARLIER_SPEC)
    with started(*ENDLESS) as process:
        wait_until(stored_trials)
        process.send_signal(signal.SIGINT)
        wait_until_stopping(process)
        process.send_signal(signal.SIGSTOP)  # so that it confirms nothing in the meantime
        time.sleep(ECHO_S + 0.1)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        _, messages = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "Traceback" not in messages
    assert Path("tuning_spec.mlir").read_text() == EARLIER_SPEC
    assert not processes_left()


@pytest.mark.parametrize("number", STOP_SIGNALS, ids=lambda number: number.name)
def test_a_signal_outside_a_search_leaves_no_compiler_and_no_folder(number):
    os.mkfifo("pipe")
    stalling = "--flag=--iree-preprocessing-pdl-spec-filename=pipe"
    with (
        started("list", "gemm:8x8x8", "--target=sm_80", stalling) as process,
        os.fdopen(wait_until(lambda: writer_once_read("pipe")), "w"),
    ):
        process.send_signal(number)
        assert process.wait(120) == 130
        wait_until(lambda: not processes_left())
    assert list(Path("tmp").iterdir()) == []


def test_after_kill_9_nothing_lingers_and_the_run_resumes(invoke):
    with started(*ENDLESS) as process:
        wait_until(lambda: len(stored_trials()) >= 3)
        assert len(processes_left()) > 1
        process.kill()
    wait_until(lambda: not processes_left())
    before = stored_trials()
    (result,) = json.loads(invoke(*TUNE, f"--trials={len(before) + 2}").stdout)["dispatches"]
    assert (result["trials_reused"], result["trials"]) == (len(before), len(before) + 2)
    assert stored_trials()[: len(before)] == before


def test_two_runs_share_a_store():
    with (
        started(*TUNE, "--trials=4", "-o", "a.mlir") as first,
        started(*TUNE, "--trials=6", "-o", "b.mlir") as second,
    ):
        assert (first.wait(120), second.wait(120)) == (0, 0)
    assert len(stored_trials()) >= 6
