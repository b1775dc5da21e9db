"""The check that needs no device."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.spaces.recipes import best_recipes
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import half_matmul, layers, replaced, saved, space_of
from tests.support.specs import GUARD, OP, config_of, nested, ours, sized, theirs, without_matchers
from tuner.compiler.toolchain import Toolchain
from tuner.options import Options
from tuner.specs.header import spec_header
from tuner.workspace.plan import make_plan

pytestmark = pytest.mark.slow

GEMM, OTHER = "gemm:32x64x16,f32,nn", "gemm:64x32x16,f32,nn"
ANY_MATMUL = f'transform.match.operation_name %op ["linalg.matmul"] : {OP}'


@pytest.fixture
def check(invoke):
    def run(spec, *arguments, code=0):
        Path("spec.mlir").write_bytes(spec if isinstance(spec, bytes) else spec.encode())
        done = invoke("check", "spec.mlir", *arguments, "--json", code=code)
        return json.loads(done.stdout) if code < 2 else done.stderr

    return run


def statuses(report):
    return {entry["name"]: entry["status"] for entry in report["entries"]}


def test_matches_are_counted_and_what_is_uncovered_is_listed(check):
    model, config = saved(layers(32)), config_of("gemm:32x32x32,f32,nn")
    report = check(theirs({"square": (sized(m=32, n=32, k=32), config)}), model, "--target=host")
    (entry,) = report["entries"]
    assert (report["status"], report["device"], report["dispatches"]) == ("passed", None, [])
    assert (entry["line"], entry["matches"], entry["applied"], entry["calls"]) == (7, 2, 2, 3)
    assert [(row["kind"], row["is_tunable"]) for row in report["uncovered"]] == [
        ("gemm", True),
        ("reduction", False),
    ]
    assert not Options().db.exists()


def test_each_kind_of_stale_entry_fails_by_name(check):
    good, for_a_gpu = config_of(GEMM), config_of(GEMM, target="gfx942")
    entries = {
        "sound": (sized(m=32), good),
        "dead": (sized(m=33), good),
        "shadowed": (sized(k=16, m=32), good),
        "broken": (sized(m=64), for_a_gpu),
        "partly_shadowed": (sized(k=16), good),
    }
    inputs = GEMM, OTHER, "gemm:96x64x16,f32,nn", "--target=host"
    report = check(theirs(entries), *inputs, "--junit=out.xml", "--markdown=out.md", code=1)
    failed = {name: name for name in ("dead", "shadowed", "broken")}
    assert statuses(report) == failed | {"sound": "applies", "partly_shadowed": "applies"}
    _, dead, shadowed, broken, partly = report["entries"]
    assert "m=33" in dead["reason"]
    assert shadowed["reason"].endswith("goes to sound")
    assert OTHER in broken["reason"]
    assert (partly["matches"], partly["applied"]) == (3, 1)
    cases = ElementTree.parse("out.xml").iter("testcase")
    assert {case.get("name") for case in cases if case.find("failure") is not None} == {*failed}
    assert all(f"- {name} (line" in Path("out.md").read_text() for name in failed)


def test_a_matcher_that_stops_the_compiler_is_blamed_alone(check):
    not_a_matcher = f'transform.annotate %op "seen" : {OP}'
    entries = {"sound": (sized(m=32), config_of(GEMM)), "fatal": (not_a_matcher, config_of(GEMM))}
    report = check(theirs(entries), GEMM, "--target=host", code=1)
    assert statuses(report) == {"sound": "applies", "fatal": "broken"}


def test_an_entry_that_iree_makes_no_use_of_fails(check):
    misspelt = theirs({"typo": (sized(m=32), config_of(GEMM))}, sets="compilation-info")
    (entry,) = check(misspelt, GEMM, "--target=host", code=1)["entries"]
    assert entry["status"] == "ignored"
    assert "Did you mean compilation_info?" in entry["reason"]


def test_a_config_of_another_kind_of_attribute_fails(check):
    entries = {"text": (sized(m=32), '"fast"'), "number": (sized(m=64), "4 : i64")}
    report = check(theirs(entries), GEMM, OTHER, "--target=host", code=1)
    assert statuses(report) == dict.fromkeys(entries, "ignored")


def test_a_matcher_that_the_entry_point_does_not_list_is_named(check):
    entries = {name: (sized(m=32), config_of(GEMM)) for name in ("listed", "forgotten")}
    report = check(replaced(theirs(entries), ", @forgotten -> @apply", ""), GEMM, "--target=host")
    assert report["notes"] == ["No entry point uses forgotten."]


@pytest.mark.parametrize("name", ["apply", "entry", "__kernel_config"])
def test_a_sequence_that_is_used_must_have_a_body(check, invoke, name):
    with mlir.context():
        module = ir.Module.parse(theirs({"entry": (sized(m=32), config_of(GEMM))}))
        whole = ir.SymbolTable(module.operation)[name]
        given = {key: whole.attributes[key] for key in whole.attributes}
        given["sym_visibility"] = ir.StringAttr.get("private")
        ir.Operation.create(
            whole.OPERATION_NAME, attributes=given, regions=1, ip=ir.InsertionPoint(whole)
        )
        whole.erase()
        spec = module.operation.get_asm(assume_verified=True)
    assert f"@{name}, which has no body" in check(spec, GEMM, code=1)["error"]["cause"]
    assert "no body" in invoke("merge", "spec.mlir", "-o", "out.mlir", code=2).stderr


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_our_specs_pass_for_the_target_in_their_header(check, target):
    shapes = "gemm:128x128x64,f16", "attention:2x64x64x64"
    spec = ours(*shapes, target=target, header=spec_header(Toolchain(target), "a GPU"))
    report = check(spec, *shapes)
    assert (report["target"], len(report["entries"]), report["uncovered"]) == (target, 2, [])
    assert report["notes"] == []
    assert report["apply_flags"][-1].startswith(Toolchain(target).apply_flag)


def test_a_recipe_fails_where_the_model_misaligns_its_tensor(check):
    flat, joined = "tensor<4096xf32>", "tensor<4099xf32>"
    epilogue = f"""%flat = tensor.collapse_shape %p [[0, 1]] : tensor<64x64xf32> into {flat}
  %head = arith.constant dense<1.0> : tensor<3xf32>
  %r0 = tensor.concat dim(0) %head, %flat : (tensor<3xf32>, {flat}) -> {joined}"""
    model = saved(half_matmul(epilogue, [joined]))
    with make_plan([model], Options(target="sm_80"), to_measure=False) as plan:
        problem = plan.inventory.dispatches[0].problem
    space = space_of(model, "sm_80")
    spec = render_spec([SpecEntry(problem, space.candidate(*best_recipes(space, 1)).config)])
    (entry,) = check(spec, model, "--target=sm_80", code=1)["entries"]
    assert (entry["status"], "aligned to 16" in entry["reason"]) == ("broken", True)


def test_specs_of_other_forms_are_applied_with_the_flag_that_runs_them(check):
    model, config = saved(layers(32)), config_of("gemm:32x32x32,f32,nn")
    for spec in theirs({"any": (ANY_MATMUL, config)}, is_marked=False), without_matchers(config):
        report = check(spec, model, "--target=host")
        assert report["entries"][0]["applied"] == 3
        assert "transform-dialect-library" in report["apply_flags"][-1]


@pytest.mark.parametrize(
    ("guard", "expected"), [("", ["shadowed", "applies"]), (GUARD, ["applies", "dead"])]
)
def test_among_linked_specs_the_last_config_counts_unless_its_matcher_looks(check, guard, expected):
    parts = (
        theirs({name: (f"{guard}\n{sized(m=32)}", config_of(GEMM, rank))}, "main")
        for rank, name in enumerate(["first", "second"])
    )
    assert [*statuses(check(nested(*parts), GEMM, "--target=host", code=1)).values()] == expected


@pytest.mark.parametrize(
    ("target", "settings", "cause"),
    [
        ("host", {"entry_point": "main", "is_marked": False}, "none of its sequences"),
        ("sm_80", {"entry_point": "main"}, "runs only @__kernel_config"),
    ],
)
def test_a_spec_whose_entry_point_never_runs_fails(check, target, settings, cause):
    spec = theirs({"entry": (sized(m=32), config_of(GEMM, target=target))}, **settings)
    assert cause in check(spec, GEMM, f"--target={target}", code=1)["error"]["cause"]


@pytest.mark.parametrize(
    ("new", "old", "advice"),
    [
        ("MFMA_F32_16x16x16_F16", "MFMA_F16_16x16x16_F32", "Did you mean MFMA_F32_16x16x16_F16?"),
        (
            "#iree_gpu.pipeline<TileAndFuse>",
            "LLVMGPUTileAndFuse",
            "#iree_gpu.pipeline<TileAndFuse>",
        ),
        ("prefetch_num_stages = 2", "prefetch_shared_memory=true", "prefetch_num_stages = 2"),
        ("transform.iree.match.dims_equal", "transform.iree.gone", "has no transform.iree.gone"),
        ("%config = transform", "%config = = transform", "iree-tune tune"),
    ],
)
def test_a_spec_that_no_longer_parses_gets_its_line_and_a_way_forward(check, new, old, advice):
    config = """#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{
        mma_kind = #iree_gpu.mma_layout<MFMA_F32_16x16x16_F16>}>,
      translation_info = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<TileAndFuse>,
        {gpu_pipeline_options = #iree_gpu.pipeline_options<prefetch_num_stages = 2>}>>"""
    spec = replaced(theirs({"entry": (sized(m=32), config)}), new, old)
    error = check(spec.replace("\n", "\r\n"), GEMM, "--junit=out.xml", code=1)["error"]
    assert old in spec.split("\n")[error["line"] - 1]
    assert old in error["quote"]
    assert advice in error["advice"]
    assert error["cause"] in ElementTree.parse("out.xml").find(".//failure").text


def test_our_own_spec_for_another_iree_points_to_upgrade(check):
    header = spec_header(Toolchain("host"), "a CPU").replace("with IREE 3.", "with IREE 2.")
    spec = replaced(ours(GEMM, header=header), "dims_equal", "dims_alike")
    assert "iree-tune upgrade" in check(spec, GEMM, code=1)["error"]["advice"]


def test_line_endings_do_not_matter_but_iree_cannot_read_a_byte_order_mark(check):
    spec = ours(GEMM)
    clean = check(spec, GEMM, "--target=host")
    assert check(spec.replace("\n", "\r\n"), GEMM, "--target=host") == clean
    marked = check(spec.encode("utf-8-sig"), GEMM, "--target=host", code=1)
    assert marked["entries"] == clean["entries"]
    assert "byte order mark" in marked["error"]["cause"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--junit=spec.mlir"], "both the JUnit file and the spec"),
        (["--report=a", "--baseline=a"], "both the report and the baseline"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline=none.json"], "Add --update-baseline"),
        (["--tolerance=1"], "such as 5% or 0.05"),
        (["--tolerance=-5%"], "such as 5% or 0.05"),
    ],
)
def test_bad_usage_is_refused(check, arguments, cause):
    assert cause in check(ours(GEMM), GEMM, *arguments, code=2)


def test_a_model_in_the_place_of_the_spec_is_bad_input(check):
    assert "not a tuning spec" in check(layers(32), GEMM, code=2)
