"""A contraction's body is evaluated, matched and lowered as it is written."""

import functools
import itertools
import random
import re
from pathlib import Path

import iree.runtime
import numpy as np
import pytest
from iree.compiler import ir

from candidates import mlir
from candidates.rewrites.padding import Padding
from candidates.space import PIPELINE
from candidates.spaces import build_space
from candidates.spaces.recipes import best_recipes
from candidates.spec.soundness import why_unsound
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.bodies import (
    CONV,
    EXPONENTIALS,
    GEMM,
    HALVES,
    NEGATED,
    PRODUCT,
    SMALL,
    bytes_body,
    contraction,
)
from tests.support.programs import BY_DEFAULT, PLAIN, inventory, saved, target_of
from tuner.compiler.applied_configs import build_with_spec
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.program.element_types import BUFFER_TYPES
from tuner.program.slicing import read_program
from tuner.reference.interpreter import interpret

BYTES = ("i8", "i8", "i32")
BODIES = {
    "signed": (bytes_body(), BYTES),
    "unsigned": (bytes_body("extui", "extui"), BYTES),
    "unsigned lhs": (bytes_body("extui", "extsi"), BYTES),
    "unsigned rhs": (bytes_body("extsi", "extui"), BYTES),
    "zero point": (bytes_body(zero_point=17), BYTES),
    "product": (PRODUCT, HALVES),
    "negated": (NEGATED, HALVES),
    "exponentials": (EXPONENTIALS, HALVES),
}
# IREE takes a GEMM with a zero point for a reduction.
CASES = [each for each in itertools.product([GEMM, CONV], BODIES) if each != (GEMM, "zero point")]
CASES.remove((CONV, "exponentials"))


def random_body(rng, kind):
    """Casts of either sign, zero points, negation and scales, from constants and from operands."""
    total = rng.choice(["i32", "f32"])
    inputs = [rng.choice(["i8", "i16", "f16" if total == "f32" else "i8"]) for _ in range(2)]
    suffix, lines, names = total[0], [], (f"%v{i}" for i in itertools.count())
    scalars = []

    def emit(text):
        lines.append(f"{(name := next(names))} = {text}")
        return name

    def number():
        value = rng.choice([-17, -3, 2, 5, 128])
        value = f"{value / 4}" if total == "f32" else f"{value}"
        if rng.random() < 0.5:
            return emit(f"arith.constant {value} : {total}")
        scalars.append(value)
        return f"%s{len(scalars) - 1}"

    def changed(value):
        for op in rng.sample(["sub", "add", "mul", "neg", "max"], rng.randrange(3)):
            if op == "neg" and total == "f32":
                value = emit(f"arith.negf {value} : f32")
            elif op == "neg":
                value = emit(f"arith.subi {number()}, {value} : i32")
            else:
                name = {"maxi": "maxsi", "maxf": "maximumf"}.get(op + suffix, op + suffix)
                value = emit(f"arith.{name} {value}, {number()} : {total}")
        return value

    def factor(name, own):
        casts = ["extsi", "extui"] if total == "i32" else ["sitofp", "uitofp"]
        cast = "extf" if own == "f16" else rng.choice(casts)
        return changed(emit(f"arith.{cast} {name} : {own} to {total}"))

    factors = list(map(factor, ("%a", "%b"), inputs))
    rng.shuffle(factors)
    term = changed(emit(f"arith.mul{suffix} {', '.join(factors)} : {total}"))
    # IREE takes a GEMM that subtracts for a reduction, which is then skipped.
    last = [f"add{suffix} %sum, {term}", f"add{suffix} {term}, %sum", f"sub{suffix} %sum, {term}"]
    lines.append(f"%next = arith.{rng.choice(last[: 2 + (kind == CONV)])} : {total}")
    return "\n".join(lines), (*inputs, total), scalars


def on_cpu(program, inputs):
    binary = Compiler().run(program, Toolchain("host").flags)
    module = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync")
    return module.main(*inputs).to_host().copy()


