"""End-to-end validation catches one wrong kernel, on whatever data, and blames no right one."""

from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.programs import function, matmul, replaced, saved
from tests.support.scripted import answering, model_taking
from tuner.compiler.applied_configs import Build
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.validation.end_to_end import EndToEnd

pytestmark = pytest.mark.slow
DEPTH = 12


@dataclass(frozen=True)
class Suspect:
    """In place of an entry. With it, the model is this program."""

    name: str
    program: str | None = None

    def reaches(self, _):
        return True


@pytest.fixture
def examine(open_measurer):
    """Gives the result, or else the reason for dropping each entry that is blamed."""

    def run(model, other=None, choose=None, tuned_ms=0.5, memory_bytes=None, **options):
        worker = answering(race=model_taking(1.0, tuned_ms))
        plan, measurer = open_measurer(saved(model), worker=worker, **options)
        plan = replace(plan, devices=[replace(plan.devices[0], memory_bytes=memory_bytes)])
        entries = Suspect("before"), Suspect("planted", other), Suspect("after")

        def start(_, kept):
            program = next((suspect.program for suspect in kept if suspect.program), model)
            program = choose(kept) if choose else program
            file, built = Path(f"{hash(program)}.vmfb").absolute(), Future()
            if not file.exists():
                file.write_bytes(Compiler().run(program, Toolchain("host").flags))
            built.set_result(Build(file, {}))
            return built

        builds = SimpleNamespace(start=start, builder=measurer.builder)
        with closing(EndToEnd(plan, measurer.runner, builds, *plan.inventory.models)) as run:
            results, faults = run.check(entries)
        return {suspect.name: fault.reason for suspect, fault in faults.items()} or results[0]

    return run


def weight(name, shape):
    """The global, and the op that loads it."""
    named = f'#flow.parameter.named<"model"::"{name}"> : tensor<{shape}>'
    load = f"\n  %{name} = util.global.load @{name} : tensor<{shape}>"
    return f"util.global private @{name} = {named}\n", load


def mapped(result, operands, element, ops, shape="32x32"):
    """`ops` give `%r` from `%a`, `%b` and so on. `operands` has the element type of each."""
    out, types = (
        f"tensor<{shape}x{element}>",
        [f"tensor<{shape}x{name}>" for name in operands.values()],
    )
    scalars = ", ".join(map("%{}: {}".format, "abc", operands.values()))
    maps = ", ".join(["affine_map<(i, j) -> (i, j)>"] * (len(operands) + 1))
    return f"""
  %{result}_empty = tensor.empty() : {out}
  %{result} = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [{maps}]}}
      ins({", ".join(f"%{operand}" for operand in operands)} : {", ".join(types)})
      outs(%{result}_empty : {out}) {{
    ^bb0({scalars}, %unused: {element}):
      {ops}
      linalg.yield %r : {element}
  }} -> {out}"""


def integer_product(result, lhs, rhs, element="i8"):
    types = f"tensor<32x32x{element}>, tensor<32x32x{element}>"
    return f"""
  %{result}_zeros = arith.constant dense<0> : tensor<32x32xi32>
  %{result} = linalg.matmul ins(%{lhs}, %{rhs} : {types})
      outs(%{result}_zeros : tensor<32x32xi32>) -> tensor<32x32xi32>"""


def network(element, layer, wrong_at=None):
    """The wrong layer's product loses its last rows, as if a tile were never computed."""
    sums, zero = ("i32", "0") if element == "i8" else (element, "0.0")
    globals_, body = "", ""
    for i in range(DEPTH):
        declared, load = weight(f"w{i}", f"32x32x{element}")
        operands = f"{'whole' if i == wrong_at else 'p'}{i}", f"x{i}", f"w{i}"
        is_float = element != "i8"
        body += load + (
            matmul(*operands, 32, 32, 32, element=sums) if is_float else integer_product(*operands)
        )
        if i == wrong_at:
            body += f"""
  %lost = arith.constant dense<{zero}> : tensor<4x32x{sums}>
  %p{i} = tensor.insert_slice %lost into %whole{i}[28, 0] [4, 32] [1, 1]
      : tensor<4x32x{sums}> into tensor<32x32x{sums}>"""
        body += mapped(f"x{i + 1}", {f"p{i}": sums, f"x{i}": element}, element, layer)
        globals_ += declared
    shape = f"32x32x{element}"
    return globals_ + function("main", {"x0": shape}, body, f"x{DEPTH}", shape)


