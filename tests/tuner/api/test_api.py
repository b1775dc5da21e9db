import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import tuner
from tests.support.paths import ROOT
from tests.support.programs import EASY_WIN, layers, saved
from tests.support.specs import EARLIER_SPEC, ours

SHAPE, SLOW_DEFAULT = EASY_WIN
ON_CPU = {"device": "local-sync", "flag": SLOW_DEFAULT.removeprefix("--flag="), "jobs": 1}
SMALL = "gemm:32x64x16,f32,nn"

NOTEBOOK = """
import asyncio, contextlib, io, os, pathlib, signal, threading, optuna

def state():
    tasks = pathlib.Path("/proc/self/task")
    children = "".join(path.read_text() for path in tasks.glob("*/children"))
    handlers = list(map(signal.getsignal, signal.valid_signals()))
    level = optuna.logging.get_verbosity()
    return handlers, dict(os.environ), threading.enumerate(), children, level

def fail(event):
    if event.trials:
        raise LookupError

async def cell():
    before = state()
    from tuner import tune

    first, second = (tune(SHAPE, trials=trials, **ON_CPU) for trials in (1, 2))
    try:
        tune(SHAPE, trials=9, progress=fail, **ON_CPU)
        raise AssertionError("the callback's error was lost")
    except LookupError:
        pass
    changed = [(old, new) for old, new in zip(before, state()) if old != new]
    assert not changed, changed
    assert first.spec != second.spec and "@match_0" in first.spec.read_text()
    assert '"trials_reused": 1' in second.to_json()

shown = io.StringIO()
with contextlib.redirect_stdout(shown), contextlib.redirect_stderr(shown):
    asyncio.new_event_loop().run_until_complete(cell())
print(shown.getvalue(), end="")
"""


def python(script):
    command = [sys.executable, saved(script, "script.py")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def examples():
    page = (ROOT / "docs/api.md").read_text()
    return "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))


@pytest.mark.slow
def test_the_manuals_examples_run_as_a_script_without_a_main_guard():
    saved(layers(16))
    printed = python(examples())
    assert "tuning for" in printed and "The check of spec.mlir" in printed
    assert Path("model.vmfb").stat().st_size


@pytest.mark.slow
def test_a_notebook_tunes_twice_in_silence_and_is_left_as_it_was():
    assert python(f"{SHAPE = }\n{ON_CPU = }\n{NOTEBOOK}") == ""
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "script.py"]


@pytest.mark.slow
def test_another_thread_tunes_until_it_is_stopped_and_keeps_the_spec_that_it_replaces():
    spec, stop, events = Path(saved(ours(SMALL), "spec.mlir")), threading.Event(), []

    def watch(event):
        events.append(event)
        if event.trials >= 2:
            stop.set()

    options = {"trials": 5000, "output": spec, "report": "report.json", **ON_CPU}
    with ThreadPoolExecutor() as pool:
        result = pool.submit(tuner.tune, [SHAPE], progress=watch, stop=stop, **options).result()
    assert (result.interrupted, result.proven, result.ok, result.written) == (True,) * 4
    (dispatch,) = result.dispatches
    assert (dispatch.status, dispatch.speedup > 1, dispatch.trials < 100) == ("tuned", True, True)
    assert {event.kind for event in events} == {"stage", "search", "result"}
    assert result.to_json() == Path("report.json").read_text()
    assert "kept as" in result.backup_note
    assert Path("spec.mlir.old").read_text() == ours(SMALL)
    assert pickle.loads(pickle.dumps(result)) == result

    compared = tuner.compare(SHAPE, spec=spec, **ON_CPU)
    (row,) = compared.dispatches
    assert (row.status, row.speedup) == ("tuned", pytest.approx(compared.mean_speedup))


@pytest.mark.slow
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_gives_the_best_so_far_and_still_stops_the_caller(presses):
    left = iter(range(presses))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none

    def press(event):
        for _ in left if event.trials >= 2 else ():
            signal.raise_signal(signal.SIGINT)

    output = saved(EARLIER_SPEC, "spec.mlir")
    with pytest.raises(tuner.Interrupted, match=r"spec\.mlir") as raised:
        tuner.tune(SHAPE, trials=5000, output=output, progress=press, **ON_CPU)
    result, has_finished = raised.value.result, presses == 1
    assert (result.interrupted, result.written) == (True, has_finished)
    assert (result.spec.read_text() != EARLIER_SPEC) == has_finished
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.slow
def test_ctrl_c_stops_the_caller_even_after_stop_is_set():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    stop = threading.Event()
    stop.set()

    def press(event):
        if event.message.startswith("measuring"):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(tuner.Interrupted):
        tuner.tune(saved(layers(16)), stop=stop, progress=press, **ON_CPU)


@pytest.mark.slow
def test_paths_mean_what_they_did_at_the_call_if_the_directory_changes():
    home, model = Path.cwd(), Path(saved(layers(16))).name
    Path("other").mkdir()
    theirs = [home / "other" / name for name in (model, "report.json", "spec.mlir")]
    for file in theirs:
        file.write_text("mine")

    def leave(event):
        if event.message.startswith(("tuning for", "trying the spec")):
            os.chdir(home / "other")

    options = {"output": "spec.mlir", "report": "report.json", "trials": 1, "top": 1, **ON_CPU}
    result = tuner.tune(model, progress=leave, **options)
    assert (result.ok, result.spec) == (True, home / "spec.mlir")
    assert (home / "report.json").read_text() == result.to_json()
    os.chdir(home)
    checked = tuner.check("spec.mlir", model, allow_empty=True, junit="junit.xml", progress=leave)
    assert (checked.status, (home / "junit.xml").exists()) == ("passed", True)
    assert [file.read_text() for file in Path.cwd().iterdir()] == ["mine"] * len(theirs)