@pytest.mark.parametrize("seed", range(32))
def test_the_reference_agrees_with_irees_cpu_backend_on_any_body(seed):
    rng, kind = random.Random(seed), (GEMM, CONV)[seed % 2]
    body, types, scalars = random_body(rng, kind)
    program = contraction(kind, body, types, SMALL, scalars)
    found = inventory(saved(program))
    (dispatch,) = *found.dispatches, *found.skipped
    numbers = np.random.default_rng(seed)
    buffers = [
        numbers.integers(-128, 128, each.shape).astype(BUFFER_TYPES[each.element_type])
        for each in dispatch.cases[0].arguments
    ]
    expected = on_cpu(program, buffers[:2])
    with mlir.context():
        module = ir.Module.parse(dispatch.ir)
        interpret(read_program(module).function, buffers, {})
    slack = 1e-5 * np.abs(expected).max() if types[2] == "f32" else 0
    np.testing.assert_allclose(buffers[2], expected, rtol=0, atol=slack, err_msg=body)


@functools.cache
def problem_of(kind, name, target="sm_80"):
    (dispatch,) = inventory(saved(contraction(kind, *BODIES[name])), target=target).dispatches
    return dispatch.problem


def one_of_each_pipeline(problem, target, allowed=BY_DEFAULT):
    space = build_space(problem, target_of(target), allowed)
    _, ranks = np.unique(space.points[PIPELINE], return_index=True)
    return [space.candidate(int(rank)) for rank in ranks]


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_body_is_offered_only_what_computes_it(kind, name, target):
    problem = problem_of(kind, name, target)
    configs = [each.config for each in one_of_each_pipeline(problem, target)]
    is_signed, is_unsigned = name in ("signed", "product"), name.startswith("unsigned")
    has_recipes = any("recipe" in each for each in configs)
    assert has_recipes == (target == "sm_80" and (is_signed or is_unsigned))
    rewrites_body = any(re.search("mma_kind|use_igemm_convolution = true", e) for e in configs)
    has_intrinsic = target == "gfx942" or name == "product"
    assert rewrites_body == (is_signed and (has_intrinsic or kind == CONV))
    assert not any(why_unsound(problem, each) for each in configs)


def test_no_zeros_pad_a_sum_that_they_would_change():
    plain, other = problem_of(GEMM, "product"), problem_of(GEMM, "exponentials")
    assert Padding.applies_to(plain) and not Padding.applies_to(other)
    steps = build_space(other, target_of("sm_80"), PLAIN).points["tile_k"]
    assert not (other.nest.volume("k") % steps).any()


@pytest.mark.parametrize("kind", [GEMM, CONV])
@pytest.mark.parametrize("target", ["sm_80", "host"])
def test_an_entry_takes_its_own_body_alone(kind, target):
    names = [name for each, name in CASES if each == kind]
    model = "\n".join(contraction(kind, *BODIES[n], name=f"f{i}") for i, n in enumerate(names))
    dispatches = inventory(saved(model), target=target).dispatches
    assert len({each.problem for each in dispatches}) == len(names)
    builder = KernelBuilder(Toolchain(target), Compiler(), Path.cwd())
    for dispatch in dispatches:
        config = build_space(dispatch.problem, target_of(target), BY_DEFAULT).candidate(0).config
        spec = render_spec([SpecEntry(dispatch.problem, config)])
        build = build_with_spec(builder, model, spec, "--compile-to=executable-configurations")
        assert list(build.applied) == [dispatch.sites[0].executable]


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("signed", "s8.s8"),
        ("unsigned", "u8.u8"),
        ("unsigned lhs", "u8.s8"),
        ("unsigned rhs", "s8.u8"),
    ],
)
def test_each_sign_has_its_own_instruction(name, types):
    problem = problem_of(GEMM, name)
    space = build_space(problem, target_of("sm_80"), BY_DEFAULT)
    spec = render_spec([SpecEntry(problem, space.candidate(*best_recipes(space, 1)).config)])
    builder = KernelBuilder(Toolchain("sm_80"), Compiler(), Path.cwd())
    binary = builder.compile(contraction(GEMM, *BODIES[name]), spec, ())
    assert set(re.findall(rb"mma\.sync\S+\.s32\.(\S+)\.s32", binary)) == {types.encode()}


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.parametrize(("kind", "name"), [each for each in CASES if BODIES[each[1]][1] == BYTES])
def test_a_signed_ops_fast_configs_are_unsound_for_any_other_body(kind, name, target):
    signed, other = problem_of(kind, "signed", target), problem_of(kind, name, target)
    configs = (each.config for each in one_of_each_pipeline(signed, target))
    fast = [each for each in configs if re.search("recipe|mma_kind|convolution = true", each)]
    assert {why_unsound(other, each) is None for each in fast} == {name == "signed"}
