"""What the sanitizer's benchmark can be held to without a GPU."""

import itertools
import random
import re

import pytest

from benchmarks.sanitizer import cases
from benchmarks.sanitizer.cases import Family, Tool
from benchmarks.sanitizer.report import Report
from benchmarks.sanitizer.watched import FINISHED, WRONG
from tests.support.programs import inventory, target_of
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import Kernel, KernelBuilder
from tuner.compiler.toolchain import Toolchain

NO_RACE = "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"
RACE = "========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)"
STRAY = "========= Invalid __global__ read of size 16 bytes\n========= ERROR SUMMARY: 48 errors"


def builder_for(shape, folder):
    """The shape's problem, and a function that gives a spec's PTX."""
    (dispatch,) = inventory(shape, target="sm_80", dims=[str(cases.DYNAMIC_SIZE)]).dispatches
    builder = KernelBuilder(Toolchain("sm_80"), Compiler(), folder)
    harness = build_harness(dispatch.ir, builder.toolchain, builder.compiler)

    def ptx(spec):
        kernel = builder.build(harness, spec)
        assert isinstance(kernel, Kernel), kernel
        return re.search(rb"\.version[^\0]*", kernel.binary)[0].decode()

    return dispatch.problem, ptx


def accesses(ptx):
    """Its accesses and what orders or bounds them. Two barriers in a row are as one."""
    found = re.findall(r"bar\.sync|wait_group\s+\d|\w+\.shared|ldmatrix|min\.u|max\.u", ptx)
    return [name for name, _ in itertools.groupby(found)]


@pytest.mark.parametrize("family", Family)
@pytest.mark.slow
def test_each_planted_fault_reaches_the_kernel_that_the_sanitizer_watches(family, tmp_path):
    problem, ptx = builder_for(cases.FAULTY_SHAPES[family], tmp_path)
    spec = cases.spec_of(problem, cases.faulty_recipe(problem))
    kernels = [ptx(spec), *(ptx(fault.planted_in(spec)) for fault in cases.FAULTS)]
    assert len({tuple(accesses(kernel)) for kernel in kernels}) == len(kernels)
    assert all(".entry kernel" in kernel for kernel in kernels)


@pytest.mark.parametrize("family", Family)
@pytest.mark.slow
def test_a_drawn_recipe_of_each_family_builds(family, tmp_path):
    problem, ptx = builder_for(cases.SHAPES[family][-1], tmp_path)
    recipes = cases.drawn_recipes(problem, target_of("sm_80"), random.Random(0))
    assert {2, 3} <= {recipe.stages for recipe in recipes}
    assert "mma.sync" in ptx(cases.spec_of(problem, recipes[-1]))


@pytest.mark.parametrize(
    ("tool", "lines", "names_a_fault", "is_clean"),
    [
        (Tool.racecheck, [FINISHED, NO_RACE], False, True),
        (Tool.racecheck, [FINISHED, RACE], True, False),
        (Tool.racecheck, [WRONG, FINISHED, NO_RACE], False, False),
        (Tool.racecheck, ["Error: process didn't terminate successfully", NO_RACE], False, False),
        (Tool.racecheck, [FINISHED], False, False),
        (Tool.memcheck, [FINISHED, "ERROR SUMMARY: 0 errors"], False, True),
        (Tool.memcheck, [WRONG, FINISHED, STRAY], True, False),
        (Tool.memcheck, ["Error: Device not supported", "ERROR SUMMARY: 1 error"], False, False),
    ],
)
def test_only_the_tools_report_catches_a_fault_and_only_a_whole_run_is_clean(
    tool, lines, names_a_fault, is_clean
):
    report = Report(tool, "\n".join(lines))
    assert (report.names_a_fault, report.is_clean) == (names_a_fault, is_clean)
