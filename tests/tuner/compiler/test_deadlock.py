"""The printed flags make IREE load a spec early, as a worker that loads it can deadlock."""

import os
from pathlib import Path

import pytest

from benchmarks.deadlock import hangs, write_spec
from candidates.spec.writer import render_spec
from tests.support.programs import layers
from tuner.compiler.iree_compile import ONE_THREAD, Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.specs.header import read_origin, spec_header

pytestmark = pytest.mark.slow

PIPELINE = "--iree-preprocessing-pass-pipeline=builtin.module({})"
GENERALIZE = "util.func(linalg-generalize-named-ops)"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core has no workers")
@pytest.mark.parametrize("target", ["host", "sm_80", "gfx942"])
def test_the_printed_flags_do_not_hang_where_the_specs_flag_alone_does(target):
    toolchain, spec = Toolchain(target), write_spec(target, Path("it's a, b=(c).mlir").absolute())
    printed = toolchain.flags_with_spec(spec)
    assert any(hangs([*toolchain.flags, *toolchain.spec_flags(spec)]) for _ in range(30))
    assert ONE_THREAD not in printed
    assert not any(hangs(printed) for _ in range(6))


@pytest.mark.parametrize("name", ["spec.mlir", 'a"b.mlir', "a}b.mlir"])
@pytest.mark.parametrize("passes", ["", GENERALIZE])
def test_loading_early_changes_neither_the_users_pipeline_nor_the_result(name, passes):
    toolchain = Toolchain.create("host", [PIPELINE.format(passes)])
    spec, compiler = write_spec("host", Path(name).absolute()), Compiler()
    printed = toolchain.flags_with_spec(spec)
    bare = [*toolchain.flags, *toolchain.spec_flags(spec), ONE_THREAD]
    binary = compiler.run(layers(8), printed)
    assert isinstance(binary, bytes) and binary == compiler.run(layers(8), bare)
    preprocessed = compiler.run(layers(8), [*printed, "--compile-to=preprocessing"])
    assert (b"linalg.matmul" in preprocessed) == (not passes)
    assert read_origin(render_spec([], spec_header(toolchain, "a CPU"))).toolchain == toolchain
