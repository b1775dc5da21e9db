import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from iree.compiler import ir

from candidates import mlir
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import build, dispatch_of, harness_of, space_of, spec_of
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain

pytestmark = pytest.mark.slow

GEMM = "gemm:128x256x128,f16,nt"
CONV = "conv:2x18x18x32,filters=64,kernel=3x3"


def changes(spec, shape, target, folder):
    kernel = KernelBuilder(Toolchain(target), Compiler(), folder).build(
        harness_of(shape, target), spec
    )
    return kernel != build(shape, target)


@pytest.mark.parametrize(
    ("tuned", "other", "reached"),
    [
        (GEMM, GEMM, True),
        (GEMM, GEMM + ",bias,relu", True),
        (GEMM, "gemm:256x256x128,f16,nt", False),
        (GEMM, "gemm:128x256x256,f16,nt", False),
        (GEMM, "gemm:2x128x256x128,f16,nt", False),
        (GEMM, "gemm:128x256x128,f16,nn", False),
        (GEMM, "gemm:128x256x128,bf16,nt", False),
        (CONV, CONV, True),
        (CONV, CONV + ",nchw", False),
        (CONV, "conv:4x18x18x32,filters=64,kernel=3x3", False),
        (CONV, "conv:2x18x18x64,filters=64,kernel=3x3", False),
        (CONV, "conv:2x33x33x32,filters=64,kernel=3x3,stride=2", False),
        (CONV, "conv:2x20x20x32,filters=64,kernel=3x3,dilation=2", False),
    ],
)
def test_a_matcher_takes_its_own_op_and_no_other(tuned, other, reached, tmp_path):
    spec = spec_of(tuned, "sm_80", space_of(tuned, "sm_80").candidate(3).config)
    assert changes(spec, other, "sm_80", tmp_path) == reached


@pytest.mark.parametrize("target", ["sm_80", "gfx942", "host"])
def test_a_spec_without_entries_compiles_and_changes_nothing(target, tmp_path):
    assert not changes(render_spec([]), GEMM, target, tmp_path)


def test_a_spec_links_with_irees_default_specs(tmp_path):
    config = space_of(GEMM, "gfx942").candidate(3).config
    toolchain = Toolchain("gfx942", ("--iree-codegen-enable-default-tuning-specs",))
    builder = KernelBuilder(toolchain, Compiler(), tmp_path)
    linked = builder.build(harness_of(GEMM, "gfx942"), spec_of(GEMM, "gfx942", config))
    assert linked == build(GEMM, "gfx942", config)


@settings(max_examples=50)
@given(st.text() | st.text('\n\r\x00\x0b\x85\u2028\udc80}"a'))
def test_a_comment_stays_a_comment(text):
    def parsed(comment):
        entry = SpecEntry(dispatch_of(GEMM).problem, space_of(GEMM).candidate(0).config, comment)
        with mlir.context():
            return str(ir.Module.parse(render_spec([entry], header=comment)))

    assert parsed(text) == parsed("")


def test_a_spec_is_printed_in_readable_form():
    spec = spec_of(GEMM, "host", space_of(GEMM).candidate(0).config)
    assert "transform.named_sequence @match_0_gemm_128x256x128_f16(" in spec
