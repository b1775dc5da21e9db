import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from candidates.errors import UntunableError
from candidates.rewrites import products
from candidates.rewrites.method import Rewrite
from candidates.rewrites.padding import Padding
from candidates.rewrites.preprocessing import has_rewrites, with_rewrites
from candidates.rewrites.products import products_like
from candidates.rewrites.split_k import SplitK
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.writer import render_spec
from tests.support.programs import function, gemm_problem, matmul, replaced, saved, target_of
from tests.tuner.device.test_vendor import RecordedCupti
from tuner.compiler.iree_compile import Compiler
from tuner.device.discovery import find_devices
from tuner.device.timers import CuptiTimer, Submission, take_sample
from tuner.device.workload import KernelTime
from tuner.failures import Cause, Failure
from tuner.measure.benchmark import Benchmark
from tuner.options import Options
from tuner.results.entry import Entry, RewriteEntry
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Score, Trial
from tuner.rewrites.proposals import Proposer
from tuner.rewrites.sequence import Verified, build_chains, first_right
from tuner.store import Store
from tuner.tuning import finals
from tuner.validation import model_run
from tuner.validation.builds import Builds
from tuner.validation.proof import Proof
from tuner.workspace.budget import Budget
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import make_plan

FLAG = "--iree-preprocessing-transform-spec-filename"
# K has one divisor that suits, and the softmax's name shifts with the split.
MODEL = function(
    "main",
    {"a": "8x160xf32", "b": "160x8xf32"},
    f"""{matmul("p", "a", "b", 8, 8, 160)}
  %h = math.tanh %p : tensor<8x8xf32>
  %e = tensor.empty() : tensor<8x8xf32>
  %out = linalg.softmax dimension(1) ins(%h : tensor<8x8xf32>)
      outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>""",
    "out",
    "8x8xf32",
)
# The front end transposes and broadcasts the weights, and the tanh must stay a dispatch of its own.
LINEAR = """
!x = !torch.vtensor<[2,5,19],f32>
!w = !torch.vtensor<[7,19],f32>
!b = !torch.vtensor<[7],f32>
!y = !torch.vtensor<[2,5,7],f32>
func.func @main(%x: !x, %w: !w, %b: !b) -> !y {
  %h = torch.aten.tanh %x : !x -> !x
  %y = torch.aten.linear %h, %w, %b : !x, !w, !b -> !y
  return %y : !y
}"""


def test_only_a_small_result_with_a_long_k_is_considered():
    def considered(m, n, k, target="sm_80"):
        return SplitK.may_pay(gemm_problem(m, n, k, "nt", "f16"), target_of(target))

    assert considered(64, 64, 65536)
    assert considered(16, 1024, 16384)
    assert not considered(2048, 1280, 5120)
    assert not considered(16, 14336, 4096)
    assert not considered(128, 1280, 2048)
    assert not considered(64, 64, 65536, "host")


@pytest.mark.parametrize(
    ("k", "counts"), [(65536, [128, 64, 32]), (14336, [28, 16, 8]), (16 * 257, []), (8191, [])]
)
def test_parts_divide_k_and_keep_its_alignment(k, counts):
    choices = SplitK.choices(gemm_problem(64, 64, k, "nt", "f16"), target_of("sm_80"), k, ())
    assert [each.parts for each in choices] == counts


def test_only_a_large_gemm_with_misaligned_rows_is_worth_padding():
    def considered(m, n, k, layout, target="sm_80"):
        return Padding.may_pay(gemm_problem(m, n, k, layout, "f16"), target_of(target))

    assert considered(2048, 4096, 2047, "nt")
    assert considered(2048, 4095, 2048, "nn")
    assert not considered(2047, 4095, 2048, "nt")
    assert not considered(2048, 2048, 4100, "nt")
    assert not considered(64, 16384, 4095, "nt")
    assert not considered(2048, 4096, 2047, "nt", "host")


@pytest.mark.parametrize(
    ("k", "taken", "padded"), [(2047, [], 2048), (2048, [], 2112), (2047, [2048, 2112], 2176)]
)
def test_padding_gives_a_k_that_no_other_entry_matches(k, taken, padded):
    problem, *others = (gemm_problem(64, 63, each, "nn", "f16") for each in (k, *taken))
    assert Padding.choices(problem, target_of("sm_80"), k, others) == [Padding(padded)]


def test_a_submission_is_timed_with_the_gap_between_its_kernels_but_not_between_launches():
    cupti = RecordedCupti()
    launch = Submission(lambda count: [cupti.run((0, 7), (10, 12)) for _ in range(count)])
    assert CuptiTimer(cupti).time_us(launch, 3) == 12


@pytest.mark.parametrize("kernel_us", [10, 100, 300, 1000])
def test_a_host_that_is_slow_to_start_a_submission_changes_no_sample(kernel_us):
    cupti = RecordedCupti()

    def launch(count):
        for gap_us in [400, *[1] * (count - 1)]:
            cupti.run((0, 5), (5 + gap_us, 5 + gap_us + kernel_us))

    timer, submission = CuptiTimer(cupti), Submission(launch)
    sample_us = take_sample(timer, submission, estimate_us=timer.time_us(submission, 1))
    assert sample_us == pytest.approx(kernel_us + 6, rel=0.005)


