"""A check passes only if there is something to check, and the user's build would succeed."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.programs import function, matmul, replaced, saved
from tests.support.specs import config_of, ours, sized, theirs
from tuner.commands.check import build_failure
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.program.source import Source

pytestmark = pytest.mark.slow

GEMM = "gemm:32x64x16,f32,nn"
OPERANDS = {"a": "32x16xf32", "b": "16x64xf32"}
MODEL = function("main", OPERANDS, matmul("p", "a", "b", 32, 64, 16), "p", "32x64xf32")
FAULTS = {
    "in a dispatch that no entry covers": """
func.func @other(%x: tensor<8xf32>) -> tensor<8xf32> {
  %r = flow.dispatch.region -> (tensor<8xf32>) {
    %y = tensor.generate {
      ^bb0(%i: index):
        %big = memref.alloca() : memref<99999999xf32>
        %z = memref.load %big[%i] : memref<99999999xf32>
        tensor.yield %z : f32
    } : tensor<8xf32>
    flow.return %y : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}""",
    "in the host's code, after the executables": """
func.func @other(%x: f32) -> f32 {
  %r = math.cbrt %x : f32
  return %r : f32
}""",
}


@pytest.fixture
def check(invoke):
    """Gives the JSON, and the failed test cases' messages, which the other outputs must have."""

    def run(spec, *arguments, code):
        files = "--report=out.json", "--junit=out.xml", "--markdown=out.md", "--target=host"
        text = invoke("check", saved(spec, "spec.mlir"), *arguments, *files, code=code).stdout
        report, markdown = json.loads(Path("out.json").read_text()), Path("out.md").read_text()
        faults = [failure.text for failure in ElementTree.parse("out.xml").iter("failure")]
        assert report["status"] == ("failed" if faults else "passed")
        assert markdown.startswith(f"## iree-tune check: {report['status']}")
        for start in (fault.partition(" (")[0] for fault in faults):
            assert start in text and start in markdown.replace("\\", "")
        return report, faults

    return run


def test_a_spec_without_entries_fails_unless_that_is_allowed(check):
    report, (fault,) = check(ours(), GEMM, code=1)
    assert "no entries" in report["error"]["cause"] and "--allow-empty" in fault
    assert check(ours(), GEMM, "--allow-empty", code=0)[0]["error"] is None


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("shapes", [[GEMM], []])
def test_a_model_that_does_not_compile_fails_though_every_entry_applies(check, fault, shapes):
    model = saved(MODEL + FAULTS[fault])
    report, (message,) = check(ours(*shapes), model, GEMM, "--allow-empty", code=1)
    assert [entry["status"] for entry in report["entries"]] == ["applies"] * len(shapes)
    (failure,) = report["build_failures"]
    assert (failure["input"], failure["compiles_without_spec"]) == (model, False)
    assert "with or without the spec" in message and failure["reason"] in message


def test_a_spec_without_which_the_model_compiles_is_blamed():
    spec = saved(theirs({"entry": (sized(m=32), config_of(GEMM, target="gfx942"))}), "spec.mlir")
    toolchain, source = Toolchain("host"), Source("model", MODEL)
    with Compiler() as compiler:
        spec_flags = toolchain.flags_with_spec(Path(spec).absolute())
        assert build_failure(compiler, toolchain.flags, spec_flags, source).compiles_without_spec


def test_a_model_that_compiles_only_with_the_spec_passes(check):
    unfit = f"linalg.matmul {{compilation_info = {config_of(GEMM, target='gfx942')}}}"
    model = saved(replaced(MODEL, "linalg.matmul", unfit))
    check(ours(GEMM), model, code=0)
    assert check(ours(), model, "--allow-empty", code=1)[0]["build_failures"]
