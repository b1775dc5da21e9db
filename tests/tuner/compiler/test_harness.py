"""A stored win holds only its binary's digest, so the harness must keep giving the same bytes."""

import re
import textwrap

import pytest

from tests.support.stores import needs_the_releases_iree
from tuner.compiler.harness import Wiring, build_harness
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.layout import laid_out
from tuner.compiler.toolchain import Toolchain

pytestmark = pytest.mark.slow


def summing(count, size=8, name="main"):
    tensor = f"tensor<{size}xf32>"
    arguments = ", ".join(f"%x{i}: {tensor}" for i in range(count))
    sums = (f"%s{i} = arith.addf %s{i - 1}, %x{i} : {tensor}" for i in range(1, count))
    return f"""func.func @{name}({arguments}) -> {tensor} {{
      %s0 = arith.negf %x0 : {tensor} {" ".join(sums)} return %s{count - 1} : {tensor} }}"""


PROGRAMS = {
    "static": (summing(2), None),
    "twelve buffers": (summing(11), None),
    "dynamic": (summing(1, "?"), None),
    "three in turn": (
        summing(1, name="a") + summing(2, name="b") + summing(3, name="c"),
        Wiring(2, [[0, 2], [0, 2, 3], [0, 2, 3, 1]], [32, 32]),
    ),
}
EDITS = {
    "on one line": lambda code: " ".join(code.split()),
    "reflowed": lambda code: re.sub(r" (?=[%:!=])", "\n", code),
    "indented": lambda code: textwrap.indent(code, "\t"),
    "an argument a line": lambda code: re.sub(r"(@run\(|, (?=%view))", r"\1\n    ", code),
    "commented": lambda code: code.replace("\n", "\n// as arith.constant does\n"),
}


def harness(name, target):
    program, wiring = PROGRAMS[name]
    return build_harness(program, Toolchain(target), Compiler(), wiring)


def digest(text, target, scratch):
    return KernelBuilder(Toolchain(target), Compiler(), scratch).build(text, None).digest


@needs_the_releases_iree
@pytest.mark.parametrize(
    ("name", "target", "released"),
    [
        ("static", "sm_80", "e0eff8358c03edf5"),
        ("static", "gfx942", "bbbf2963594f1f12"),
        ("twelve buffers", "sm_80", "76579f9ff5db8893"),
        ("dynamic", "sm_80", "bebf1167d7a637f7"),
        ("three in turn", "sm_80", "419104f0c98350f2"),
    ],
)
def test_a_harness_gives_the_binary_that_the_release_did(name, target, released, tmp_path):
    assert digest(harness(name, target), target, tmp_path).startswith(released)


@pytest.mark.parametrize("edit", EDITS)
def test_the_layout_of_the_templates_does_not_reach_the_binary(edit, tmp_path):
    whole = harness("three in turn", "sm_80")
    start = whole.index("\nutil.global private @scratch")
    kernels, edited = whole[:start], EDITS[edit](whole[start:].removesuffix("}\n"))
    as_written, as_laid_out, original = (
        digest(text, "sm_80", tmp_path)
        for text in (f"{kernels}{edited}\n}}", f"{kernels}{laid_out(edited)}\n}}", whole)
    )
    assert as_written != as_laid_out == original
