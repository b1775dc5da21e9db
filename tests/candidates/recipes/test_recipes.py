"""Recipes as far as PTX. `mma_sync` emulates what they compute, and `test_gpu` runs them."""

import functools
import json
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.allowed import Allowed, Precision
from candidates.recipes import steps
from candidates.recipes.lowering import Lowering, recipe_in
from candidates.recipes.mma_sync.product.recipe import Misaligned, ProductRecipe, Schedule, Tail
from candidates.recipes.mma_sync.tensor_cores import Cache
from candidates.space import Order, SharedLayout, Space
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import (
    BY_DEFAULT,
    FUSED,
    PLAIN,
    SLICED,
    dispatch_of,
    harness_of,
    inventory,
    ranks_with,
    replaced,
    saved,
    space_of,
    spec_of,
    target_of,
)
from tuner.compiler.iree_compile import Compiler, executable, iree_version
from tuner.compiler.kernels import KernelBuilder, trial_flags
from tuner.compiler.toolchain import Toolchain
from tuner.failures import Failure
from tuner.tuning.recipe_check import recipe_fault

pytestmark = pytest.mark.slow

TARGET = "sm_80"
GEMM = "gemm:512x640x1280,bias"
BASE = ProductRecipe(
    64, 64, 32, 2, 2, 1, 3,
    Schedule.interleaved, Tail.unpeeled, SharedLayout.swizzled, Order.default, Precision.native,
)  # fmt: skip


@mlir.context()
def config_of(problem, **changes):
    return str(Lowering.of(problem, replace(BASE, **changes)).config())


def compiled(program, spec):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.mlir").write_text(spec)
        flags = Toolchain(TARGET).flags_with_spec(Path(folder, "spec.mlir"))
        dump = f"--iree-hal-dump-executable-binaries-to={folder}"
        result = Compiler().run(program, [*flags, dump])
        assert not isinstance(result, Failure), result
        return "".join(file.read_text() for file in Path(folder).glob("*.ptx"))


@functools.cache
def ptx_of(shape, **changes):
    dispatch = dispatch_of(shape, TARGET)
    config = config_of(dispatch.problem, **changes)
    return compiled(dispatch.ir, spec_of(shape, TARGET, config))


def instructions(ptx):
    return Counter(re.findall(r"^\s+(?:@!?%p\d+ )?([a-z][a-z0-9._]+)[\s;]", ptx, re.MULTILINE))


def count(ptx, prefix, suffix=""):
    found = instructions(ptx).items()
    return sum(n for name, n in found if name.startswith(prefix) and suffix in name)


def assert_is_lean(ptx):
    assert "malloc" not in ptx
    assert not count(ptx, "ld.local")
    assert count(ptx, "st.global") == count(ptx, "st.global.v4.b32") > 0


@pytest.mark.parametrize(
    ("shape", "element", "transposed", "gathers"),
    [
        (GEMM, "f16", 0, False),
        ("gemm:3x200x64x256,bf16,nn,residual,gelu", "bf16", 0.5, False),
        ("gemm:64x64x256,tn", "f16", 1, False),
        ("conv:2x16x16x256,filters=64,kernel=1x1,stride=2", "f16", 0.5, False),
        ("conv:2x34x34x64,filters=64,kernel=3x3,bf16", "bf16", 0.5, False),
        ("conv:2x32x32x64,filters=64,kernel=3x3,pad=1,stride=2,nchw,bias", "f16", 0, True),
    ],
)
def test_the_ptx_holds_what_a_recipe_promises(shape, element, transposed, gathers):
    ptx = ptx_of(shape)
    assert_is_lean(ptx)
    # Each warp's 32x32 tile takes 8 mma.sync and 4 ldmatrix for each of a step's two slices.
    assert count(ptx, f"mma.sync.aligned.m16n8k16.row.col.f32.{element}.{element}.f32") == 16
    assert count(ptx, "ldmatrix") == 8 + 4  # the first slice also loads ahead of the loop
    assert count(ptx, "ldmatrix", ".trans") == transposed * 12
    assert count(ptx, "cp.async.cg.shared.global") == BASE.stages * (2 if gathers else 4)
    assert (count(ptx, "ld.global.nc.b16") >= 16) == gathers


