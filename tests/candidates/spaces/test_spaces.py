import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from candidates.spaces import build_space
from tests.support.programs import (
    GPU_TARGETS,
    PLAIN,
    build,
    dispatch_of,
    gemm_problem,
    inventory,
    ranks_by_form,
    ranks_with,
    saved,
    space_of,
    spec_of,
    target_of,
)
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.device.workload import KernelTime

pytestmark = pytest.mark.slow

GEMM = "gemm:512x640x1280,bias"
NHWC = "conv:2x34x34x320,filters=640,kernel=3x3"
NCHW = "conv:2x32x32x320,filters=640,kernel=3x3,pad=1,nchw"
DEPTHWISE = "conv:2x16x16x48,filters=48,kernel=3x3,groups=48"
GROUPED = "conv:2x10x10x64,filters=64,kernel=3x3,groups=8"


def assert_all_apply(shape, target, ranks):
    configs = [space_of(shape, target).candidate(rank).config for rank in ranks]
    default = build(shape, target)
    with ThreadPoolExecutor(2) as pool:
        # Some direct convolutions for RDNA take most of a minute to compile.
        kernels = list(pool.map(lambda config: build(shape, target, config, 300), configs))
    for config, kernel in zip(configs, kernels, strict=True):
        assert isinstance(kernel, Kernel), f"{config}: {kernel}"
    assert any(kernel != default for kernel in kernels)


def best_and_random(space, count):
    return [0, *random.Random(0).sample(range(len(space)), count)]


@pytest.mark.parametrize("target", [*GPU_TARGETS, "host"])
@pytest.mark.parametrize("shape", [GEMM, NHWC, NCHW])
def test_candidates_compile_on_every_target(shape, target):
    assert_all_apply(shape, target, best_and_random(space_of(shape, target), 3))


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.parametrize(
    "shape",
    [
        "gemm:4x256x384x512,bf16,tn",
        "gemm:77x1000x520,nn,gelu",
        "gemm:2x1280x320",
        "gemm:256x384x128,f32,tt",
        "gemm:256x256x256,i8",
        "gemm:12x197x197x64,f32",
        "conv:1x61x61x4,filters=32,kernel=3x3,stride=2,nchw",
    ],
)
def test_other_layouts_types_and_odd_sizes_compile(shape, target):
    assert_all_apply(shape, target, best_and_random(space_of(shape, target), 3))


def telling_ranks(space, name, value):
    """A hint of waves shows only where it takes registers away."""
    ranks, points = ranks_with(space, **{name: value}), space.points
    if name != "waves_per_eu":
        return ranks
    subgroups = points["subgroups_m"] * points["subgroups_n"]
    return ranks[
        np.argsort(-(points["tile_m"] / subgroups * points["tile_n"])[ranks], kind="stable")
    ]


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_every_value_of_every_choice_changes_the_binary(target):
    space = space_of(GEMM, target, PLAIN)
    for knob in space.knobs:
        if knob.name.startswith(("tile_", "subgroups_")):
            continue
        first, *others = (knob.value(code) for code in np.unique(space.points[knob.name]))
        for value in others:
            pairs = (
                (rank, space.rank_of({**space.knobs_at(rank), knob.name: first}))
                for rank in telling_ranks(space, knob.name, value)
            )
            twins = (pair for pair in pairs if pair[1] is not None)
            # LLVM may reach the same code with or without a hint, so a few pairs get a chance.
            for _, pair in zip(range(8), twins, strict=False):
                changed, base = (build(GEMM, target, space.candidate(r).config) for r in pair)
                assert isinstance(changed, Kernel), (knob.name, value, changed)
                if changed != base:
                    break
            else:
                pytest.fail(f"{knob.name}={value} changes nothing")


@pytest.mark.parametrize(
    ("loads", "target", "instruction"),
    [
        ("cache_swizzled", "gfx942", "s_or_b32 .*, 0x42000000"),  # bit 30, and rows of 512 bytes
        ("direct_to_lds", "gfx950", "buffer_load_dwordx4 .* lds"),
    ],
)
def test_a_kind_of_load_reaches_the_assembly_and_needs_whole_tiles(loads, target, instruction):
    shape = "gemm:128x128x256"
    space, builder = space_of(shape, target), KernelBuilder(Toolchain(target), Compiler(), Path())
    spec = spec_of(shape, target, space.candidate(ranks_with(space, loads=loads)[0]).config)
    dump = f"--iree-hal-dump-executable-intermediates-to={Path.cwd()}"
    builder.compile(dispatch_of(shape, target).ir, spec, [dump])
    assert re.search(instruction, next(Path().glob("*.rocmasm")).read_text())
    padded = build_space(gemm_problem(100, 100, 250, "nt", "f16"), target_of(target), PLAIN)
    assert padded.values_of("loads") == ["plain"]


