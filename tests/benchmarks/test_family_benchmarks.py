import json
from pathlib import Path

from typer.testing import CliRunner

from benchmarks.__main__ import app
from benchmarks.families import FAMILIES
from benchmarks.shape_times import shapes_of, times_of


def bench(*arguments, known):
    """Prints the table for shapes whose default, tuned and vendor's times are known."""
    fields = "default_us", "tuned_us", "vendor_us"
    saved = {str(shape): dict(zip(fields, us, strict=True)) for shape, us in known.items()}
    Path("known.json").write_text(json.dumps({"shapes": saved}))
    done = CliRunner().invoke(app, [*arguments, "--reuse=known.json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def row(name, status, default_us, tuned_us, kind="gemm", **more):
    times = {"default_us": default_us, "tuned_us": tuned_us}
    return {"name": name, "status": status, "kind": kind, "reason": ""} | times | more


def test_each_family_has_three_shapes_of_its_own():
    assert {len(shapes_of(name)) for name in FAMILIES} == {3}
    assert len(set(shapes_of(*FAMILIES))) == 3 * len(FAMILIES)


def test_a_shape_counts_as_the_sum_of_its_dispatches():
    rows = [
        row("a#1", "default-kept", 1, None, "elementwise"),
        row("a#2", "tuned", 10, 5),
        row("a#3", "tuned", 20, 9),
        row("ab", "tuned", 100, 100),
    ]
    report = {"device": "GPU", "timer": "cupti", "dispatches": rows}
    again = [
        row("a#2", "tuned", 12, 4, vendor_us=3),
        row("a#3", "not-tuned", 21, None, vendor_us=7),
    ]
    times = times_of("a", report, {"dispatches": again})
    assert (times.default_us, times.tuned_us, times.vendor_us) == (34, 26, 10)
    assert times_of("a", report, {}).tuned_us == 15

    failed = times_of("a", report, {"dispatches": [row("a#2", "failed", 12, None, reason="wrong")]})
    assert (failed.tuned_us, failed.notes) == (None, ["wrong"])


def test_families_count_alike_however_many_shapes_they_have():
    known = dict.fromkeys(shapes_of("moe"), (8, 2, 1)) | {"gemm:8x8x8,f16,nt": (3, 3, None)}
    printed = bench("families", "moe", "gemm:8x8x8", known=known)
    assert "| **moe** | geometric mean |  |  |  | 4.00x | 50.0% |" in printed
    assert "2.00x the default's speed" in printed
    assert "Least speed-up: 1.00x, on `gemm:8x8x8,f16,nt`" in printed
