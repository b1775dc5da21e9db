import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import iree.runtime as rt
import numpy as np
import pytest

from candidates.mlir.sequences import APPLIED_MARK
from tests.support.programs import EASY_WIN, SLOW_DEFAULT, layers, saved, with_epilogue
from tests.support.specs import EARLIER_SPEC
from tuner.cli.terminal import live_progress, print_table
from tuner.compiler.iree_compile import executable

CPU = "--device=local-sync"


def stock_compile(*arguments):
    command = [executable(), *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=300).stdout


@pytest.mark.slow
def test_a_model_is_tuned_to_a_spec_that_the_stock_compiler_applies(cli):
    model = saved(layers(251), "my [red]model.mlir")
    files = ["-o", "my spec.mlir", "--report=r.json"]
    done = cli("tune", model, CPU, SLOW_DEFAULT, "--top=1", "--trials=8", *files)
    assert "\x1b" not in done.stdout + done.stderr
    report = json.loads(Path("r.json").read_text())
    (result,), (sibling,) = report["dispatches"], report["also_reached"]
    assert (report["format"], report["target"], report["proven"]) == (1, "host", True)
    assert (result["status"], result["kind"]) == ("tuned", "gemm")
    assert {result["calls"], sibling["calls"]} == {1, 2}  # under load, either can be the top
    assert (result["trials"], result["trials_reused"]) == (8, 0)
    assert result["tuned_us"] < result["default_us"]
    assert sibling["winner"] == result["winner"]
    assert f"{result['speedup']:.2f}x" in Path("my spec.mlir").read_text()

    flags = shlex.split(done.stdout.splitlines()[-1])
    assert flags == report["apply_flags"]
    configured = stock_compile(model, *flags, "--compile-to=executable-configurations")
    assert configured.count(APPLIED_MARK.encode()) == 2

    rng = np.random.default_rng(0)
    x, w1, w2, w3 = (rng.uniform(-0.1, 0.1, (251, n)).astype("f") for n in (251, 251, 251, 8))
    scores = np.exp(np.exp(np.tanh(np.tanh(x @ w1) @ w2) @ w1) @ w3)
    module = rt.load_vm_flatbuffer(stock_compile(model, *flags), driver="local-sync")
    found = module.main(x, w1, w2, w3).to_host()
    np.testing.assert_allclose(found, scores / scores.sum(1, keepdims=True), rtol=1e-3)


@pytest.mark.slow
def test_stored_trials_are_reused_listed_and_dumped(invoke):
    def tune(*more):
        (result,) = json.loads(invoke("tune", *EASY_WIN, CPU, "--json", *more).stdout)["dispatches"]
        return result["trials"], result["trials_reused"]

    assert tune("--trials=3") == (3, 0)
    assert tune("--trials=5") == (5, 3)
    assert tune("--trials=1", "--flag=--iree-opt-level=O1") == (1, 0)

    trials = json.loads(invoke("trials", "--json").stdout)["dispatches"][0]["trials"]
    assert [trial["time_us"] for trial in trials] == sorted(trial["time_us"] for trial in trials)
    invoke("dump", trials[0]["id"], "-o", "a trial")
    folder = Path("a trial")
    assert "linalg.matmul" in (folder / "dispatch.mlir").read_text()
    assert list(folder.glob("compiled/*.s"))
    binary = (folder / "kernel.vmfb").read_bytes()
    (folder / "kernel.vmfb").unlink()
    subprocess.run(["/bin/sh", folder / "reproduce.sh"], env={}, check=True)
    assert (folder / "kernel.vmfb").read_bytes() == binary
    assert "not empty" in invoke("dump", trials[0]["id"], "-o", "a trial", code=2).stderr
    assert "no trial 999" in invoke("dump", 999, code=2).stderr


@pytest.mark.slow
def test_a_run_with_no_winner_still_gives_a_usable_spec_and_can_be_retried(invoke):
    done = invoke(
        "tune", *EASY_WIN, CPU, "--trials=2", "--compile-timeout=0.001", "--report=r.json"
    )
    report = json.loads(Path("r.json").read_text())
    assert report["dispatches"][0]["status"] == "default-kept"
    assert "2 compile-timeout" in done.stdout
    assert stock_compile(saved(layers(8)), *report["apply_flags"])

    done = invoke("tune", *EASY_WIN, CPU, "--trials=2", "--retry-failed", "--json")
    assert json.loads(done.stdout)["dispatches"][0]["failures"] == {}


