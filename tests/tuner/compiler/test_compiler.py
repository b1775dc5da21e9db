"""The ways in which iree-compile misleads, and the guards against each."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import PLAIN, build, harness_of, ranks_with, replaced, space_of, spec_of
from tuner.compiler.iree_compile import ONE_THREAD, Compiler, killing_if_stalled
from tuner.compiler.kernels import KernelBuilder, trial_flags
from tuner.compiler.toolchain import Toolchain, canonical_target, describe_target
from tuner.errors import InputError
from tuner.failures import Cause
from tuner.system import children

pytestmark = pytest.mark.slow

GEMM = "gemm:256x256x256"


def config(target="sm_80", **knobs):
    space = space_of(GEMM, target, PLAIN)
    return space.candidate(ranks_with(space, **knobs)[0] if knobs else 3).config


def test_cuda_ignores_the_tuning_spec_flag_so_it_gets_the_library_flag():
    Path("spec.mlir").write_text(spec_of(GEMM, "sm_80", config()))
    flags = [*trial_flags(Toolchain("sm_80"), None), "--iree-codegen-tuning-spec-path=spec.mlir"]
    default = build(GEMM, "sm_80")
    assert Compiler().run(harness_of(GEMM, "sm_80"), flags) == default.binary
    assert build(GEMM, "sm_80", config()).binary != default.binary
    assert Toolchain("gfx942").apply_flag == "--iree-codegen-tuning-spec-path"


def test_a_library_that_does_not_parse_is_a_failure_though_the_compiler_exits_0(tmp_path):
    builder = KernelBuilder(Toolchain("sm_80"), Compiler(), tmp_path)
    assert builder.build(harness_of(GEMM, "sm_80"), "module { oops").cause is Cause.COMPILE_ERROR


def test_a_spec_path_that_cuda_would_cut_is_refused():
    with pytest.raises(InputError, match="'@'"):
        Toolchain("sm_80").flags_with_spec(Path("me@home/spec.mlir"))
    assert Toolchain("gfx942").flags_with_spec(Path("a@b.mlir"))[-1].endswith("=a@b.mlir")


@pytest.mark.parametrize(
    ("name", "target"),
    [("sm_90", "sm_80"), ("SM_90a", "sm_80"), ("sm_120", "sm_89"), (" GFX942", "gfx942")],
)
def test_newer_chips_map_to_targets_that_iree_knows(name, target):
    assert describe_target(Toolchain.create(name), Compiler()).arch == target


@pytest.mark.parametrize(
    ("name", "device", "kib"),
    [
        *[("sm_61", None, 48), ("sm_70", None, 96), ("sm_75", None, 64), ("sm_80", None, 163)],
        *[("sm_86", None, 99), ("sm_87", None, 163), ("sm_89", None, 99), ("sm_120", None, 99)],
        *[("gfx90a", None, 64), ("gfx942", None, 64), ("gfx950", None, 160), ("gfx1201", None, 64)],
        *[("sm_80", "sm_86", 99), ("sm_80", "sm_89", 99), ("sm_80", "sm_120", 99)],
        *[("sm_80", "sm_90", 163), ("sm_86", "sm_90", 99), ("sm_70", "sm_75", 64)],
    ],
)
def test_shared_memory_is_what_both_the_target_and_the_device_have(name, device, kib):
    target = describe_target(Toolchain.create(name), Compiler(), arch=device)
    assert target.max_shared_memory_bytes == 1024 * kib


def test_the_best_kernels_for_sm_86_fit_it_though_iree_would_allow_more():
    def kib(target, rank):
        large = "gemm:4096x4096x4096"
        Path("spec.mlir").write_text(
            spec_of(large, target, space_of(large, target).candidate(rank).config)
        )
        flags = trial_flags(Toolchain(target), Path("spec.mlir"))
        lowered = Compiler().run(
            harness_of(large, target), [*flags, "--compile-to=executable-targets"]
        )
        return int(re.search(rb"workgroup_local_memory = (\d+)", lowered)[1]) / 1024

    assert all(0 < kib("sm_86", rank) <= 99 for rank in (0, 5, 11))


@pytest.mark.parametrize("name", ["sm_12", "sm_99", "gfx999", "h100", "", "sm_80 --help"])
def test_an_unknown_target_is_refused(name):
    with pytest.raises(InputError, match="Unknown target"):
        describe_target(Toolchain(canonical_target(name)), Compiler())


def test_a_knob_that_cuda_ignores_gives_the_same_digest_and_is_not_offered():
    prefetching = replaced(
        config(), "pipeline_options<", "pipeline_options<prefetch_num_stages = 3, "
    )
    assert build(GEMM, "sm_80", prefetching).digest == build(GEMM, "sm_80", config()).digest
    assert "prefetch" not in space_of(GEMM, "sm_80").knobs_at(0)


def test_an_abort_is_a_value():
    usable = config(pipeline="VectorDistribute", tile_m=64, tile_n=64, subgroups_n=2)
    aborting = replaced(usable, "NV_MMA_SYNC_F32_16x8x16_F16", "NV_WMMA_F32_16x16x16_F16")
    assert build(GEMM, "sm_80", aborting).cause is Cause.COMPILE_CRASH


def test_a_slow_compile_is_cut_off():
    assert build(GEMM, "sm_80", config(), timeout_s=0.01).cause is Cause.COMPILE_TIMEOUT


def test_a_compile_that_stands_still_is_run_again_on_one_thread(monkeypatch):
    """A pipe that nobody writes to stands in for IREE's deadlock, which is too rare to await."""
    model, start, on_one_thread = Path("model.mlir"), children.start, []
    os.mkfifo(model)

    def start_and_note(command, **options):
        on_one_thread.append(ONE_THREAD in command)
        if ONE_THREAD in command:
            model.unlink()
            model.write_text("func.func @nothing() { return }")
        return start(command, **options)

    monkeypatch.setattr(children, "start", start_and_note)
    assert b"@nothing" in Compiler(stall_s=0.2).run(model, ["--compile-to=input"], timeout_s=60)
    assert on_one_thread == [False, True]


