import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from candidates.spaces.cpu import cpu_space
from candidates.spec.writer import SpecEntry, render_spec
from candidates.target import CpuTarget
from tests.support.programs import (
    gemm_problem,
    harness_of,
    ranks_with,
    space_of,
    spec_of,
    target_of,
)
from tuner.compiler.iree_compile import executable
from tuner.compiler.kernels import Kernel, trial_flags
from tuner.compiler.toolchain import Toolchain
from tuner.device.workload import KernelTime

pytestmark = pytest.mark.slow

NEON, AVX2, AVX512 = CpuTarget(16, 32, 8), CpuTarget(32, 16, 2), CpuTarget(64, 32, 64)
FORMS = ("plain", "masked", "blocked", "packed")
ODD_COLUMNS = "gemm:2x20x37x71,f32,nt,bias"
ODD_ROWS = "gemm:67x32x35,f16,tt"


def gemm_space(m, n, k, layout, target=AVX2):
    return cpu_space(gemm_problem(m, n, k, layout, "f32"), target)


def ranks_of_form(space, form):
    points = space.points
    packed = points["cache_k"] == points["vector_k"]
    masks = {
        "plain": (points["cache_k"] == 0) & (points["edges"] == 0),
        "masked": points["edges"] == 1,
        "blocked": (points["cache_k"] > 0) & ~packed,
        "packed": packed,
    }
    return np.flatnonzero(masks[form])


sizes = st.integers(1, 3000) | st.integers(1, 64).map(lambda count: 64 * count)
layouts = st.sampled_from(["nn", "nt", "tn", "tt"])


@settings(max_examples=40)
@given(sizes, sizes, sizes, layouts, st.sampled_from([NEON, AVX2, AVX512]), st.data())
def test_any_gemm_has_distinct_points_whose_tiles_nest(m, n, k, layout, target, data):
    space = gemm_space(m, n, k, layout, target)
    assert np.isfinite(space.estimate_us).all()
    assert space.estimate_us[0] > 0
    for form in FORMS:
        if not len(ranks := ranks_of_form(space, form)):
            continue
        rank = ranks[data.draw(st.integers(0, len(ranks) - 1))]
        knobs, config = space.knobs_at(rank), space.candidate(rank).config
        assert list(ranks_with(space, **knobs)) == [rank]
        is_exact = True
        for role, size in zip("mnk", (m, n, k), strict=True):
            for level in ("tile", "cache", "vector"):
                tile = knobs.get(f"{level}_{role}") or size
                assert tile <= size
                is_exact, size = is_exact and size % tile == 0, tile
        assert ("enable_loop_peeling" in config) == (not is_exact and form != "masked")
        assert not (is_exact and form == "masked")


def test_every_form_is_right_on_odd_sizes(open_measurer):
    forms = {ODD_COLUMNS: FORMS, ODD_ROWS: ["packed"]}
    plan, measurer = open_measurer(*forms)
    for dispatch in plan.inventory.dispatches:
        with measurer.prepare(dispatch, plan.checks) as benchmark:
            assert_best_and_random_points_are_right(measurer, benchmark, forms[dispatch.name])


def assert_best_and_random_points_are_right(measurer, benchmark, forms):
    problem = benchmark.dispatch.problem
    space, draw = cpu_space(problem, target_of("host")), random.Random(0)
    by_form = [ranks_of_form(space, form) for form in forms]
    for rank in [*(ranks[0] for ranks in by_form), *map(draw.choice, by_form)]:
        candidate = space.candidate(rank)
        spec = render_spec([SpecEntry(problem, candidate.config)])
        kernel = measurer.builder.build(benchmark.harness, spec)
        assert isinstance(kernel, Kernel), (candidate, kernel)
        assert kernel != benchmark.default
        result = measurer.runner.workers[0].measure(
            benchmark.sizes[0].workload, kernel.binary, 60, cutoff_us=0
        )
        assert isinstance(result, KernelTime), (candidate, result)


def vectorized_ir(shape, config):
    spec = Path("spec.mlir")
    spec.write_text(spec_of(shape, "host", config))
    flags = [
        *trial_flags(Toolchain("host"), spec),
        "--compile-to=executable-targets",
        "--mlir-print-ir-after=iree-codegen-optimize-tensor-insert-extract-slices",
    ]
    command, harness = [executable(), "-", *flags], harness_of(shape)
    return subprocess.run(command, input=harness, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(("shape", "cache_loop"), [(ODD_COLUMNS, "cache_n"), (ODD_ROWS, "cache_m")])
def test_a_packed_panel_is_read_outside_the_loop_over_rows(shape, cache_loop):
    space, width = space_of(shape), target_of("host").vector_bytes // 4
    rank = ranks_with(space, vector_m=2, vector_n=width, vector_k=24, cache_k=24)[0]
    assert space.knobs_at(rank)[cache_loop]
    text = vectorized_ir(shape, space.candidate(rank).config)
    read = re.search(rf"^( *)%\w+ = vector.transfer_read .*<(1x)?{width}x24xf", text, re.MULTILINE)
    product = re.search(r"^( *)%\w+ = vector.contract ", text, re.MULTILINE)
    assert len(read[1]) < len(product[1])


def test_the_ranking_fits_the_form_to_the_problem():
    assert 0 in ranks_of_form(gemm_space(1024, 1024, 512, "nt"), "packed")
    assert 0 in ranks_of_form(gemm_space(400, 1001, 333, "tt"), "packed")
    assert 0 in ranks_of_form(gemm_space(512, 1024, 8192, "nn"), "blocked")
    assert 0 in ranks_of_form(gemm_space(768, 768, 64, "nn"), "plain")


def test_full_register_tiles_are_offered_for_prime_sizes():
    assert len(ranks_with(gemm_space(499, 1531, 383, "nt"), vector_m=12, vector_n=8, vector_k=8))


def test_a_convolution_gets_no_cache_tiles_and_no_masks():
    space = space_of("conv:2x15x15x128,filters=20,kernel=3x3,f32")
    assert len(ranks_with(space, cache_m=0, cache_n=0, cache_k=0, edges="peeled")) == len(space)


def test_a_depthwise_convolution_has_its_groups_along_the_lanes_and_is_right(open_measurer):
    plan, measurer = open_measurer("conv:2x8x8x48,filters=48,kernel=3x3,groups=48,f32")
    (dispatch,) = plan.inventory.dispatches
    assert cpu_space(dispatch.problem, AVX2).knobs_at(0)["vector_n"] % 8 == 0
    with measurer.prepare(dispatch, plan.checks) as benchmark:
        assert_best_and_random_points_are_right(measurer, benchmark, ["plain"])
