"""Runs a product's main loop on the emulator, beside what it should give."""

import dataclasses
import functools
import math
import random
from contextlib import contextmanager

import numpy as np
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from iree.compiler import ir

from candidates import mlir
from candidates.allowed import Precision
from candidates.problem.recognition import PRODUCTS, op_kind, recognize
from candidates.recipes.lowering import Lowering
from candidates.recipes.mma_sync.product.legality import Variant
from candidates.recipes.mma_sync.product.main_loop import build_main_loop
from candidates.recipes.mma_sync.product.recipe import (
    ProductRecipe,
)
from candidates.space.points import Points
from candidates.spaces.recipes import recipe_space
from tests.support.gpu_emulator import DTYPES, Workgroup
from tests.support.programs import target_of
from tuner.shapes import parse_shape, shape_module

TARGET = "sm_89"
LAST = -1
SEEDS = st.integers(0, 2**32)
TF32_PRECISIONS = [Precision.tf32, Precision.tf32x3]


@functools.cache
@mlir.context()
def problem_of(shape):
    """Skips the compile that finds the dispatch, which takes longer than emulating it."""
    module = ir.Module.parse(shape_module(parse_shape(shape)))
    (root,) = (op for op in mlir.nested_ops(module.operation) if op_kind(op) in PRODUCTS)
    return dataclasses.replace(recognize(root), reads_from_buffers=True)


def operands_of(problem, sample):
    rng, types = np.random.default_rng(0), (problem.types.lhs, problem.types.rhs)
    pairs = zip(problem.tensors, types, strict=False)
    return [sample(rng, tensor.shape).astype(DTYPES[dtype]) for tensor, dtype in pairs]


def small_integers(rng, sizes):
    """Every type holds them and f32 holds their sums, so the result is exact in any order."""
    return rng.integers(-8, 9, sizes)


def reference(problem, operands):
    loops = np.indices(problem.nest.sizes, sparse=True)

    def at(tensor):
        return tuple(sum(loops[i] * step for i, step in axis) for axis in tensor.subscripts)

    pairs = zip(operands, problem.tensors, strict=False)
    lhs, rhs = (
        (array.view("u1") if is_unsigned else array).astype(np.float64)[at(tensor)]
        for (array, tensor), is_unsigned in zip(pairs, problem.body.unsigned, strict=True)
    )
    every = list(range(len(loops)))
    return np.einsum(lhs, every, rhs, every, list(problem.tensors[2].loops))


def workgroup_slices(problem, recipe, workgroup):
    """What tiling gives a workgroup of the lhs, the rhs and the result."""
    sizes = np.array(problem.nest.sizes)
    tile = np.array(Lowering.of(problem, recipe).geometry.workgroup_tile)
    tile = np.where(tile, tile, sizes)
    grid = -(-sizes // tile)
    first = np.unravel_index(workgroup % math.prod(grid), grid) * tile
    last = np.minimum(first + tile, sizes) - 1

    def along(terms):
        start, end = (sum(at[loop] * factor for loop, factor in terms) for at in (first, last))
        return slice(start, end + 1)

    return [tuple(map(along, tensor.subscripts)) for tensor in problem.tensors]


@contextmanager
def main_loop(problem, recipe):
    with mlir.context():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            function = build_main_loop("main_loop", Lowering.of(problem, recipe).geometry, recipe)
        yield function


def emulate(problem, recipe, workgroup=LAST, sample=small_integers, mutate=None, start=0):
    """The outcome, and the sums that it should hold."""
    operands = operands_of(problem, sample)
    arrays = [*operands, reference(problem, operands)]
    *tiles, (result, slices) = zip(
        arrays, workgroup_slices(problem, recipe, workgroup), strict=True
    )
    with main_loop(problem, recipe) as function:
        if mutate:
            mutate(function)
        outcome = Workgroup(recipe.threads)
        outcome.call(function, [*tiles, (np.full_like(result, start), slices)])
    return outcome, start + result[slices]


def assert_right(problem, recipe, workgroup=LAST):
    outcome, expected = emulate(problem, recipe, workgroup, start=3)
    expected = expected.astype(DTYPES[problem.types.accumulator])
    np.testing.assert_array_equal(outcome.sums, expected, strict=True)
    assert outcome.bank_conflicts == 0
    point = Points.of_rows(list(vars(recipe)), [list(vars(recipe).values())])
    variant = Variant(problem, target_of(TARGET), recipe.precision, recipe.misaligned)
    assert [outcome.shared_bytes] == list(variant.shared_memory_bytes(point))


def assert_a_drawn_workgroup_is_right(seed, shape, problem=None, among=None):
    """Hypothesis's own first draws are the simplest, which would waste most of so few examples."""
    rng, problem = random.Random(f"{shape} {seed}"), problem or problem_of(shape)
    space = recipe_space(problem, target_of(TARGET), rng.choice(TF32_PRECISIONS))
    ranks = np.flatnonzero(among(space.points)) if among else np.arange(len(space))
    # Knob by knob, so that a value with few points is drawn about as often as any other.
    for knob in rng.sample(space.knobs, len(space.knobs)):
        codes = space.points[knob.name][ranks]
        ranks = ranks[codes == rng.choice(np.unique(codes).tolist())]
    recipe = ProductRecipe.of(space.knobs_at(ranks[0]))
    workgroup = rng.choice([LAST, rng.randrange(1000)])
    note(f"{shape}, workgroup {workgroup}: {recipe}")
    assert_right(problem, recipe, workgroup)


def examples(count):
    """Shrinking would take half a minute for each failure, of cases that are small already."""
    return settings(max_examples=count, phases=[Phase.generate])
