from dataclasses import replace
from pathlib import Path

import pytest

from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import BY_DEFAULT, PLAIN, layers, matmul_after, replaced, saved
from tuner.compiler.harness import STAGE, build_harness
from tuner.compiler.toolchain import Toolchain
from tuner.device.discovery import find_devices
from tuner.options import Options
from tuner.results.entry import Entry
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Score, Trial
from tuner.validation.builds import Builds
from tuner.validation.proof import Proof
from tuner.workspace.plan import make_plan


def reasons(measurer, spec, entry):
    builds = Builds(measurer.builder, [entry])
    builds.spec = lambda kept: spec if kept else render_spec([])
    return " ".join(each.reason for each in Proof(builds, None).faults((entry,)).values())


@pytest.fixture(params=["host", "sm_80", "gfx942"])
def proving(request):
    """An entry for the two dispatches of a model that share an op. Proving needs no device."""
    options = Options(target=request.param)
    with make_plan([saved(layers(64))], options, to_measure=False) as plan:
        devices = find_devices()[-1:]
        with replace(plan, devices=devices).open_measurer(options) as measurer:
            group = plan.inventory.dispatches[:2]
            config = build_space(group[0].problem, plan.target, plan.allowed).candidate(1).config
            spec = render_spec([SpecEntry(group[0].problem, config)])
            reached = {}
            for dispatch in group:
                harness = build_harness(
                    dispatch.ir, plan.toolchain, measurer.builder.kernels.compiler
                )
                reached[dispatch] = Score(
                    Timings(2, 1), measurer.builder.build(harness, spec).digest
                )

            def faults(spec=spec, reached=reached):
                measurer.builder._built.pop(
                    plan.inventory.models[0].source, None
                )  # the tests edit the model
                entry = Entry(Trial({}, config, Outcome.MEASURED), reached)
                return reasons(measurer, spec, entry)

            yield faults, spec, reached


def test_a_model_that_is_built_in_two_steps_has_the_binary_of_one_step(open_measurer):
    plan, measurer = open_measurer(saved(layers(16)))
    source = plan.inventory.models[0].source
    staged = measurer.builder.kernels.compile(
        measurer.builder.lowered(source).result(), None, [f"--compile-from={STAGE}"]
    )
    assert isinstance(staged, bytes) and staged == measurer.builder.kernels.compile(
        source.program, None, ()
    )


@pytest.mark.slow
def test_a_sound_spec_is_proven_and_each_kind_of_rot_is_not(proving):
    faults, spec, reached = proving
    assert faults() == ""
    assert "did not apply" in faults(spec=replaced(spec, "[64] :", "[65] :"))
    assert "does not compile with it" in faults(spec=spec[:-10])
    first = next(iter(reached))
    assert "was not verified" in faults(reached={first: reached[first]})
    assert "verified kernel" in faults(
        reached=reached | {first: Score(Timings(2, 1), "another binary")}
    )

    Path("model.mlir").write_text("broken")
    assert "even without it" in faults()
    Path("model.mlir").write_text(layers(32))
    assert "did not apply" in faults()


@pytest.mark.parametrize("proving", ["sm_80"], indirect=True)
def test_a_flag_that_is_silently_ignored_fails_the_proof(proving, monkeypatch):
    faults, *_ = proving
    monkeypatch.setattr(Toolchain, "apply_flag", "--iree-codegen-tuning-spec-path")
    assert "did not apply" in faults()


@pytest.mark.parametrize(("head", "is_aligned"), [(3, False), (4, True)])
def test_a_recipe_is_withdrawn_where_the_model_misaligns_a_tensor(head, is_aligned):
    model, options = saved(matmul_after(head)), Options(target="sm_80")
    with (
        make_plan([model], options, to_measure=False) as plan,
        replace(plan, devices=find_devices()[-1:]).open_measurer(options) as measurer,
    ):
        (dispatch,) = plan.inventory.dispatches
        harness = build_harness(dispatch.ir, plan.toolchain, measurer.builder.kernels.compiler)

        def faults(allowed):
            space = build_space(dispatch.problem, plan.target, allowed)
            best = space.candidate(*best_recipes(space, 1) or [0])
            spec = render_spec([SpecEntry(dispatch.problem, best.config)])
            score = Score(Timings(2, 1), measurer.builder.build(harness, spec).digest)
            entry = Entry(Trial(best.knobs, best.config, Outcome.MEASURED), {dispatch: score})
            return reasons(measurer, spec, entry)

        assert faults(BY_DEFAULT) == "" if is_aligned else "aligned to 16" in faults(BY_DEFAULT)
        assert is_aligned or faults(PLAIN) == ""
