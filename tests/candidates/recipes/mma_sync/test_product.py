"""Runs generated main loops on the emulator, which needs no GPU."""

import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from iree.compiler import ir

from candidates import mlir
from candidates.allowed import Precision
from candidates.recipes.kernel.emit import Index
from candidates.recipes.mma_sync.product.recipe import (
    Misaligned,
    ProductRecipe,
    Schedule,
    Tail,
    route_of,
)
from candidates.space import Order, SharedLayout
from candidates.spaces.recipes import recipe_space
from tests.support.gpu_emulator import EmulationError
from tests.support.main_loops import (
    SEEDS,
    TARGET,
    TF32_PRECISIONS,
    assert_a_drawn_workgroup_is_right,
    assert_right,
    emulate,
    examples,
    problem_of,
)
from tests.support.programs import dispatch_of, target_of

TYPES = st.sampled_from(["f16", "bf16", "f32"])
GEMM_LAYOUTS = ["nt", "nn", "tn", "tt"]

GEMM = "gemm:40x32x256"
RECIPE = ProductRecipe(
    tile_m=32,
    tile_n=32,
    tile_k=64,
    subgroups_m=2,
    subgroups_n=1,
    subgroups_k=2,
    stages=3,
    schedule=Schedule.sequential,
    tail=Tail.unpeeled,
    shared_layout=SharedLayout.swizzled,
    order=Order.default,
    precision=Precision.native,
)


def sizes(*choices):
    return st.tuples(*map(st.sampled_from, choices)).map(lambda drawn: "x".join(map(str, drawn)))


@pytest.mark.parametrize("layout", GEMM_LAYOUTS)
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
@examples(3)
@given(mnk=sizes([32, 48, 64], [24, 32, 64], [96, 128, 192]), seed=SEEDS)
def test_gemm(dtype, layout, mnk, seed):
    assert_a_drawn_workgroup_is_right(seed, f"gemm:{mnk},{dtype},{layout}")


@examples(8)
@given(sizes([2, 3], [24, 32], [16, 40], [64, 96]), TYPES, st.sampled_from(GEMM_LAYOUTS), SEEDS)
def test_batch_gemm(bmnk, dtype, layout, seed):
    assert_a_drawn_workgroup_is_right(seed, f"gemm:{bmnk},{dtype},{layout}")