@pytest.mark.parametrize(("shape", "target"), [(GEMM, "sm_80"), (NHWC, "sm_80"), (NCHW, "gfx942")])
def test_both_pipelines_are_offered(shape, target):
    space = space_of(shape, target)
    pipelines = ("TileAndFuse", "VectorDistribute")
    assert_all_apply(
        shape, target, [ranks_with(space, pipeline=pipeline)[0] for pipeline in pipelines]
    )


@pytest.mark.parametrize("window", ["stride=2", "stride=1x2,nchw", "dilation=2"])
def test_every_pipeline_offered_for_a_window_compiles(window):
    shape = f"conv:2x64x64x64,filters=64,kernel=3x3,pad={2 if 'dil' in window else 1},{window}"
    forms = ranks_by_form(space_of(shape, "gfx942"))
    assert_all_apply(shape, "gfx942", [ranks[0] for ranks in forms.values()])


@pytest.mark.parametrize(
    ("shape", "target", "knobs"),
    [
        (DEPTHWISE, "sm_80", {"pipeline": "TileAndFuseDirect", "vector_g": 4}),
        ("conv:?x9x9x32,filters=32,kernel=3x3", "gfx942", {"pipeline": "TileAndFuseDirect"}),
        (GROUPED, "gfx942", {"convolution": "implicit_gemm", "tile_g": 4, "subgroups_g": 2}),
        ("gemm:4x256x1000,bf16", "sm_80", {"pipeline": "VectorDistributeScalar"}),
        ("gemm:2x512x512,nn,weights=i8", "gfx942", {"pipeline": "VectorDistributeScalar"}),
    ],
)
def test_what_suits_no_matrix_core_tile_has_points_of_its_own(shape, target, knobs):
    assert_all_apply(shape, target, ranks_with(space_of(shape, target), **knobs)[:1])


def test_a_direct_convolution_that_leaves_pixels_unread_is_not_padded():
    shape = "conv:32x14x14x32,filters=32,kernel=3x3,pad=1,stride=2,bwd-weight"
    space = space_of(shape, "gfx942")
    assert len(ranks_with(space, convolution="direct", tile_k=32))
    assert not len(ranks_with(space, convolution="direct", tile_k=64))


@pytest.mark.parametrize("target", GPU_TARGETS)
def test_every_offered_intrinsic_compiles(target):
    shape = "gemm:128x128x256"
    _, ranks = np.unique(space_of(shape, target).points["intrinsic"], return_index=True)
    assert_all_apply(shape, target, ranks)


HWFC = """
func.func @main(%x: tensor<2x18x18x32xf16>, %w: tensor<3x3x64x32xf16>, %y: tensor<2x16x16x64xf32>)
    -> tensor<2x16x16x64xf32> {
  %r = linalg.generic {
    indexing_maps = [affine_map<(n, h, w, f, i, j, c) -> (n, h + i, w + j, c)>,
                     affine_map<(n, h, w, f, i, j, c) -> (i, j, f, c)>,
                     affine_map<(n, h, w, f, i, j, c) -> (n, h, w, f)>],
    iterator_types = ["parallel", "parallel", "parallel", "parallel",
                      "reduction", "reduction", "reduction"]}
      ins(%x, %w : tensor<2x18x18x32xf16>, tensor<3x3x64x32xf16>)
      outs(%y : tensor<2x16x16x64xf32>) {
  ^bb0(%a: f16, %b: f16, %sum: f32):
    %p = arith.extf %a : f16 to f32
    %q = arith.extf %b : f16 to f32
    %m = arith.mulf %p, %q : f32
    %s = arith.addf %sum, %m : f32
    linalg.yield %s : f32
  } -> tensor<2x16x16x64xf32>
  return %r : tensor<2x16x16x64xf32>
}"""


def test_the_forms_that_iree_miscompiles_are_not_offered():
    assert [*ranks_by_form(space_of(NCHW, "sm_80", PLAIN))] == [("TileAndFuse", "implicit_gemm")]
    (hwfc,) = inventory(saved(HWFC), target="sm_80").dispatches
    assert build_space(hwfc.problem, target_of("sm_80"), PLAIN).values_of("convolution") == [
        "direct"
    ]


