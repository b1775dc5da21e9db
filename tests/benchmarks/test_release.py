import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks.__main__ import app
from benchmarks.release import tables
from benchmarks.release.command import run_sections
from benchmarks.release.figures import load
from benchmarks.release.model import measure_model
from benchmarks.release.shapes import FAMILIES, measure_families, shapes_of, times_by_shape
from tuner.errors import MachineError

BRIEFLY = "--device=local-sync", "--trials=2", "--jobs=1"
NEGATED_PRODUCT = """
func.func @main(%a: tensor<64x64xf32>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %p = linalg.matmul ins(%a, %a : tensor<64x64xf32>, tensor<64x64xf32>)
                     outs(%c : tensor<64x64xf32>) -> tensor<64x64xf32>
  %n = arith.negf %p : tensor<64x64xf32>
  return %n : tensor<64x64xf32>
}"""


def row(name, status, default_us, tuned_us, kind="gemm", **more):
    times = {"default_us": default_us, "tuned_us": tuned_us}
    return {"name": name, "status": status, "kind": kind} | times | more


def times(default_us, tuned_us, vendor_us, **more):
    return {"default_us": default_us, "tuned_us": tuned_us, "vendor_us": vendor_us} | more


def test_each_family_has_three_shapes_of_its_own():
    suites = list(map(shapes_of, FAMILIES))
    assert set(map(len, suites)) == {3}
    assert len(set().union(*suites)) == 3 * len(FAMILIES)


def test_a_shape_counts_as_the_sum_of_its_dispatches():
    tuned = [
        row("a#0", "skipped", None, None, "elementwise"),
        row("a#1", "default-kept", 1, None, "elementwise"),
        row("a#2", "tuned", 10, 5),
        row("a#3", "tuned", 20, 9),
        row("ab", "tuned", 100, 90),
    ]

    def found(*compared):
        return times_by_shape({"dispatches": tuned}, {"dispatches": compared})

    assert found(
        row("a#2", "tuned", 12, 4, vendor_us=3),
        row("a#3", "not-tuned", 21, None, vendor_us=7),
        row("ab", "failed", None, None),
    ) == {"a": times(34, 26, 10), "ab": times(100, 90, None)}
    assert found()["a"] == times(31, 15, None)
    assert found(row("a#2", "failed", 12, None))["a"]["tuned_us"] is None


def test_a_table_shows_what_is_missing_and_takes_its_means_over_the_rest():
    shapes = {
        "c": times(5, None, 1, family="moe"),
        "a": times(8, 2, 1, family="batched"),
        "b": times(3, 3, None, family="batched"),
    }
    section = {"shapes": shapes, "tuning_s": 9.4, "trials": 1200, "failures": ["c: wrong"]}
    assert tables.families(section).splitlines()[2:] == [
        "| batched | `a` | 8.0 | 2.0 | 1.0 | 4.00x | 50% |",
        "| batched | `b` | 3.0 | 3.0 |  | 1.00x |  |",
        "| moe | `c` | 5.0 |  | 1.0 |  |  |",
        "|  | **Geometric mean** |  |  |  | 2.00x | 50% |",
        "",
        "Tuning took 9 s and 1,200 trials. Failed: `c: wrong`.",
    ]


def test_a_section_is_saved_as_it_ends_and_a_failure_costs_no_other(tmp_path):
    def broken():
        assert list(load(tmp_path)) == ["first"]
        raise MachineError("no device")

    sections = {"first": lambda: {"x": 1}, "broken": broken, "last": lambda: {"failures": ["y"]}}
    assert run_sections(sections, {"commit": "abc"}, tmp_path) == ["broken: no device", "last: y"]
    saved = load(tmp_path)
    assert list(saved) == ["first", "last"]
    assert (saved["first"]["commit"], saved["first"]["x"]) == ("abc", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["release", "hedline"], "Did you mean headline?"),
        (["release", "--cpu", "headline"], "Choose from cpu, search."),
        (["release", "--unet=absent.mlir"], "There is no absent.mlir"),
        (["families", "fussed"], "Did you mean fused?"),
        (["tables", "."], "holds no figures"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(arguments, message):
    done = CliRunner().invoke(app, arguments)
    assert (done.exit_code, message in done.output) == (2, True), done.output


@pytest.mark.slow
def test_a_shape_of_several_dispatches_is_tuned_and_compared():
    shape = "gemm:64x64x64,f32,nt,chain=32"
    section = measure_families({"chained": [shape]}, *BRIEFLY)
    assert (section["trials"], section["failures"]) == (4, [])
    assert list(section["shapes"]) == [shape]
    assert section["shapes"][shape]["family"] == "chained"
    assert all(section["shapes"][shape].values())


@pytest.mark.slow
def test_a_model_is_tuned_and_its_step_timed():
    (file := Path("model.mlir")).write_text(NEGATED_PRODUCT)
    slow_default = "--flag=--iree-llvmcpu-distribution-size=1"  # so that there is a win
    section = json.loads(json.dumps(measure_model(file, *BRIEFLY, slow_default)))
    assert section["failures"] == []
    assert section["step"]["default_ms"] > section["step"]["tuned_ms"]
    assert "| Searched dispatches: 1 `gemm` |" in tables.model({"model": section})
