"""A default is called wrong only if IREE's CPU backend sides with the reference."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.programs import SABOTAGE, dispatch_of, saved, space_of, spec_of
from tuner.backends.machines import ThisMachine
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.device.workload import Workload
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Cause, Failure
from tuner.measure import witness
from tuner.measure.reference import Reference
from tuner.measure.witness import Witness
from tuner.reference.fixture import FixtureWriter
from tuner.store import Store

GEMM, CPU = "gemm:32x48x16,f32,nn", "--device=local-sync"
OURS = "iree-tune's, so nothing is written"


def miscompile(monkeypatch, is_wrong):
    """Sums start from 0.5 in each kernel whose spec `is_wrong`. The default's is None."""
    build = KernelBuilder.build

    def sabotaged(builder, program, spec):
        return build(builder, SABOTAGE["wrong"](program) if is_wrong(spec) else program, spec)

    monkeypatch.setattr(KernelBuilder, "build", sabotaged)


def mistake_the_reference(monkeypatch, seeds=(0, 1)):
    """It makes the very mistake of `miscompile`."""
    write = Reference.write_fixtures

    def mistaken(reference, dispatch, cases, checks, folder):
        fixtures = write(reference, dispatch, cases, checks, folder)
        for fixture in fixtures if checks.seed in seeds else ():
            file = fixture.buffers[-1].expected.file
            (np.fromfile(file, "f") + 0.5).tofile(file)
        return fixtures

    monkeypatch.setattr(Reference, "write_fixtures", mistaken)


@pytest.fixture
def tune(invoke):
    def run(*more, code):
        done = invoke("tune", GEMM, CPU, "--trials=2", "--json", "--db=db", *more, code=code)
        return json.loads(done.stdout)["dispatches"][0]

    return run


def entries_written():
    return Path("tuning_spec.mlir").read_text().count("match.contraction")


def test_a_wrong_default_is_condemned_and_replaced(tune, monkeypatch):
    miscompile(monkeypatch, lambda spec: spec is None)
    found = tune(code=0)
    assert found["status"] == "tuned" and entries_written() == 1
    assert "which IREE's CPU backend passes" in found["reason"]


def test_a_right_default_stays_though_the_reference_and_every_config_agree(tune, monkeypatch):
    miscompile(monkeypatch, lambda spec: spec is not None)
    mistake_the_reference(monkeypatch)
    found = tune(code=1)
    assert (found["status"], found["trials"], entries_written()) == ("failed", 0, 0)
    assert "so does IREE's CPU backend" in found["reason"] and OURS in found["reason"]
    with Store(Path("db")) as store:
        assert not store.wins()


def test_the_fresh_inputs_of_the_finals_condemn_nothing_without_the_witness(tune, monkeypatch):
    mistake_the_reference(monkeypatch, seeds=[1])
    found = tune(code=1)
    assert OURS in found["reason"] and (found["trials"], found["failures"]) == (2, {})
    assert entries_written() == 0


def test_without_a_witness_the_fault_is_ours(open_measurer, monkeypatch):
    miscompile(monkeypatch, lambda spec: spec is None)
    monkeypatch.setattr(witness, "_COMPILE_TIMEOUT_S", 1e-3)
    plan, measurer = open_measurer(GEMM)
    with (
        pytest.raises(DispatchError, match=f"no second opinion.*{OURS}") as raised,
        measurer.prepare(*plan.inventory.dispatches, plan.checks),
    ):
        pass
    assert (
        not isinstance(raised.value, DefaultError) and not measurer.reference.witness.wrong_defaults
    )


@pytest.mark.parametrize(
    ("is_reference_wrong", "is_wrong", "status"),
    [
        (True, lambda spec: spec is not None, "inconclusive"),
        (False, lambda spec: spec is None, "passed"),
        (False, lambda spec: True, "wrong"),
    ],
    ids=["the reference", "the default", "the default and the spec"],
)
def test_check_asks_the_witness(is_reference_wrong, is_wrong, status, invoke, monkeypatch):
    miscompile(monkeypatch, is_wrong)
    mistake_the_reference(monkeypatch, seeds=[0] * is_reference_wrong)
    spec = saved(spec_of(GEMM, "host", space_of(GEMM).candidate(0).config), "spec.mlir")
    done = invoke("check", spec, GEMM, CPU, "--json", code=int(status == "wrong"))
    assert [each["status"] for each in json.loads(done.stdout)["dispatches"]] == [status]


def workload_of(dispatch):
    case = dispatch.cases[0]
    buffers = FixtureWriter().write(dispatch.ir, case, 0, Path.cwd())
    outputs = (each.element_type for each in case.arguments if each.is_output)
    return Workload(buffers, dict.fromkeys(outputs, b"the GPU's"), case.scalars, b"the GPU's")


@pytest.fixture
def gpu_witness(tmp_path):
    found = Witness("sm_80", Compiler(), ThisMachine(tmp_path))
    yield found
    found.close()


@pytest.mark.parametrize(
    "shape",
    [
        "conv:1x8x8x16,filters=16,kernel=3,f16,nchw,bias,relu",
        "attention:2x24x40x32,f16,causal,group=2",
        "gemm:?x24x256,bf16,nt,bias,silu",
    ],
)
def test_both_witnesses_of_a_gpus_dispatch_agree_with_the_reference(
    shape, gpu_witness, monkeypatch
):
    dispatch = dispatch_of(shape, "sm_80")
    workload, binaries = workload_of(dispatch), list(gpu_witness.binaries(dispatch))
    assert len(set(binaries)) == 2
    for binary in binaries:
        monkeypatch.setattr(gpu_witness, "binaries", lambda _, binary=binary: [binary])
        assert gpu_witness.failure(dispatch, [workload]) is None


def test_scalar_loops_testify_where_the_cpus_default_cannot(gpu_witness, monkeypatch):
    dispatch = dispatch_of(GEMM, "sm_80")
    workload, (_, scalar) = workload_of(dispatch), gpu_witness.binaries(dispatch)
    monkeypatch.setattr(gpu_witness, "binaries", lambda _: [Failure.of_compile("no"), scalar])
    assert gpu_witness.failure(dispatch, [workload]) is None
    np.zeros(32 * 48, "f").tofile(workload.buffers[-1].expected.file)
    assert gpu_witness.failure(dispatch, [replace(workload)]).cause is Cause.WRONG_RESULT
