import json
import subprocess
from dataclasses import replace

import pytest

from candidates.spaces import build_space
from tests.support.programs import layers, saved
from tuner.commands.candidates import compile_candidates
from tuner.compiler.iree_compile import executable
from tuner.compiler.toolchain import Toolchain
from tuner.options import Options
from tuner.workspace.plan import make_plan


class IgnoringSpecs(Toolchain):
    def flags_with_spec(self, *_):
        return self.flags


@pytest.mark.slow
def test_candidates(invoke):
    options = ["--target=sm_90", "--limit=3", "--compile", "--emit=specs", "--json"]
    found = json.loads(invoke("candidates", saved(layers(64)), *options).stdout)
    assert found["count"] > len(found["candidates"]) == 3
    assert all(candidate["compiled"] and candidate["knobs"] for candidate in found["candidates"])
    target = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"]
    specs = [f"{found['apply_flag']}={candidate['spec']}" for candidate in found["candidates"]]
    assert (
        len(
            {subprocess.check_output([executable(), "model.mlir", *target, spec]) for spec in specs}
        )
        == 3
    )
    assert "intrinsic" in invoke("candidates", "gemm:64x64x64", "--target=gfx1100").stdout


@pytest.mark.slow
def test_a_candidate_that_iree_does_not_use_does_not_count_as_compiled():
    options = Options(target="sm_80")
    with make_plan(["gemm:64x64x64"], options, to_measure=False) as plan:
        (dispatch,) = plan.inventory.dispatches
        best = [build_space(dispatch.problem, plan.target, plan.allowed).candidate(0)]
        assert compile_candidates(plan, options, dispatch, best) == [None]
        deaf = replace(plan, toolchain=IgnoringSpecs("sm_80"))
        assert "did not use" in compile_candidates(deaf, options, dispatch, best)[0].detail