def working_for(seconds, then="pass"):
    program = f"import time\nwhile time.process_time() < {seconds}: pass\n{then}"
    return [sys.executable, "-c", program]


@pytest.mark.parametrize(
    ("command", "stalls"),
    [
        pytest.param(["sleep", "30"], True, id="before its first clock tick"),
        pytest.param(working_for(0.1, then="time.sleep(30)"), True, id="after some work"),
        pytest.param(working_for(3.5), False, id="only slow"),
    ],
)
def test_a_process_is_killed_only_if_it_stands_still(command, stalls):
    with children.start(command) as process, killing_if_stalled(process, 1) as stalled:
        assert (process.wait() != 0, stalled.is_set()) == (stalls, stalls)


def test_skipping_the_verifier_does_not_change_the_binary(tmp_path):
    builder = KernelBuilder(Toolchain("sm_80"), Compiler(), tmp_path, verify_ir=False)
    unverified = builder.build(harness_of(GEMM, "sm_80"), spec_of(GEMM, "sm_80", config()))
    assert unverified == build(GEMM, "sm_80", config())


def test_flags_copied_from_a_build_may_repeat_the_target():
    toolchain = Toolchain.create("gfx942", ["--iree-rocm-target=gfx942", "--iree-opt-level=O3"])
    assert toolchain.flags == [*Toolchain("gfx942").flags, "--iree-opt-level=O3"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--iree-rocm-target=gfx90a", "--target"),
        ("-o=model.vmfb", "sets -o itself"),
        ("--iree-codegen-tuning-spec-path=old.mlir", "itself"),
        ("model.mlir", "not a flag"),
        ("--no-such-flag", "no-such-flag"),
        ("--iree-hal-default-device=none", "does not accept"),
        ("--iree-preprocessing-pass-pipeline=builtin.module(none)", "does not accept"),
        ("--iree-execution-model=host-only", "no kernels"),
    ],
)
def test_flags_that_would_mislead_the_tuner_are_refused(flag, cause):
    with pytest.raises(InputError, match=cause):
        describe_target(Toolchain.create("gfx942", [flag]), Compiler())