def test_time_that_is_held_back_comes_back():
    budget = Budget(1000)
    with budget.holding_back(1000):
        assert budget.is_spent
    assert budget.remaining_s > 500


@pytest.fixture
def splits_win(monkeypatch):
    """By invented times, for the model too: in truth, a split this small slows it a little."""
    measure = Benchmark.measure

    def favouring_splits(self, runner, kernel, *limits, **options):
        result = measure(self, runner, kernel, samples=0)
        time_us = 1.0 if b"piece_0" in kernel.binary else 3.0
        return result if isinstance(result, Failure) else [KernelTime(time_us)]

    monkeypatch.setattr(Benchmark, "measure", favouring_splits)
    monkeypatch.setattr(finals, "_ROUNDS", (1, 9))
    monkeypatch.setattr(model_run, "_race", lambda *_: (3.0, 1.0, False))


def test_a_split_that_slows_the_model_is_dropped_and_the_report_says_so(
    invoke, monkeypatch, splits_win
):
    races = iter([True, False, True])  # with the spec, without it, and with it again
    monkeypatch.setattr(model_run, "_race", lambda *_: (1.0, 3.0, next(races)))
    common = saved(MODEL), "--device=local-sync", "--json"
    report = json.loads(invoke("tune", *common, "--split-k", "--trials=1").stdout)
    result, (model,) = report["dispatches"][0], report["models"]
    assert result["rewrite"] is None and "takes 3 ms, and 1 ms without" in result["reason"]
    assert model["speedup"] is None and "every entry was dropped" in model["note"]


def test_a_split_that_wins_is_written_proven_compared_checked_and_upgraded(invoke, splits_win):
    common = saved(MODEL), "--device=local-sync", "--json"
    report = json.loads(invoke("tune", *common, "--split-k", "--trials=1").stdout)
    result, (model,) = report["dispatches"][0], report["models"]
    assert (result["status"], result["default_us"], result["tuned_us"]) == ("tuned", 3, 1)
    rewrite = result["rewrite"]
    assert (rewrite["kind"], rewrite["knobs"]) == ("split-k", {"parts": 2})
    assert [each["trials"] for each in rewrite["pieces"]] == [1, 0]
    assert report["proven"]
    assert model["error"]["relative"] < 1e-5
    spec = Path("tuning_spec.mlir").absolute()
    assert report["apply_flags"][-1] == f"{FLAG}={spec}"
    assert f"{FLAG}=THIS_FILE" in spec.read_text()

    compared = json.loads(invoke("compare", *common).stdout)["dispatches"][0]
    assert (compared["is_rewritten"], compared["tuned_us"]) == (True, 1)
    assert "cannot be kept" in invoke("tune", *common, f"--start-spec={spec}", code=2).stderr

    invoke("merge", spec, spec, "-o", "merged.mlir")
    checked = json.loads(invoke("check", "merged.mlir", *common, "--tolerance=1000%").stdout)
    assert [(e["is_rewrite"], e["applied"]) for e in checked["entries"]][-1] == (True, 1)
    assert checked["dispatches"][0]["speedup"]
    elsewhere = json.loads(invoke("check", spec, "gemm:8x8x8,f32", "--json", code=1).stdout)
    assert {each["status"] for each in elsewhere["entries"]} == {"dead"}

    upgraded = json.loads(invoke("upgrade", *common, "--no-model-run").stdout)["dispatches"][0]
    assert (upgraded["earlier"]["fate"], upgraded["rewrite"]["knobs"]) == ("held", {"parts": 2})
    assert [each["trials"] for each in upgraded["rewrite"]["pieces"]] == [1, 0]

    invoke("tune", *common, "--no-rewrites", "--no-model-run", "--trials=1")
    with Store(Options().db) as store:
        assert [each.label for each in store.rewrites().values()] == ["split-K in 2 parts"]


def test_pieces_are_held_to_the_unsplit_reference(open_measurer):
    plan, measurer = open_measurer(saved(MODEL))
    (whole,) = plan.inventory.dispatches
    front_end = FrontEnd(plan, Options(), measurer.builder.kernels.compiler)
    (proposal,) = Proposer(plan, front_end, measurer.builder.pool).propose([whole], [SplitK])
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
    (whole,) = (each for each in plan.inventory.dispatches if each.kind == "gemm")
    front_end = FrontEnd(plan, Options(), measurer.builder.kernels.compiler)
    (proposal,) = Proposer(plan, front_end, measurer.builder.pool).propose([whole], [Padding])
    with measurer.prepare(whole, plan.checks) as benchmark:
        *_, product = first_right(
            measurer, benchmark, proposal.pieces, render_spec([])
        ).launched.pieces
    assert product.problem.nest.volume("k") == 32
    assert product.problem.reads_from_buffers
    assert [each.axis_strides[-2] for each in product.problem.tensors[:2]] == [32, 32]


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
    front_end = FrontEnd(plan, Options(), measurer.builder.kernels.compiler)
    proposal, *_ = Proposer(plan, front_end, measurer.builder.pool).propose([whole], [kind])
    with measurer.prepare(whole, plan.checks) as benchmark:
        assert isinstance(
            first_right(measurer, benchmark, proposal.pieces, render_spec([])), Verified
        )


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
        proposer = Proposer(plan, FrontEnd(plan, options, Compiler()), pool)
        with pytest.raises(UntunableError, match="would also change other_dispatch"):
            proposer.propose(plan.inventory.dispatches, [SplitK])


