"""Warm compilers must be indistinguishable from stock iree-compile."""

import os
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest

from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import PLAIN, dispatch_of, harness_of, ranks_with, replaced, space_of
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.compiler.trial_builder import WarmBuilder
from tuner.failures import Cause, Failure

pytestmark = pytest.mark.slow

GEMM = "gemm:32x64x32"


class NoFallback(KernelBuilder):
    def build(self, *_):
        raise AssertionError("the warm process did not compile it")


def entry_at(target, rank):
    return SpecEntry(
        dispatch_of(GEMM, target).problem, space_of(GEMM, target).candidate(rank).config
    )


@pytest.mark.parametrize("target", ["sm_80", "gfx942", "host"])
def test_one_process_gives_each_candidate_the_stock_binary(target, tmp_path):
    stock = KernelBuilder(Toolchain(target, ("--iree-opt-level=O3",)), Compiler(), tmp_path)
    harness, entries = harness_of(GEMM, target), [entry_at(target, rank) for rank in (0, 40)]
    expected = [stock.build(harness, render_spec([entry])) for entry in entries]
    with closing(WarmBuilder(NoFallback(**vars(stock)), 1)) as warm:
        assert [warm.build(harness, entry) for entry in entries] == expected
    assert expected[0] != expected[1]


def test_failures_are_the_stock_compiler_s_and_cost_one_trial_each(tmp_path):
    gemm = "gemm:256x256x256"
    space, harness = space_of(gemm, "sm_80", PLAIN), harness_of(gemm, "sm_80")
    rank = ranks_with(space, pipeline="VectorDistribute", tile_m=64, tile_n=64, subgroups_n=2)[0]
    sound = SpecEntry(dispatch_of(gemm, "sm_80").problem, space.candidate(rank).config)
    wmma = replaced(sound.config, "NV_MMA_SYNC_F32_16x8x16_F16", "NV_WMMA_F32_16x16x16_F16")
    with closing(WarmBuilder(KernelBuilder(Toolchain("sm_80"), Compiler(), tmp_path), 1)) as warm:
        assert warm.build(harness, SpecEntry(sound.problem, wmma)).cause is Cause.COMPILE_CRASH
        assert "error: " in warm.build("module { oops", sound).detail
        os.kill(warm._workers._workers[0]._process._child.pid, signal.SIGKILL)
        assert isinstance(warm.build(harness, sound), Kernel)


def test_a_slow_compile_is_cut_off_and_a_flag_of_the_tool_alone_still_works(tmp_path):
    def built(flags, timeout_s):
        stock = KernelBuilder(Toolchain("sm_80", flags), Compiler(), tmp_path, timeout_s)
        with closing(WarmBuilder(stock, 1)) as warm:
            return warm.build(harness_of(GEMM, "sm_80"), entry_at("sm_80", 0))

    assert built((), 0.01).cause is Cause.COMPILE_TIMEOUT
    assert isinstance(built(("--split-input-file",), 60), Kernel)


def test_the_driver_is_given_each_trial_s_own_ptx_and_may_fail_it(tmp_path):
    given, refusal = [], Failure(Cause.COMPILE_TIMEOUT, "the driver took too long")
    cache = SimpleNamespace(add=lambda ptx, _: given.append(ptx) or refusal)
    stock = KernelBuilder(Toolchain("sm_80"), Compiler(), tmp_path, ptx_cache=cache)
    harness, entries = harness_of(GEMM, "sm_80"), [entry_at("sm_80", rank) for rank in (0, 40)]
    assert [stock.build(harness, render_spec([entry])) for entry in entries] == [refusal] * 2
    with closing(WarmBuilder(stock, 1)) as warm:
        assert [warm.build(harness, entry) for entry in entries] == [refusal] * 2
    assert given[:2] == given[2:] and given[0] != given[1]
