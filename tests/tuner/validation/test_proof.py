"""The proof passes a sound spec, and names each way in which one may be wrong, with no device."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest

from candidates.rewrites.preprocessing import has_rewrites
from candidates.rewrites.split_k import SplitK
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.parts import tampering
from tests.support.programs import BY_DEFAULT, PLAIN, layers, matmul_after, replaced, saved
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.measure.builder import Builder
from tuner.options import Options
from tuner.results.entry import Entry, RewriteEntry, spec_of
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Score, Trial
from tuner.rewrites.proposals import Proposer
from tuner.rewrites.sequence import build_chains
from tuner.validation.builds import Builds
from tuner.validation.proof import Proof
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import make_plan

pytestmark = pytest.mark.slow
GEMM = "gemm:32x32x256,f16,nt,bias"
OTHER_BINARY = Score(Timings(2, 1), "another binary")


@pytest.fixture
def plan_for():
    with ExitStack() as stack:
        yield lambda given, target="sm_80": stack.enter_context(
            make_plan([given], Options(target=target), to_measure=False)
        )


def open_builder(plan, kernels=KernelBuilder):
    return closing(Builder(kernels(plan.toolchain, Compiler(), plan.scratch), plan.machines, 2))


def verified_entry(plan, dispatches, config):
    spec = render_spec([SpecEntry(dispatches[0].problem, config)])
    with open_builder(plan) as builder:
        kernels = (
            builder.build(builder.default_of(found).result()[0], spec) for found in dispatches
        )
        scores = [Score(Timings(2, 1), kernel.digest) for kernel in kernels]
    return Entry(Trial({}, config, Outcome.MEASURED), dict(zip(dispatches, scores, strict=True)))


def faults(plan, *choices, edit=lambda spec: spec, breaks=lambda spec: False):
    """`edit` is for the specs that have an entry. Nothing compiles under a spec that `breaks`."""

    def edited(program, spec):
        if not spec or spec == render_spec([]):
            return program, spec
        return "broken" if breaks(spec) else program, edit(spec)

    with open_builder(plan, tampering(edited)) as builder:
        front_end = FrontEnd(plan, builder.kernels.compiler)
        return Proof(Builds(builder, choices), front_end).faults(choices)


def reasons(*arguments, **options):
    return " ".join(fault.reason for fault in faults(*arguments, **options).values())


def entry_for_two(plan):
    """For the two dispatches of `layers` that share an op."""
    alike = plan.inventory.dispatches[:2]
    config = build_space(alike[0].problem, plan.target, plan.allowed).candidate(1).config
    return verified_entry(plan, alike, config)


@pytest.mark.parametrize("target", ["host", "sm_80", "gfx942"])
def test_a_sound_entry_is_proven_and_each_kind_of_fault_is_named(plan_for, target):
    plan = plan_for(saved(layers(64)), target)
    entry = entry_for_two(plan)
    first, scores = next(iter(entry.scores)), entry.scores
    assert reasons(plan, entry) == ""
    assert "did not apply" in reasons(plan, entry, edit=lambda s: replaced(s, "[64] :", "[65] :"))
    assert "does not compile with it" in reasons(plan, entry, edit=lambda spec: spec[:-10])
    assert "was not verified" in reasons(plan, replace(entry, scores={first: scores[first]}))
    assert "verified kernel" in reasons(plan, replace(entry, scores=scores | {first: OTHER_BINARY}))

    Path("model.mlir").write_text("broken")
    assert "even without it" in reasons(plan, entry)
    Path("model.mlir").write_text(layers(32))
    assert "did not apply" in reasons(plan, entry)


def test_a_flag_that_is_silently_ignored_fails_the_proof(plan_for):
    class WrongFlag(Toolchain):
        apply_flag = "--iree-codegen-tuning-spec-path"

    plan = plan_for(saved(layers(64)))
    ignoring = replace(plan, toolchain=WrongFlag(plan.toolchain.target))
    assert "did not apply" in reasons(ignoring, entry_for_two(plan))


@pytest.mark.parametrize(("head", "is_aligned"), [(3, False), (4, True)])
def test_a_recipe_is_dropped_where_the_model_misaligns_a_tensor(plan_for, head, is_aligned):
    plan = plan_for(saved(matmul_after(head)))
    (dispatch,) = plan.inventory.dispatches

    def of_best(allowed):
        space = build_space(dispatch.problem, plan.target, allowed)
        best = space.candidate(*best_recipes(space, 1) or [0])
        return reasons(plan, verified_entry(plan, [dispatch], best.config))

    assert of_best(BY_DEFAULT) == "" if is_aligned else "aligned to 16" in of_best(BY_DEFAULT)
    assert is_aligned or of_best(PLAIN) == ""


def verified_split(plan):
    """Of the plan's one GEMM, with a recipe for its product."""
    (whole,) = plan.inventory.dispatches
    with open_builder(plan) as builder:
        front_end = FrontEnd(plan, builder.kernels.compiler)
        proposal, _ = Proposer(plan, front_end, builder.pool).propose([whole], [SplitK])
        product, _ = proposal.pieces
        space = build_space(product.problem, plan.target, plan.allowed)
        config = space.candidate(*best_recipes(space, 1)).config
        entry = Entry(Trial({}, config, Outcome.MEASURED), {product: OTHER_BINARY})
        both, kernel = next(build_chains(builder.kernels, whole, proposal.pieces, spec_of([entry])))
    scores = {whole: Score(Timings(2, 1), kernel.digest)}
    return RewriteEntry(proposal.rewrites, (entry,), {whole: both}, scores)


def test_a_split_is_proven_with_a_recipe_and_each_kind_of_fault_is_named(plan_for):
    plan = plan_for(GEMM)
    split = verified_split(plan)
    assert reasons(plan, split) == ""
    other_binary = dict.fromkeys(split.scores, OTHER_BINARY)
    assert "verified kernels" in reasons(plan, replace(split, scores=other_binary))
    in_more_parts = (replace(split.rewrites[0], method=SplitK(8)),)
    assert "other pieces" in reasons(plan, replace(split, rewrites=in_more_parts))
    assert "does not compile with it" in reasons(plan, split, breaks=has_rewrites)
    assert "did not apply" in reasons(
        plan, split, edit=lambda spec: spec_of([replace(split, entries=())])
    )


def test_a_fault_is_blamed_on_the_rewrite_only_if_the_plain_entry_holds(plan_for):
    plan = plan_for(GEMM)
    (whole,), split = plan.inventory.dispatches, verified_split(plan)
    config = build_space(whole.problem, plan.target, PLAIN).candidate(0).config
    plain = verified_entry(plan, [whole], config)
    assert faults(plan, plain, split) == {}
    assert list(faults(plan, plain, split, breaks=lambda spec: True)) == [plain]
    assert list(faults(plan, plain, split, breaks=has_rewrites)) == [split]