def test_a_split_is_proven_with_a_recipe_and_each_kind_of_rot_is_not():
    options = Options(target="sm_80")
    with (
        make_plan(["gemm:32x32x256,f16,nt,bias"], options, to_measure=False) as plan,
        replace(plan, devices=find_devices()[-1:]).open_measurer(options) as measurer,
    ):
        (whole,), builder = (
            plan.inventory.dispatches,
            replace(measurer.builder.kernels, ptx_cache=None),
        )
        front_end = FrontEnd(plan, options, builder.compiler)
        proposal, _ = Proposer(plan, front_end, measurer.builder.pool).propose([whole], [SplitK])
        both = next(build_chains(builder, whole, proposal.pieces, render_spec([])))[0]
        product, _ = both.pieces
        space = build_space(product.problem, plan.target, plan.allowed)
        config = space.candidate(*best_recipes(space, 1)).config
        entry = Entry(Trial({}, config, Outcome.MEASURED), {product: Score(Timings(2, 1), "")})
        digest = builder.build(both.harness, render_spec([entry.for_spec()])).digest
        sound = RewriteEntry(
            proposal.rewrites, (entry,), {whole: both}, {whole: Score(Timings(2, 1), digest)}
        )

        def faults(**changes):
            split = replace(sound, **changes)
            found = Proof(Builds(measurer.builder, [split]), front_end).faults((split,))
            return " ".join(each.reason for each in found.values())

        assert faults() == ""
        assert "verified kernels" in faults(scores={whole: Score(Timings(2, 1), "another binary")})
        assert "other pieces" in faults(rewrites=(replace(proposal.rewrites[0], method=SplitK(8)),))
        crowded = replace(plan, inventory=replace(plan.inventory, uncalled=(product,)))
        left = Proposer(crowded, front_end, measurer.builder.pool).propose([whole], [SplitK])
        assert (proposal.method, [each.method for each in left]) == (SplitK(4), [SplitK(2)])


def test_a_comment_is_no_rewrite():
    assert not has_rewrites(render_spec([], header="__transform_main.mlir"))


@pytest.mark.parametrize(("asked", "other"), [("--split-k", "--exact"), ("--pad", "--no-rewrites")])
def test_options_that_contradict_a_rewrite_are_refused(invoke, asked, other):
    error = invoke("tune", "gemm:8x8x8", asked, other, code=2).stderr
    assert f"{asked} contradicts {other}" in error


def product_with(rows="8", step="%x = arith.extsi %p : i8 to i32"):
    a, b, c = f"tensor<{rows}x160xi8>", "tensor<160x8xi8>", f"tensor<{rows}x8xi32>"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", "k, n", "m, n"))
    return f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
  %three = arith.constant 3 : i32
  %r = linalg.generic {{indexing_maps = [{maps}],
      iterator_types = ["parallel", "parallel", "reduction"]}}
      ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
  ^bb0(%p: i8, %q: i8, %sum: i32):
    {step}
    %y = arith.extsi %q : i8 to i32
    %t = arith.muli %x, %y : i32
    %u = arith.addi %sum, %t : i32
    linalg.yield %u : i32
  }} -> {c}
  return %r : {c}
}}"""


ZERO_POINT = "%e = arith.extsi %p : i8 to i32\n%x = arith.subi %e, %three : i32"


def test_a_rewrite_takes_only_the_op_that_it_was_made_of():
    problem = gemm_problem(8, 8, 160, "nn", "i8")
    (product,) = products_like(problem, product_with())
    spec = saved(with_rewrites(render_spec([]), [Rewrite(product, SplitK(2))]), "spec.mlir")

    def is_split(**changes):
        flags = "--iree-hal-target-device=cuda", f"{FLAG}={spec}", "--compile-to=preprocessing"
        return b"tensor.expand_shape" in Compiler().run(product_with(**changes), flags)

    assert is_split()
    assert not any(is_split(rows=each) for each in ("?", "16"))
    assert not any(is_split(step=e) for e in (ZERO_POINT, "%x = arith.extui %p : i8 to i32"))


def test_an_op_that_reads_a_value_from_outside_is_not_rewritten(monkeypatch):
    monkeypatch.setattr(products, "op_kind", lambda op: op.name == "linalg.generic" and "gemm")
    problem = gemm_problem(8, 8, 160, "nn", "i8")
    assert products_like(problem, product_with())
    assert products_like(problem, product_with(step=ZERO_POINT)) == []