@pytest.mark.parametrize(
    ("shape", "misaligned", "instruction"),
    [
        ("gemm:128x128x256,i8,dequant", Misaligned.gathered, "mma.sync.aligned.m16n8k32"),
        ("gemm:127x129x131,nn,residual", Misaligned.shifted, "shf.r"),
        ("gemm:128x130x132,nn", Misaligned.narrow, "cp.async.ca"),
    ],
)
def test_other_types_and_odd_sizes_stay_in_registers(shape, misaligned, instruction):
    ptx = ptx_of(shape, tile_k=64, misaligned=misaligned)
    assert count(ptx, instruction) and count(ptx, "ldmatrix") and not count(ptx, "ld.local")
    # A ragged row has no aligned vectors. Its stores are unrolled, so that they overlap.
    assert count(ptx, "st.global.b16") >= 8 or "i8" in shape
    assert not count(ptx, "st.global.v") or "i8" in shape


@pytest.mark.parametrize("stages", [1, 2, 6])
def test_the_pipeline_is_as_deep_as_its_stages_with_one_barrier_a_step(stages):
    ptx = ptx_of(GEMM, stages=stages, schedule=Schedule.sequential)
    assert set(re.findall(r"cp.async.wait_group\s+(\d+)", ptx)) == {str(max(stages - 2, 0))}
    assert count(ptx, "cp.async.cg") == 4 * stages
    (loop,) = (block for block in ptx.split("$L__BB") if "cp.async.wait_group" in block)
    assert count(loop, "bar.sync") <= 2 and (stages == 1 or "bar.sync" in loop)


@pytest.mark.parametrize(
    "change",
    [
        {"tail": Tail.peeled},
        {"schedule": Schedule.sequential},
        {"shared_layout": SharedLayout.padded},
        {"order": Order.transposed},
        {"cache": Cache.l1},
        {"subgroups_k": 2, "schedule": Schedule.sequential},
    ],
    ids=lambda change: next(iter(change)),
)
def test_every_knob_changes_the_kernel(change):
    assert ptx_of(GEMM, **change) != ptx_of(GEMM)
    assert_is_lean(ptx_of(GEMM, **change))


@pytest.mark.parametrize("name", FUSED)
def test_other_epilogues_take_a_recipe_and_never_call_malloc(name):
    (dispatch,) = inventory(saved(FUSED[name]), target=TARGET).dispatches
    spec = render_spec([SpecEntry(dispatch.problem, config_of(dispatch.problem))])
    ptx = compiled(dispatch.ir, spec)
    assert count(ptx, "ldmatrix") and "malloc" not in ptx


@pytest.mark.parametrize("size", [12, 14])
def test_an_epilogue_that_cannot_be_vectorized_never_calls_malloc(size):
    shape = f"conv:2x{size}x{size}x32,filters=20,kernel=3x3,pad=1,nchw,bias"
    ptx = ptx_of(shape, tile_m=48, tile_n=16, subgroups_m=3, subgroups_n=1)
    assert count(ptx, "st.global.b16") and "malloc" not in ptx


