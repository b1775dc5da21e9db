"""Where a rewrite may pay, its choices, and which ops it takes."""

import pytest

from candidates.rewrites import products
from candidates.rewrites.method import Rewrite
from candidates.rewrites.padding import Padding
from candidates.rewrites.preprocessing import has_rewrites, with_rewrites
from candidates.rewrites.products import products_like
from candidates.rewrites.split_k import SplitK
from candidates.spec.writer import render_spec
from tests.support.programs import gemm_problem, saved, target_of
from tuner.compiler.iree_compile import Compiler

FLAG = "--iree-preprocessing-transform-spec-filename"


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
    assert [choice.parts for choice in choices] == counts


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
    problem, *others = (gemm_problem(64, 63, depth, "nn", "f16") for depth in (k, *taken))
    assert Padding.choices(problem, target_of("sm_80"), k, others) == [Padding(padded)]


def test_a_comment_is_no_rewrite():
    assert not has_rewrites(render_spec([], header="__transform_main.mlir"))


def product_with(rows="8", step="%x = arith.extsi %p : i8 to i32"):
    a, b, c = f"tensor<{rows}x160xi8>", "tensor<160x8xi8>", f"tensor<{rows}x8xi32>"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({dims})>" for dims in ("m, k", "k, n", "m, n"))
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
    assert not any(is_split(rows=rows) for rows in ("?", "16"))
    assert not any(is_split(step=step) for step in (ZERO_POINT, "%x = arith.extui %p : i8 to i32"))


def test_an_op_that_reads_a_value_from_outside_is_not_rewritten(monkeypatch):
    monkeypatch.setattr(products, "op_kind", lambda op: op.name == "linalg.generic" and "gemm")
    problem = gemm_problem(8, 8, 160, "nn", "i8")
    assert products_like(problem, product_with())
    assert products_like(problem, product_with(step=ZERO_POINT)) == []