@pytest.mark.parametrize("unsigned", [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize(
    "shape", ["gemm:48x32x128,i8,nt", "conv:1x8x8x32,filters=32,kernel=3,i8,nchw"]
)
@examples(1)
@given(seed=SEEDS)
def test_unsigned_bytes_count_as_positive(shape, unsigned, seed):
    """The convolution's filters are the instruction's rows, so its inputs change sides."""
    problem = problem_of(shape)
    body = dataclasses.replace(problem.body, unsigned=unsigned)
    assert_a_drawn_workgroup_is_right(seed, shape, dataclasses.replace(problem, body=body))


# Transposed, rows that fill whole chunks are copied and the others are gathered.
@pytest.mark.parametrize("layout", ["nt", "tn"])
@pytest.mark.parametrize("rows", [5, 8, 37, 56], ids="{}_rows".format)
@examples(2)
@given(dtype=TYPES, seed=SEEDS)
def test_a_last_tile_that_overhangs_the_rows(rows, layout, dtype, seed):
    shape = f"gemm:{rows}x16x64,{dtype},{layout}"
    assert_a_drawn_workgroup_is_right(seed, shape, among=lambda points: rows % points["tile_m"])


@pytest.mark.parametrize("layout", GEMM_LAYOUTS)
@pytest.mark.parametrize("misaligned", Misaligned, ids=lambda way: way.name)
@examples(2)
@given(sizes([2], [22, 44], [18, 36], [38, 76]), st.sampled_from([0, 1]), SEEDS)
def test_unaligned_sizes(layout, misaligned, even, oddness, seed):
    batch, *mnk = map(int, even.split("x"))
    mnk = [size + oddness * (misaligned is not Misaligned.narrow) for size in mnk]
    shape = "gemm:{}x{}x{}x{},{}".format(batch, *mnk, layout)
    assert_a_drawn_workgroup_is_right(seed, shape, among=lambda p: p["misaligned"] == misaligned)


@examples(4)
@given(sizes([13, 37], [19, 41], [64, 72]), SEEDS)
def test_odd_rows_that_are_spaced_out_are_copied_in_whole_chunks(mnk, seed):
    shape = f"gemm:{mnk},tn"
    *inputs, result = (problem := problem_of(shape)).tensors
    spaced = (dataclasses.replace(operand, shape=(operand.shape[0], 48)) for operand in inputs)
    problem = dataclasses.replace(problem, tensors=(*spaced, result))
    assert {route_of(problem, role, Misaligned.gathered).copy_bytes for role in "mn"} == {16}
    assert_a_drawn_workgroup_is_right(seed, shape, problem)


@pytest.mark.parametrize("dtype", ["i8", "f8e4m3fn", "f8e5m2,rhs=f8e4m3fn"])
@examples(3)
@given(sizes([32, 21], [32, 19], [128, 68, 67]), st.sampled_from(["nt", "nt", "tn"]), SEEDS)
def test_inputs_of_one_byte(dtype, mnk, layout, seed):
    assert_a_drawn_workgroup_is_right(seed, f"gemm:{mnk},{dtype},{layout}")


@pytest.mark.parametrize("layout", ["nhwc", "nhwc,fhwc", "nchw"])
@pytest.mark.parametrize("direction", ["fwd", "bwd-data", "bwd-weight"])
@examples(2)
@given(
    image=st.sampled_from(["131", "8x8", "7x5", "3x4x4"]),
    channels=st.sampled_from(["16,filters=16", "8,filters=16,groups=2", "12,filters=6,groups=2"]),
    stride=st.integers(1, 2),
    seed=SEEDS,
)
def test_every_direction_rank_and_grouping(layout, direction, image, channels, stride, seed):
    shape = f"conv:3x{image}x{channels},kernel=3,pad=1,stride={stride},{layout},{direction}"
    if recipe_space(problem_of(shape), target_of(TARGET), Precision.native) is None:
        assert math.prod(problem_of(shape).nest.extents("k")) < 16
    else:
        assert_a_drawn_workgroup_is_right(seed, shape)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@examples(10)
@given(
    output=st.sampled_from([(4, 4), (2, 8), (3, 16)]),
    kernel=st.sampled_from([(3, 3), (2, 2), (2, 3), (3, 4)]),
    stride=st.tuples(st.integers(1, 2), st.integers(1, 3)),
    dilation=st.tuples(st.integers(1, 2), st.integers(1, 2)),
    channels=st.sampled_from([4, 5, 6, 16]),
    filters=st.sampled_from([16, 20, 32]),
    dtype=TYPES,
    seed=SEEDS,
)
def test_convolution(layout, output, kernel, stride, dilation, channels, filters, dtype, seed):
    height, width = (np.array(output) - 1) * stride + (np.array(kernel) - 1) * dilation + 1
    window = "kernel={}x{},stride={}x{},dilation={}x{}".format(*kernel, *stride, *dilation)
    shape = f"conv:2x{height}x{width}x{channels},filters={filters},{window},{dtype},{layout}"
    assert_a_drawn_workgroup_is_right(seed, shape)


@pytest.mark.parametrize(
    "shape",
    [
        "conv:4x9x9x16,filters=32,kernel=3x3,nhwc",
        "conv:2x16x16x16,filters=20,kernel=3x3,nchw",
        "conv:1x1x102x16,filters=16,kernel=1x3",
        "gemm:20x77x64,nt",
        "gemm:20x77x64,f32,nn",
    ],
)
@examples(3)
@given(seed=SEEDS)
def test_a_tile_that_is_padded_to_whole_instructions(shape, seed):
    assert_a_drawn_workgroup_is_right(seed, shape)


@pytest.mark.parametrize(
    "shape",
    [
        "gemm:1x32x64",
        "conv:1x8x8x32,filters=16,kernel=1x1",
        "conv:1x6x10x16,filters=24,kernel=3x3,nchw",
    ],
)
@examples(2)
@given(seed=SEEDS)
def test_real_dispatches_whose_unit_axes_iree_may_fold(shape, seed):
    assert_a_drawn_workgroup_is_right(seed, shape, dispatch_of(shape, TARGET).problem)


@pytest.mark.parametrize("tail", Tail, ids=lambda tail: tail.name)
@pytest.mark.parametrize("schedule", Schedule, ids=lambda schedule: schedule.name)
@examples(4)
@given(steps=st.integers(1, 3), spare=st.integers(1, 4), rows=st.sampled_from([32, 37]))
def test_a_k_loop_shorter_than_the_pipeline(schedule, tail, steps, spare, rows):
    shape = f"gemm:{rows}x32x{steps * RECIPE.tile_k},tn"
    recipe = dataclasses.replace(RECIPE, stages=steps + spare, schedule=schedule, tail=tail)
    assert_right(problem_of(shape), recipe)


@pytest.mark.parametrize("shared_layout", [SharedLayout.padded, SharedLayout.swizzled])
@pytest.mark.parametrize("chunks", [2, 4, 6, 8, 12])
def test_ldmatrix_has_no_bank_conflicts_at_any_width_of_row(shared_layout, chunks):
    width = 8 * chunks
    shape = f"gemm:32x{width}x{width},nn"
    tiles = {"tile_n": width, "tile_k": width, "subgroups_k": 1, "stages": 1}
    recipe = dataclasses.replace(RECIPE, **tiles, shared_layout=shared_layout)
    assert_right(problem_of(shape), recipe)


def test_tf32_rounds_to_nearest_and_tf32x3_is_far_closer_to_f32():
    shape = "gemm:32x32x128,f32"

    def relative_error(precision):
        recipe = dataclasses.replace(RECIPE, precision=precision)
        outcome, exact = emulate(problem_of(shape), recipe, sample=np.random.Generator.random)
        return np.abs(outcome.sums / exact - 1).max()

    tf32, tf32x3 = map(relative_error, TF32_PRECISIONS)
    # Cutting bits off these positive operands would make every sum about 7e-4 too small.
    assert 2e-5 < tf32 < 2e-4
    assert tf32x3 < tf32 / 100


def emulate_mutant(name, change, positions=slice(None), **knobs):
    """Runs the main loop after changing those of its ops that have this name."""

    def mutate(function):
        for op in list(mlir.nested_ops(function, name))[positions]:
            change(op)

    recipe = dataclasses.replace(RECIPE, **knobs)
    return emulate(problem_of(GEMM), recipe, mutate=mutate)[0]


def erase(op):
    op.erase()


def bypass(op):
    op.result.replace_all_uses_with(op.operands[0])


@pytest.mark.parametrize(
    ("knobs", "position", "message"),
    [
        ({}, 0, "read with no barrier after a write"),
        ({}, 1, "write with no barrier after a read"),
        ({}, 2, "read with no barrier after a write"),
        ({}, 3, "read with no barrier after a write"),
        ({"stages": 1}, 1, "write with no barrier after a read"),
        ({"schedule": Schedule.interleaved}, 0, "read with no barrier after a write"),
        ({"schedule": Schedule.interleaved}, 1, "read with no barrier after a write"),
    ],
)
def test_a_dropped_barrier_is_caught(knobs, position, message):
    with pytest.raises(EmulationError, match=message):
        emulate_mutant("nvvm.barrier", erase, slice(position, position + 1), **knobs)


@pytest.mark.parametrize("schedule", Schedule, ids=lambda schedule: schedule.name)
def test_a_loosened_wait_is_caught(schedule):
    def loosen(wait):
        count = wait.attributes["n"]
        wait.attributes["n"] = ir.IntegerAttr.get(count.type, count.value + 1)

    with pytest.raises(EmulationError, match=r"read of a cp\.async not waited for"):
        emulate_mutant("nvvm.cp.async.wait.group", loosen, slice(-1, None), schedule=schedule)


def test_a_copy_that_is_never_committed_is_not_waited_for():
    with pytest.raises(EmulationError, match="not waited for"):
        emulate_mutant("nvvm.cp.async.commit.group", erase, stages=1)


def test_overhanging_rows_that_are_not_clamped_are_caught():
    with pytest.raises(EmulationError, match="outside the operand's buffer"):
        emulate_mutant("arith.minui", bypass)


def test_an_allocation_that_is_one_byte_short_is_caught():
    def shrink(allocation):
        pool = allocation.result.type
        short = [pool.shape[0] - 1]
        allocation.result.set_type(
            ir.MemRefType.get(short, pool.element_type, memory_space=pool.memory_space)
        )

    with pytest.raises(EmulationError, match="outside shared memory"):
        emulate_mutant("memref.alloc", shrink)


@pytest.mark.parametrize(
    ("name", "memory"),
    [("nvgpu.device_async_copy", "the operand's buffer"), ("nvgpu.ldmatrix", "shared memory")],
)
def test_a_misaligned_access_is_caught(name, memory):
    def shift_source(op):
        with ir.InsertionPoint(op):
            op.operands[len(op.operands) - 1] = Index.of(1).value()

    with pytest.raises(EmulationError, match=f"misaligned access to {memory}"):
        emulate_mutant(name, shift_source, slice(-1, None))


def test_shared_memory_that_nothing_wrote_reads_as_nan():
    assert np.isnan(emulate_mutant("nvgpu.device_async_copy", erase).sums).all()


def test_rows_that_are_not_swizzled_have_bank_conflicts():
    assert emulate_mutant("arith.xori", bypass).bank_conflicts > 0


def test_an_unknown_op_is_an_error():
    def add_a_trap(op):
        ir.Operation.create("llvm.intr.trap", ip=ir.InsertionPoint(op))

    with pytest.raises(EmulationError, match=r"unknown op.*llvm\.intr\.trap"):
        emulate_mutant("util.return", add_a_trap)
