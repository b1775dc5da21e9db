"""Which pieces take a dispatch's place, and that they give its results."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from candidates.errors import UntunableError
from candidates.rewrites.padding import Padding
from candidates.rewrites.split_k import SplitK
from candidates.spec.writer import render_spec
from tests.support.programs import function, matmul, replaced, saved
from tests.support.rewrites import LINEAR, MODEL
from tuner.compiler.iree_compile import Compiler
from tuner.failures import Cause
from tuner.options import Options
from tuner.rewrites.proposals import Proposer
from tuner.rewrites.sequence import Verified, first_right
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import make_plan

pytestmark = pytest.mark.slow


def proposals(plan, measurer, whole, kind):
    front_end = FrontEnd(plan, measurer.builder.kernels.compiler)
    return Proposer(plan, front_end, measurer.builder.pool).propose([whole], [kind])


def test_pieces_are_held_to_the_unsplit_reference(open_measurer):
    plan, measurer = open_measurer(saved(MODEL))
    (whole,) = plan.inventory.dispatches
    (proposal,) = proposals(plan, measurer, whole, SplitK)
    product, total = proposal.pieces
    wrong = replace(total, ir=replaced(total.ir, "math.tanh", "math.exp"))
    with measurer.prepare(whole, plan.checks) as benchmark:
        failure = first_right(measurer, benchmark, [product, wrong], render_spec([]))
        right = first_right(measurer, benchmark, [product, wrong, total], render_spec([]))
    assert failure.cause is Cause.WRONG_RESULT
    assert right.launched.pieces == (product, total)


@pytest.mark.parametrize("text", [LINEAR, "gemm:9x9x9,f32,tn"], ids=["views", "two alike"])
def test_padded_pieces_give_the_unpadded_result(open_measurer, text):
    plan, measurer = open_measurer(saved(text) if text is LINEAR else text)
    (whole,) = (dispatch for dispatch in plan.inventory.dispatches if dispatch.kind == "gemm")
    (proposal,) = proposals(plan, measurer, whole, Padding)
    with measurer.prepare(whole, plan.checks) as benchmark:
        found = first_right(measurer, benchmark, proposal.pieces, render_spec([]))
    *_, product = found.launched.pieces
    assert product.problem.nest.volume("k") == 32
    assert product.problem.reads_from_buffers
    assert [tensor.axis_strides[-2] for tensor in product.problem.tensors[:2]] == [32, 32]


def product_of(name, inputs, before=""):
    body = before + matmul("p", "a", "b", 8, 24, 162)
    return function(name, {"a": "8x162xf32", **inputs}, body, "p", "8x24xf32")


WEIGHTS = "tensor<162x24xf32>"
WITH_A_PARAMETER = f'util.global private @w = #flow.parameter.named<"m"::"w"> : {WEIGHTS}\n' + (
    product_of("main", {}, f"%b = util.global.load @w : {WEIGHTS}\n")
)
IN_PLACE = function(
    "main",
    {"a": "8x162xf32", "b": "162x24xf32", "c": "8x24xf32"},
    f"""%p = linalg.matmul ins(%a, %b : tensor<8x162xf32>, {WEIGHTS})
      outs(%c : tensor<8x24xf32>) -> tensor<8x24xf32>""",
    "p",
    "8x24xf32",
)


@pytest.mark.parametrize(
    ("text", "kind"), [(WITH_A_PARAMETER, Padding), (IN_PLACE, SplitK)], ids=["hoisted", "in place"]
)
def test_pieces_need_not_have_the_wholes_own_buffers(open_measurer, text, kind):
    plan, measurer = open_measurer(saved(text))
    (whole,) = plan.inventory.dispatches
    proposal, *_ = proposals(plan, measurer, whole, kind)
    with measurer.prepare(whole, plan.checks) as benchmark:
        found = first_right(measurer, benchmark, proposal.pieces, render_spec([]))
    assert isinstance(found, Verified)


def test_a_rewrite_may_not_reach_into_a_function_that_was_not_chosen():
    transposing = f"""%e = tensor.empty() : {WEIGHTS}
  %b = linalg.transpose ins(%t : tensor<24x162xf32>) outs(%e : {WEIGHTS}) permutation = [1, 0]\n"""
    model = product_of("main", {"b": "162x24xf32"})
    model += product_of("other", {"t": "24x162xf32"}, transposing)
    options = Options(target="host", function="main")
    with (
        make_plan([saved(model)], options, to_measure=False) as plan,
        ThreadPoolExecutor(2) as pool,
    ):
        proposer = Proposer(plan, FrontEnd(plan, Compiler()), pool)
        with pytest.raises(UntunableError, match="would also change other_dispatch"):
            proposer.propose(plan.inventory.dispatches, [SplitK])


def test_no_piece_may_share_a_matcher_with_another_dispatch():
    options = Options(target="sm_80")
    with (
        make_plan(["gemm:32x32x256,f16,nt,bias"], options, to_measure=False) as plan,
        ThreadPoolExecutor(2) as pool,
    ):
        front_end, wholes = FrontEnd(plan, Compiler()), plan.inventory.dispatches
        first, _ = Proposer(plan, front_end, pool).propose(wholes, [SplitK])
        crowded = replace(plan, inventory=replace(plan.inventory, uncalled=first.pieces[:1]))
        (left,) = Proposer(crowded, front_end, pool).propose(wholes, [SplitK])
    assert (first.method, left.method) == (SplitK(4), SplitK(2))