GROUPED_FROM_BIAS = """
func.func @main(%x: tensor<1x4x8x16x16xf32>, %w: tensor<4x16x8x3x3xf32>, %b: tensor<64xf32>)
    -> tensor<1x4x16x14x14xf32> {
  %e = tensor.empty() : tensor<1x64x14x14xf32>
  %all = linalg.broadcast ins(%b : tensor<64xf32>) outs(%e : tensor<1x64x14x14xf32>)
      dimensions = [0, 2, 3]
  %bias = tensor.expand_shape %all [[0], [1, 2], [3], [4]] output_shape [1, 4, 16, 14, 14]
      : tensor<1x64x14x14xf32> into tensor<1x4x16x14x14xf32>
  %r = linalg.conv_2d_ngchw_gfchw ins(%x, %w : tensor<1x4x8x16x16xf32>, tensor<4x16x8x3x3xf32>)
      outs(%bias : tensor<1x4x16x14x14xf32>) -> tensor<1x4x16x14x14xf32>
  return %r : tensor<1x4x16x14x14xf32>
}"""


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_every_form_compiles_where_the_sums_start_from_a_bias(target):
    model = saved(GROUPED_FROM_BIAS, "from_bias.mlir")
    assert dispatch_of(model, target).problem.starts_from_bias
    forms = ranks_by_form(space_of(model, target))
    assert_all_apply(model, target, [ranks[0] for ranks in forms.values()])


def test_a_skinny_product_has_a_lane_along_k_for_each_subgroup():
    space = build_space(gemm_problem(2, 512, 512, "nt", "f16"), target_of("sm_80"), PLAIN)
    points = space.points.select(ranks_with(space, pipeline="VectorDistributeScalar"))
    assert points["subgroups_k"].max() > 1
    assert (points["subgroups_k"] <= points["lanes_k"]).all()


def test_intrinsics_come_from_the_target_with_their_virtual_forms():
    def offered(target):
        return next(
            knob.labels for knob in space_of(GEMM, target).knobs if knob.name == "intrinsic"
        )

    assert offered("sm_80") == ["NV_MMA_SYNC_F32_16x8x16_F16"]
    assert offered("gfx1201") == ["WMMAR4_F32_16x16x16_F16"]
    assert {"MFMA_F32_32x32x8_F16", "VMFMA_F32_16x16x32_F16"} < set(offered("gfx942"))
    assert "MFMA_F32_16x16x32_F16" in set(offered("gfx950")) - set(offered("gfx942"))


def test_a_register_tile_that_does_not_divide_the_rows_is_offered_and_right(open_measurer):
    shape = "gemm:64x32x16,f32,nn"
    (rank,) = ranks_with(space_of(shape), tile_m=24, tile_n=32, vector_m=6, vector_n=16, vector_k=1)
    kernel = build(shape, "host", space_of(shape).candidate(rank).config)
    plan, measurer = open_measurer(shape)
    with measurer.prepare(plan.inventory.dispatches[0], plan.checks) as benchmark:
        assert isinstance(
            measurer.runner.workers[0].measure(benchmark.sizes[0].workload, kernel.binary, 60),
            KernelTime,
        )


def test_the_ranking_fits_the_tile_to_the_problem():
    def best_tile(shape):
        knobs = space_of(shape, "sm_80").knobs_at(0)
        return knobs["tile_m"] * knobs["tile_n"]

    # A large product wants reuse; a small one wants enough workgroups for the whole chip.
    assert best_tile("gemm:4096x4096x4096") >= 128 * 64
    assert best_tile("gemm:128x1280x2048") <= 64 * 64


def test_rank_of_finds_only_points_of_the_space():
    space = space_of(GEMM, "gfx942")
    knobs = space.knobs_at(12345)
    assert space.rank_of(knobs) == 12345
    for change in ({"tile_m": 17}, {"tile_m": 2**40}, {"promote": "new"}, {"recipe": "x"}):
        assert space.rank_of({**knobs, **change}) is None


def test_the_implicit_gemm_of_a_convolution():
    nest = dispatch_of(NHWC, "sm_80").problem.gemm_nest
    assert [nest.volume(role) for role in "mnk"] == [2 * 32 * 32, 640, 9 * 320]