@pytest.mark.slow
def test_runs_that_overlap_give_the_program_its_blas_threads_back():
    first_is_in, second_is_in, runs = threading.Event(), threading.Event(), []

    def first_waits(event):
        if event.trials:
            first_is_in.set()
            assert second_is_in.wait(120)

    def second_waits(event):
        if event.trials:
            second_is_in.set()
            runs[0].result()

    before = threadpool_info()
    if all(library["num_threads"] == 1 for library in before):
        pytest.skip("BLAS has only one thread here")
    with ThreadPoolExecutor() as pool:
        runs.append(pool.submit(tuner.tune, SMALL, trials=1, progress=first_waits, **ON_CPU))
        assert first_is_in.wait(120)
        assert tuner.tune(SHAPE, trials=1, progress=second_waits, **ON_CPU).ok
    after = threadpool_info()
    assert all(library in after for library in before)


@pytest.mark.slow
def test_a_listing_gives_the_commands_json(invoke):
    model = Path(saved(layers(64)))
    listing = tuner.list_dispatches([model, SMALL], target="gfx942", top=np.int64(2))
    printed = invoke("list", model, SMALL, "--target=gfx942", "--top=2", "--json").stdout
    assert listing.to_json() == printed
    first, _ = listing.dispatches
    assert (first.kind, first.calls, first.time_us) == ("gemm", 2, None)


@pytest.mark.slow
def test_a_profile_has_times():
    (row,) = tuner.list_dispatches(SMALL, profile=True, device="local-sync").dispatches
    assert (row.time_us > 0, row.share) == (True, pytest.approx(1))


@pytest.mark.slow
def test_a_failed_check_is_a_result_with_the_commands_json(invoke):
    spec = saved(ours(SMALL, "gemm:48x64x16,f32,nn"), "spec.mlir")
    checked = tuner.check(spec, SMALL, target="host", junit="junit.xml")
    printed = invoke("check", spec, SMALL, "--target=host", "--json", code=1).stdout
    assert checked.to_json() == printed
    assert (checked.status, "is dead" in checked.summary) == ("failed", True)
    assert [entry.status for entry in checked.entries] == ["applies", "dead"]
    assert "<failure" in Path("junit.xml").read_text()


def test_a_command_with_nothing_to_give_halfway_raises_when_stopped():
    stop = threading.Event()
    stop.set()
    for call in tuner.compare, tuner.list_dispatches:
        with pytest.raises(tuner.StoppedError):
            call(SMALL, stop=stop)
    with pytest.raises(tuner.StoppedError):
        tuner.check(saved(ours(SMALL)), SMALL, stop=stop)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: tuner.tune(SMALL, trails=3), "no option 'trails'. Did you mean trials"),
        (lambda: tuner.compare(SMALL, trials=3), r"compare\(\) has no option 'trials'"),
        (lambda: tuner.tune(SMALL, trials="3"), "^trials must be a whole number"),
        (lambda: tuner.tune(SMALL, exact=True, pad=True), "contradicts"),
        (lambda: tuner.tune(SMALL, input=np.zeros((2, 2))), "^input must be text"),
        (lambda: tuner.tune(SMALL, progress=True), "^progress must be a function"),
        (lambda: tuner.compare(SMALL, stop=True), "^stop must be a threading.Event"),
        (lambda: tuner.tune([]), "No input"),
        (lambda: tuner.tune([SMALL, 3]), "inputs must be"),
        (lambda: tuner.tune(Path("missing.mlir")), "missing.mlir"),
        (lambda: tuner.tune(SMALL, output="notes"), "not a tuning spec"),
        (lambda: tuner.tune(SMALL, config=saved('output = "notes"', "c")), "not a tuning spec"),
        (lambda: tuner.check("spec", SMALL, junit="notes"), "not JUnit"),
        (lambda: tuner.check("spec", SMALL, update_baseline=True), "needs --baseline"),
        (lambda: tuner.check(None, SMALL), "spec must be a path"),
    ],
)
def test_bad_input_raises_and_loses_nothing(call, cause):
    saved("mine", "notes")
    with pytest.raises(tuner.InputError, match=cause):
        call()
    assert Path("notes").read_text() == "mine"


def test_every_public_name_is_there_and_no_other():
    assert all(getattr(tuner, name).__name__ == name for name in tuner.__all__)
    assert not hasattr(tuner, "Options")


@pytest.mark.slow
def test_a_type_checker_accepts_the_examples_and_finds_each_mistake():
    mistakes = [
        'tuner.tune("m", trails=3)',
        'tuner.tune("m", trials="3")',
        'tuner.compare("m", trials=3)',
        'tuner.tune("m").dispatches[0].speed_up',
        'tuner.check("s", "m").status == "pased"',
        "tuner.tnue",
    ]
    script = saved("\n".join(["import tuner", *mistakes, examples()]), "script.py")
    own = "--follow-imports=silent", f"--cache-dir={Path.cwd()}/mypy", Path(script).absolute()
    command = [sys.executable, "-m", "mypy", *own]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    lines = re.findall(r"script\.py:(\d+): error", done.stdout)
    assert list(map(int, lines)) == list(range(2, 2 + len(mistakes))), done.stdout
