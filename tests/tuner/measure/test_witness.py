"""A default is called wrong only if IREE's CPU backend sides with the reference."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.parts import TwiceTheDefault, miscompiling
from tests.support.programs import dispatch_of, saved, space_of, spec_of
from tuner.backends.machines import ThisMachine
from tuner.compiler.iree_compile import Compiler
from tuner.device.workload import Workload
from tuner.errors import DefaultError, DispatchError
from tuner.failures import Cause, Failure
from tuner.measure.reference import Reference
from tuner.measure.witness import Witness
from tuner.reference.fixture import FixtureWriter
from tuner.store import Store

pytestmark = pytest.mark.slow

GEMM, CPU = "gemm:32x48x16,f32,nn", "--device=local-sync"
OURS = "iree-tune's, so nothing is written"


def mistaken(*seeds):
    """A reference that, for these seeds, makes the very mistake of `miscompiling`."""

    class Mistaken(Reference):
        def write_fixtures(self, dispatch, cases, checks, folder):
            fixtures = super().write_fixtures(dispatch, cases, checks, folder)
            for fixture in fixtures if checks.seed in seeds else ():
                file = fixture.buffers[-1].expected.file
                (np.fromfile(file, "f") + 0.5).tofile(file)
            return fixtures

    return Mistaken


@pytest.fixture
def tune(invoke):
    def run(**given):
        done = invoke("tune", GEMM, CPU, "--trials=2", "--json", "--db=db", **given)
        return json.loads(done.stdout)["dispatches"][0]

    return run


def witness_with(*binaries):
    class Given(Witness):
        def binaries(self, _):
            return binaries

    return Given("sm_80", Compiler(), ThisMachine(Path.cwd()))


def entries_written():
    return Path("tuning_spec.mlir").read_text().count("match.contraction")


def test_a_wrong_default_is_confirmed_and_replaced(tune):
    found = tune(kernels=miscompiling(lambda spec: spec is None))
    assert found["status"] == "tuned" and entries_written() == 1
    assert "which IREE's CPU backend passes" in found["reason"]


def test_a_right_default_stays_though_the_reference_and_every_config_agree(tune):
    found = tune(code=1, kernels=miscompiling(bool), reference=mistaken(0, 1))
    assert (found["status"], found["trials"], entries_written()) == ("failed", 0, 0)
    assert "so does IREE's CPU backend" in found["reason"] and OURS in found["reason"]
    with Store(Path("db")) as store:
        assert not store.wins()


def test_the_fresh_inputs_of_the_finals_blame_no_default_without_the_witness(tune):
    found = tune(code=1, reference=mistaken(1), worker=TwiceTheDefault)
    assert OURS in found["reason"] and (found["trials"], found["failures"]) == (2, {})
    assert entries_written() == 0


def test_without_a_witness_the_fault_is_ours(open_measurer):
    plan, measurer = open_measurer(GEMM, kernels=miscompiling(lambda spec: spec is None))
    measurer.reference.witness = witness = witness_with(Failure.of_compile("no"))
    with (
        pytest.raises(DispatchError, match=f"no second opinion.*{OURS}") as raised,
        measurer.prepare(*plan.inventory.dispatches, plan.checks),
    ):
        pass
    assert not isinstance(raised.value, DefaultError) and not witness.wrong_defaults


@pytest.mark.parametrize(
    ("reference", "is_wrong", "status"),
    [
        (mistaken(0), lambda spec: spec is not None, "inconclusive"),
        (Reference, lambda spec: spec is None, "passed"),
        (Reference, lambda spec: True, "wrong"),
    ],
    ids=["the reference", "the default", "the default and the spec"],
)
def test_check_asks_the_witness(reference, is_wrong, status, invoke):
    parts = {"kernels": miscompiling(is_wrong), "reference": reference}
    spec = saved(spec_of(GEMM, "host", space_of(GEMM).candidate(0).config), "spec.mlir")
    done = invoke("check", spec, GEMM, CPU, "--json", code=int(status == "wrong"), **parts)
    assert [row["status"] for row in json.loads(done.stdout)["dispatches"]] == [status]


def workload_of(dispatch):
    case = dispatch.cases[0]
    buffers = FixtureWriter().write(dispatch.ir, case, 0, Path.cwd())
    outputs = (argument.element_type for argument in case.arguments if argument.is_output)
    return Workload(buffers, dict.fromkeys(outputs, b"the GPU's"), case.scalars, b"the GPU's")


def binaries_of(dispatch):
    return list(Witness("sm_80", Compiler(), ThisMachine(Path.cwd())).binaries(dispatch))


@pytest.mark.parametrize(
    "shape",
    [
        "conv:1x8x8x16,filters=16,kernel=3,f16,nchw,bias,relu",
        "attention:2x24x40x32,f16,causal,group=2",
        "gemm:?x24x256,bf16,nt,bias,silu",
    ],
)
def test_both_witnesses_of_a_gpus_dispatch_agree_with_the_reference(shape):
    dispatch = dispatch_of(shape, "sm_80")
    workload, binaries = workload_of(dispatch), binaries_of(dispatch)
    assert len(set(binaries)) == 2
    for binary in binaries:
        with closing(witness_with(binary)) as witness:
            assert witness.failure(dispatch, [workload]) is None


def test_scalar_loops_are_asked_where_the_cpus_default_does_not_compile():
    dispatch = dispatch_of(GEMM, "sm_80")
    workload, (_, scalar) = workload_of(dispatch), binaries_of(dispatch)
    with closing(witness_with(Failure.of_compile("no"), scalar)) as witness:
        assert witness.failure(dispatch, [workload]) is None
        np.zeros(32 * 48, "f").tofile(workload.buffers[-1].expected.file)
        assert witness.failure(dispatch, [replace(workload)]).cause is Cause.WRONG_RESULT
