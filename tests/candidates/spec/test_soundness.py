"""An earlier release may have left a kernel that replaces a body which it does not compute."""

import json

import pytest

from candidates.allowed import Allowed
from candidates.spaces.recipes import best_recipes
from candidates.spec.library.merging import merge
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.bodies import CONV, GEMM, bytes_body, contraction
from tests.support.programs import SLICED, dispatch_of, saved, space_of
from tests.support.specs import without_guards
from tests.support.wins import TARGET, exported, save_win
from tuner.compiler.toolchain import Toolchain
from tuner.specs.header import spec_header
from tuner.store.restore import why_refused_for

pytestmark = pytest.mark.slow

OTHERS = {
    "unsigned_gemm": (GEMM, bytes_body("extui", "extui")),
    "unsigned_conv": (CONV, bytes_body("extui", "extsi")),
    "zero_point": (CONV, bytes_body(zero_point=17)),
}
NO_PRODUCT = {"differences": (CONV, bytes_body().replace("muli", "subi"))}


def models(name):
    """A signed op, and one of the same shape with another body."""
    kind, body = (OTHERS | NO_PRODUCT)[name]
    signed = saved(contraction(kind, bytes_body()), f"signed_{kind}.mlir")
    return signed, saved(contraction(kind, body), f"{name}.mlir")


def recipe_for(model):
    space = space_of(model, TARGET)
    return space.candidate(*best_recipes(space, 1)).config


def spec_for(model):
    entry = SpecEntry(dispatch_of(model, TARGET).problem, recipe_for(model))
    return render_spec([entry], spec_header(Toolchain(TARGET), "H100"))


@pytest.fixture
def check(invoke):
    def run(spec, model, code):
        arguments = saved(spec, "spec.mlir"), model, f"--target={TARGET}", "--json"
        return json.loads(invoke("check", *arguments, code=code).stdout)

    return run


@pytest.mark.parametrize("name", OTHERS | NO_PRODUCT)
def test_check_fails_an_entry_that_takes_another_body(check, name):
    signed, other = models(name)
    old = without_guards(spec_for(signed))
    (entry,) = check(old, other, code=1)["entries"]
    assert entry["status"] == "broken" and "sums signed products" in entry["reason"]
    assert "another body" in " ".join(check(old, signed, code=0)["notes"])


def test_check_fails_an_entry_that_takes_other_strides(check):
    whole, sliced = "gemm:64x64x64,nn", saved(SLICED.replace("64x128", "64x129"), "sliced.mlir")
    (entry,) = check(without_guards(spec_for(whole)), sliced, code=1)["entries"]
    assert entry["status"] == "broken"
    assert check(spec_for(whole), whole, code=0)["notes"] == []


@pytest.mark.parametrize("name", OTHERS)
def test_a_stored_win_for_another_body_is_neither_exported_nor_recalled(name):
    signed, other = models(name)
    save_win(other, config=recipe_for(signed), digest="as an earlier release verified it")
    save_win(signed, config=recipe_for(signed))
    kept, left_out = exported()
    assert kept == [[signed]] and "gives wrong results" in left_out[other]
    assert why_refused_for(dispatch_of(other, TARGET).problem, recipe_for(signed), Allowed())


def test_a_merge_keeps_an_entry_for_each_sign_and_none_that_has_no_guard():
    signed, unsigned = map(spec_for, models("unsigned_gemm"))
    merged = merge([signed, unsigned, without_guards(signed)], "")
    assert [place.spec for place in merged.kept] == [0, 1]
    assert merged.text.count("iree.match.regions") == 2
    assert len(merge([unsigned, without_guards(signed)], "").kept) == 2
