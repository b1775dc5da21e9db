"""No CPU kernel that could overflow the stack of `local-task`'s threads gets into a spec."""

import functools
import platform
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import (
    EASY_WIN,
    SLOW_DEFAULT,
    dispatch_of,
    ranks_with,
    saved,
    space_of,
    target_of,
)
from tuner.compiler import kernels
from tuner.compiler.applied_configs import failure_in_model
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import STACK_USAGE_FLAG, Toolchain
from tuner.compiler.trial_builder import WarmBuilder
from tuner.extraction import extract
from tuner.extraction.stages import Stages
from tuner.extraction.survey import CallOptions
from tuner.inputs import read_inputs
from tuner.options import Options
from tuner.specs.file import count_rules

SPILLING = "gemm:128x16x64,f32,nn,bias,gelu,silu"
ZEN, AVX2 = (Toolchain("host", (f"--iree-llvmcpu-target-cpu={x}",)) for x in ("znver2", "haswell"))
RUN_MODULE = Path(sys.executable).with_name("iree-run-module")
pytestmark = pytest.mark.slow
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="spills depend on the CPU")


@pytest.fixture
def spilling():
    space = space_of(SPILLING)
    whole_block = ranks_with(space, tile_m=128, tile_n=16, cache_m=0, cache_n=0, cache_k=32)[0]
    return SpecEntry(dispatch_of(SPILLING).problem, space.candidate(whole_block).config)


@on_x86
def test_a_kernel_with_too_many_spills_is_refused_as_a_trial_and_as_a_finalist(spilling, tmp_path):
    builder = KernelBuilder(ZEN, Compiler(), tmp_path)
    harness = build_harness(dispatch_of(SPILLING).ir, ZEN, builder.compiler)
    refusal = builder.build(harness, render_spec([spilling]))
    assert "KiB of stack" in refusal.detail
    with closing(WarmBuilder(builder, 1)) as warm:
        assert warm.build(harness, spilling) == refusal


@on_x86
def test_the_limit_leaves_the_runtime_the_stack_that_it_needs(spilling):
    def runs_with(stack_bytes):
        inputs = (f"--input={shape}xf32=1" for shape in ("128x64", "64x16", "16"))
        command = [RUN_MODULE, "--module=-", "--device=local-task", *inputs]
        size = f"--task_worker_stack_size={stack_bytes}"
        return subprocess.run([*command, size], input=binary, capture_output=True).returncode == 0

    spec = Path(saved(render_spec([spilling]), "spec.mlir")).absolute()
    flags = [*AVX2.flags_with_spec(spec), f"{STACK_USAGE_FLAG}={spec.with_name('usage')}"]
    binary = Compiler().run(dispatch_of(SPILLING).sites[0].source.program, flags)
    frame = int(Path("usage").read_text().splitlines()[0].split()[-2])
    assert runs_with(frame + 1024 * (kernels._THREAD_STACK_KIB - kernels._FRAME_KIB))
    assert not runs_with(frame)
    usage = subprocess.check_output([RUN_MODULE, "--help"], text=True)
    assert f"--task_worker_stack_size={1024 * kernels._THREAD_STACK_KIB}\n" in usage


@on_x86
def test_a_kernel_is_held_to_the_limit_within_its_model_too(spilling, tmp_path):
    model = saved(dispatch_of(SPILLING).sites[0].source.program)
    stages = Stages(ZEN, Compiler())
    found = extract(read_inputs([model], tmp_path), stages, target_of("host"), 1, CallOptions())
    builder = KernelBuilder(ZEN, stages.compiler, tmp_path)
    failure = functools.partial(failure_in_model, builder, found.models, *found.dispatches)
    lean = replace(spilling, config=space_of(SPILLING).candidate(0).config)
    assert failure(render_spec([lean])) is None
    assert "of stack" in failure(render_spec([spilling])).detail
    assert failure(None) is None


def test_an_earlier_win_that_needs_too_much_stack_is_never_written_again(invoke, monkeypatch):
    command = *EASY_WIN, "--device=local-sync", "--trials=1", "--json"
    invoke("tune", *command, "-o", "earlier.mlir")
    assert count_rules(Path("earlier.mlir").read_text()) == 1
    monkeypatch.setattr(kernels, "_FRAME_KIB", -1)

    checked = invoke("check", "earlier.mlir", EASY_WIN[0], SLOW_DEFAULT, command[2], code=1)
    assert "of stack" in " ".join(checked.output.split())
    for name, arguments, code in (
        ("exported", ["export"], 2),
        ("recalled", ["tune", *command, "--time=0.001"], 1),
        ("upgraded", ["upgrade", *command[:3], "--json"], 0),
        ("tuned", ["tune", *command], 0),
    ):
        db, spec = shutil.copy(Options().db, f"{name}.db"), Path(f"{name}.mlir")
        done = invoke(*arguments, "--db", db, "-o", spec, code=code)
        assert "of stack" in " ".join(done.output.split()), name
        assert not spec.exists() or count_rules(spec.read_text()) == 0, name