@pytest.mark.parametrize(("precision", "passes"), [(Precision.tf32, 1), (Precision.tf32x3, 3)])
def test_f32_reaches_the_tensor_cores_only_as_allowed(precision, passes):
    shape = "gemm:128x128x256,f32,nn"
    assert best_recipes(space_of(shape, TARGET), 1) == []
    space = space_of(shape, TARGET, Allowed(True, precision))
    assert recipe_in(space.candidate(0).config).precision is precision
    assert (
        len(space)
        > len(ranks_with(space, pipeline="TileAndFuseScalar"))
        == len(space_of(shape, TARGET))
    )
    ptx = ptx_of(shape, precision=precision)
    assert count(ptx, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32") == 32 * passes
    assert count(ptx, "cvt.rna.tf32")
    assert_is_lean(ptx)


def test_the_steps_follow_the_installed_pipeline():
    """When this fails, IREE's `TileAndFuse` has changed, and the steps may need to follow it."""
    small = "gemm:16x16x32"
    best = ranks_with(space_of(small, TARGET, PLAIN), pipeline="TileAndFuse")[0]
    config = space_of(small, TARGET, PLAIN).candidate(best).config
    Path("spec.mlir").write_text(spec_of(small, TARGET, config))
    flags = trial_flags(Toolchain(TARGET), Path("spec.mlir"))
    command = [executable(), "-", *flags, "--mlir-print-ir-after-all", "-o=kernel.vmfb"]
    command.append("--compile-to=executable-targets")
    dumps = subprocess.run(command, input=harness_of(small, TARGET), capture_output=True, text=True)
    stock = iter(re.findall(r"IR Dump After \S+ ([a-z0-9-]+)(?:\{(.*)\})?", dumps.stderr))

    ordered = steps.TILE, *(step for step in steps.AFTER_MAIN_LOOP if step != steps.WALK_COLUMNS)
    for action in (action for step in ordered for action in step.actions):
        if isinstance(action, steps.Pass) and action.name not in ("canonicalize", "cse"):
            wanted = {f"{k}={v}".lower() for k, v in action.options.items()}
            found = (
                name == action.name and wanted <= {*options.split()} for name, options in stock
            )
            assert any(found), f"{action} is gone, or has moved"


def test_a_spec_holds_each_distinct_recipe_once_and_names_its_iree():
    shapes = "gemm:128x128x256", "gemm:256x128x256", "gemm:128x128x512"
    problems = [dispatch_of(shape, TARGET).problem for shape in shapes]
    spec = render_spec([SpecEntry(problem, config_of(problem)) for problem in problems])
    assert len(set(re.findall(r"codegen_spec = (@\w+)", spec))) == spec.count("util.func") == 2
    assert spec.count("named_sequence @bufferize") == 1
    assert f'iree_tune.iree_version = "{iree_version()}"' in spec
    assert count(compiled(dispatch_of(shapes[1], TARGET).ir, spec), "ldmatrix")


def test_recipes_are_on_by_default_and_no_recipes_gives_plain_configs(invoke):
    def emitted(*options):
        arguments = "candidates", GEMM, f"--target={TARGET}", "--limit=1", "--emit=specs", "--json"
        (best,) = json.loads(invoke(*arguments, *options).stdout)["candidates"]
        return best["knobs"]["pipeline"], Path(best["spec"]).read_text()

    assert emitted()[0] == "Recipe"
    pipeline, spec = emitted("--no-recipes")
    assert pipeline == "TileAndFuse" and "recipe" not in spec and "iree_version" not in spec
    assert "Only a recipe" in invoke("tune", GEMM, "--no-recipes", "--allow-tf32", code=2).stderr


@pytest.mark.parametrize(
    ("shape", "target"),
    [(GEMM, "gfx942"), (GEMM, "sm_75"), ("gemm:64x64x8", TARGET)],
)
def test_no_recipe_is_offered_where_none_could_work(shape, target):
    assert len(space_of(shape, target)) == len(space_of(shape, target, PLAIN))


def test_no_recipe_is_offered_for_an_input_that_starts_within_its_buffer():
    (dispatch,) = inventory(saved(SLICED), target=TARGET).dispatches
    assert best_recipes(build_space(dispatch.problem, target_of(TARGET), BY_DEFAULT), 1) == []


def test_a_compiler_on_which_recipes_do_not_work_is_found_out():
    builder = KernelBuilder(Toolchain(TARGET), Compiler(), Path.cwd())
    problem, space = dispatch_of(GEMM, TARGET).problem, space_of(GEMM, TARGET)

    def try_spec(spec):
        kernel = builder.build(harness_of(GEMM, TARGET), spec)
        return kernel if isinstance(kernel, Failure) else None

    def without_a_pass(spec):
        return try_spec(replaced(spec, "iree-eliminate-empty-tensors", "a-pass-that-is-gone"))

    assert recipe_fault(problem, space, try_spec) is None
    assert "a-pass-that-is-gone" in recipe_fault(problem, space, without_a_pass)
    unwritable = Space(space.knobs, space.points, space.estimate_us, lambda _: ir.NoSuchAttr)
    assert "its bindings cannot write one" in recipe_fault(problem, unwritable, try_spec)