@pytest.mark.slow
def test_a_run_that_tunes_nothing_says_why_and_keeps_the_old_spec(invoke):
    Path("tuning_spec.mlir").write_text(EARLIER_SPEC)
    done = invoke("tune", saved(layers(16)), CPU, "--time=0.01", "--json")
    results = json.loads(done.stdout)["dispatches"]
    assert {result["status"] for result in results} == {"skipped"}
    assert [result["reason"] for result in results].count("the time ran out") == 3

    plain = with_epilogue("%r = arith.addf %x, %y : f32", "plain")
    done = invoke("tune", saved(plain + with_epilogue("%r = math.sqrt %x : f32", "root")), CPU)
    assert "its entry reaches root_dispatch_0" in done.stdout
    assert Path("tuning_spec.mlir").read_text() == EARLIER_SPEC


@pytest.mark.slow
def test_a_run_that_stops_early_keeps_the_wins_of_earlier_runs(invoke):
    def tune(limit):
        report = json.loads(invoke("tune", *EASY_WIN, CPU, limit, "--json").stdout)
        return report["proven"], Path("tuning_spec.mlir").read_text()

    first = tune("--trials=4")
    Path("tuning_spec.mlir").unlink()
    assert "@match_0" in first[1]
    assert tune("--time=0.01") == first


@pytest.mark.slow
def test_a_terminal_gets_live_progress():
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "tuner", "tune", *EASY_WIN, CPU, "--trials=12"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdout=writer, stderr=writer, env=environment) as process:
        os.close(writer)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # how a terminal reports its end
            while True:
                shown += os.read(reader, 4096)
    os.close(reader)
    assert process.returncode == 0
    assert b" of 12, about" in shown


@pytest.mark.slow
def test_devices(cli):
    devices = json.loads(cli("devices", "--json").stdout)["devices"]
    assert {"local-task": "host"}.items() <= {
        device["uri"]: device["target"] for device in devices
    }.items()
    assert devices[0]["default"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tuner", "tune", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "optuna", "iree"})


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("missing.mlir", 2, "missing.mlir"),
        ("gemm:8x8x8 gemm:8x8x8,f17", 2, "'f17'"),
        ("gemm:8x8x8 --target gfx999", 2, "Unknown target"),
        ("gemm:8x8x8 --device cuda://99", 3, "no device cuda://99"),
        ("gemm:8x8x8 --trials 0", 2, "--trials"),
        ("gemm:8x8x8 --flag=--nonsense", 2, "nonsense"),
        (
            "gemm:8x8x8 --target=host --flag=--iree-llvmcpu-target-triple=riscv64-linux-gnu "
            "--flag=--iree-llvmcpu-target-cpu=generic-rv64",
            2,
            "compile for riscv64",
        ),
        ("gemm:8x8x8 -o nowhere/spec.mlir", 2, "folder does not exist"),
        ("gemm:8x8x8 -o .", 2, "Cannot write"),
        ("gemm:8x8x8 --report /proc/report.json", 2, "Cannot write"),
        ("gemm:8x8x8 --db .", 2, "results store"),
        ("gemm:8x8x8 --report tuning_spec.mlir", 2, "both"),
        ("tuning_spec.mlir", 2, "both the spec and an input"),
    ],
)
def test_bad_input_is_refused_before_tuning_and_loses_nothing(arguments, code, cause, invoke):
    Path("tuning_spec.mlir").write_text(EARLIER_SPEC)
    done = invoke("tune", *arguments.split(), code=code)
    assert cause in done.stderr
    assert "tuning for" not in done.stderr
    assert Path("tuning_spec.mlir").read_text() == EARLIER_SPEC


@pytest.mark.slow
def test_verbose_shows_the_traceback(cli):
    assert "Traceback" in cli("list", "missing.mlir", "--verbose", code=2).stderr


@pytest.mark.parametrize("count", [1, 300])
def test_no_table_passes_on_control_characters(count, capsys):
    print_table(["Name", ">Calls"], [["a\x1b[2J\nb", 7]] * count)
    assert capsys.readouterr().out.splitlines() == ["Name     Calls", *["a?[2J b      7"] * count]


def test_progress_passes_on_no_control_characters(capsys):
    with live_progress() as progress:
        progress.stage("a\x1b]0;b\x9b")
    assert capsys.readouterr().err == "a?]0;b?\n"