RESIDUAL = """%zero = arith.constant 0.0 : f16
      %active = arith.maximumf %a, %zero : f16
      %half = arith.constant 0.5 : f16
      %scaled = arith.mulf %active, %half : f16
      %r = arith.addf %scaled, %b : f16"""
SHIFTED = """%bits = arith.constant 9 : i32
      %scaled = arith.shrsi %a, %bits : i32
      %r = arith.trunci %scaled : i32 to i8"""
RESCALED = """%real = arith.sitofp %a : i32 to f32
      %scale = arith.constant 0.002 : f32
      %scaled = arith.mulf %real, %scale : f32
      %whole = arith.fptosi %scaled : f32 to i32
      %r = arith.trunci %whole : i32 to i8"""


@pytest.mark.parametrize("wrong_at", [0, DEPTH - 1], ids=["early", "late"])
@pytest.mark.parametrize(
    ("element", "layer"),
    [("f16", RESIDUAL), ("i8", SHIFTED), ("i8", RESCALED)],
    ids=["f16", "i8", "i8 with float scales"],
)
def test_one_wrong_kernel_is_caught(element, layer, wrong_at, examine):
    faults = examine(network(element, layer), network(element, layer, wrong_at))
    assert list(faults) == ["planted"] and "gives outputs that differ" in faults["planted"]


def then(ops, element="f32", before=""):
    """A product with weights, and `ops` on each element of it. `before` is for the input's."""
    declared, load = weight("w", "32x32xf32")
    body = load + mapped("h", {"x": "f32"}, "f32", before or "%r = arith.negf %a : f32")
    body += matmul("p", "h", "w", 32, 32, 32) + mapped("y", {"p": "f32"}, element, ops)
    return declared + function("main", {"x": "32x32xf32"}, body, "y", f"32x32x{element}")


def with_constant(op, value):
    return f"%c = arith.constant {value} : f32\n%r = arith.{op} %a, %c : f32"


def times(factor, op):
    return f"%c = arith.constant {factor} : f32\n%s = arith.mulf %a, %c : f32\n%r = {op} %s : f32"


def started_at(model, value):
    return replaced(model, "%p_zero = arith.constant 0.0", f"%p_zero = arith.constant {value}")


HARD_TO_SEE = {
    "dies out": then(with_constant("maximumf", 3.0)),
    "overflows": then(times(200.0, "math.exp")),
    "takes logarithms": then("%r = math.tanh %a : f32", before="%r = math.log %a : f32"),
    "needs other weights": then(times(80.0, "math.exp"), before="%r = math.cos %a : f32"),
}


@pytest.mark.parametrize("model", HARD_TO_SEE.values(), ids=HARD_TO_SEE)
def test_other_data_is_drawn_until_the_output_tells(model, examine):
    result = examine(model)
    assert (result.note, result.error.largest) == ("with seeded 1 weights and inputs", 0)
    assert list(examine(model, started_at(model, 0.25))) == ["planted"]


def test_inputs_of_the_user_that_show_nothing_are_not_the_only_ones(examine):
    model = then("%r = math.tanh %a : f32")
    assert "compared on seeded data too" in examine(model, input=("32x32xf32=0",)).note
    assert list(examine(model, replaced(model, "tanh", "sin"), input=("32x32xf32=0",))) == [
        "planted"
    ]


