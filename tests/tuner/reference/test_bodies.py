"""The reference evaluates an op's body as it is written."""

import itertools
import random

import iree.runtime
import numpy as np
import pytest
from iree.compiler import ir

from candidates import mlir
from tests.support.bodies import (
    CONV,
    GEMM,
    SMALL,
    contraction,
)
from tests.support.layouts import TARGET, online_attention
from tests.support.programs import inventory, saved
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.program.element_types import BUFFER_TYPES
from tuner.program.slicing import read_program
from tuner.reference.interpreter import interpret

pytestmark = pytest.mark.slow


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
        numbers.integers(-128, 128, argument.shape).astype(BUFFER_TYPES[argument.element_type])
        for argument in dispatch.cases[0].arguments
    ]
    expected = on_cpu(program, buffers[:2])
    with mlir.context():
        module = ir.Module.parse(dispatch.ir)
        interpret(read_program(module).function, buffers, {})
    slack = 1e-5 * np.abs(expected).max() if types[2] == "f32" else 0
    np.testing.assert_allclose(buffers[2], expected, rtol=0, atol=slack, err_msg=body)


def test_the_reference_goes_on_from_an_attentions_starting_values():
    program = online_attention(start=2.0, maximum=1.0, total=3.0)
    inputs = np.random.default_rng(0).uniform(-1, 1, (4, 4, 64, 64)).astype(np.float16)
    expected = on_cpu(program, inputs[:3])
    (dispatch,) = inventory(saved(program), target=TARGET).dispatches
    with mlir.context():
        module = ir.Module.parse(dispatch.ir)
        interpret(read_program(module).function, list(inputs), {})
    np.testing.assert_allclose(inputs[3], expected, atol=2e-3)