@pytest.mark.parametrize(
    ("ops", "note"),
    [
        (with_constant("divf", 0.0), "output 1 was not compared"),
        (with_constant("maximumf", "1.0e9"), "output 1 shows little"),
    ],
    ids=["never finite", "always alike"],
)
def test_an_output_that_no_data_makes_tell_is_reported(ops, note, examine):
    result = examine(then(ops))
    assert f"in the best of 7 draws, {note}" in result.note
    assert result.error is None and result.speedup


@pytest.mark.parametrize("element", ["i8", "i32"])
def test_integers_must_be_exact(element, examine):
    shape = f"32x32x{element}"
    body = integer_product("p", "a", "b", element)
    model = function("main", {"a": shape, "b": shape}, body, "p", "32x32xi32")
    one_off = np.eye(1, 1024, 700, int).reshape(32, 32).tolist()
    assert examine(model).error.largest == 0
    faults = examine(model, replaced(model, "dense<0>", f"dense<{one_off}>"))
    assert "by up to 1, though they are computed in integers" in faults["planted"]


def test_a_model_that_magnifies_rounding_errors_blames_no_entry_for_them(examine):
    model = then(times(1.0e5, "math.sin"))
    assert examine(model, started_at(model, "3.0e-8")).error.relative > 0.001


CACHE = """!t = !torch.vtensor<[32,32],f32>
func.func @main(%x: !t, %cache: !torch.tensor<[32,32],f32>) -> !t {
  %kept = torch.aten.tanh %x : !t -> !t
  torch.overwrite.tensor.contents %kept overwrites %cache : !t, !torch.tensor<[32,32],f32>
  %y = torch.aten.neg %x : !t -> !t
  return %y : !t
}"""


def test_an_input_that_the_model_writes_into_is_compared(examine):
    assert "(updated input 2)" in examine(CACHE, replaced(CACHE, "tanh", "sin"))["planted"]


COUNTER = """util.global private mutable @total = dense<0.0> : tensor<1xf32>
func.func @main(%x: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %total = util.global.load @total : tensor<1xf32>
  %more = arith.addf %total, %x : tensor<1xf32>
  util.global.store %more, @total : tensor<1xf32>
  return %more, %x : tensor<1xf32>, tensor<1xf32>
}"""


def test_state_that_shows_in_an_output_excuses_no_error(examine):
    given = {"input": ("1xf32=2.5",)}
    assert examine(COUNTER, **given).error.largest == 0
    off = replaced(COUNTER, "dense<0.0>", "dense<1.0>")
    assert "by 0.4 of their size" in examine(COUNTER, off, **given)["planted"]
    forgetful = replaced(COUNTER, "store %more", "store %total")  # its first result is right
    assert "by 0.5 of their size" in examine(COUNTER, forgetful, **given)["planted"]


PLAIN = then("%r = math.tanh %a : f32")
WRONG = started_at(PLAIN, 0.25)


def test_a_wrong_result_that_does_not_recur_clears_no_entry(examine):
    seen = []

    def wrong_at_first(kept):
        seen.extend([] if kept in seen else [kept])
        return WRONG if len(seen) == 2 and kept else PLAIN

    faults = examine(PLAIN, choose=wrong_at_first)
    assert list(faults) == ["before", "planted", "after"]
    assert "any entry may be the cause" in faults["before"]


def test_no_entry_is_blamed_for_what_happens_without_the_spec_too(examine):
    seen = []

    def right_at_first(kept):
        seen.append(kept)
        return WRONG if kept or seen.count(()) > 2 else PLAIN

    assert "even without the spec" in examine(PLAIN, choose=right_at_first).note


def test_a_slow_run_does_not_turn_the_search_for_a_wrong_entry(examine):
    assert list(examine(PLAIN, WRONG, tuned_ms=2.0)) == ["planted"]


def test_a_model_that_fits_only_once_is_still_compared(examine):
    examine = partial(examine, memory_bytes=2 * 32 * 32 * 4)  # not all of it may be used
    result = examine(PLAIN)
    assert "not timed: two copies" in result.note
    assert (result.speedup, result.error.largest) == (None, 0)
    assert list(examine(PLAIN, WRONG)) == ["planted"]
