"""`merge` and `show`."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from iree.compiler import ir

from candidates import mlir
from candidates.spaces.recipes import best_recipes
from candidates.spec.library.merging import merge
from candidates.spec.library.summary import summarize
from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import build, dispatch_of, harness_of, replaced, saved, space_of
from tests.support.specs import GUARD, config_of, nested, ours, sized, theirs, without_matchers
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.specs.header import read_origin, spec_header

pytestmark = pytest.mark.slow

GEMM, OTHER = "gemm:32x64x16,f32,nn", "gemm:64x32x16,f32,nn"
OUT = Path("merged.mlir")


@pytest.fixture
def merged(invoke):
    def run(*specs, options=(), code=0):
        paths = [saved(spec, f"{position}.mlir") for position, spec in enumerate(specs)]
        done = invoke("merge", *paths, "-o", OUT, "--json", *options, code=code)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def kernel(shape, spec, target="host"):
    return KernelBuilder(Toolchain(target), Compiler(), Path()).build(
        harness_of(shape, target), spec
    )


def test_the_first_entry_for_an_op_stays_and_applies(merged):
    first = ours(GEMM, header=spec_header(Toolchain("host"), "a CPU"))
    entries = {
        "same": (f"{GUARD}\n{sized(k=16, n=64, m=32)}", config_of(GEMM)),
        "turned": (sized(n=32, m=64, k=16), config_of(OTHER, 1)),
    }
    report = merged(first, theirs(entries, "main"), ours(OTHER, rank=2))
    (duplicate,), (conflict,) = report["duplicates"], report["conflicts"]
    assert duplicate["dropped"] == {"spec": "1.mlir", "entry": "same", "line": 7}
    assert (conflict["dropped"]["spec"], conflict["kept"]["entry"]) == ("2.mlir", "turned")
    text = OUT.read_text()
    assert kernel(GEMM, text) == build(GEMM, "host", config_of(GEMM))
    assert kernel(OTHER, text) == build(OTHER, "host", config_of(OTHER, 1))
    assert read_origin(text) == read_origin(first)
    assert [entry.comment for entry in summarize(text)] == [GEMM, ""]


def test_equal_names_for_other_recipes_are_kept_apart(merged):
    shapes, specs, expected = ("gemm:128x128x64,f16", "gemm:256x128x128,f16"), [], []
    for shape in shapes:
        space = space_of(shape, "sm_80")
        config = space.candidate(*best_recipes(space, 1)).config
        spec = render_spec([SpecEntry(dispatch_of(shape, "sm_80").problem, config)])
        name = config.partition("@")[2].split()[0].rstrip(",>")
        specs.append(replaced(spec, name, "lower"))
        expected.append(kernel(shape, specs[-1], "sm_80"))
    assert len(merged(*specs)["entries"]) == 2
    assert [kernel(shape, OUT.read_text(), "sm_80") for shape in shapes] == expected


def test_a_linked_spec_is_flattened(merged):
    parts = [
        theirs({"entry": (sized(m=m), config_of(s))}, "main") for m, s in [(32, GEMM), (64, OTHER)]
    ]
    merged(nested(*parts))
    assert [entry.name for entry in summarize(OUT.read_text())] == ["entry", "entry_2"]
    assert kernel(OTHER, OUT.read_text()) == build(OTHER, "host", config_of(OTHER))


@pytest.mark.parametrize("guards", [("", ""), ("", GUARD), (GUARD, ""), (GUARD, GUARD)])
def test_among_the_steps_of_a_spec_the_config_that_applied_still_does(merged, guards):
    entries = ({"entry": (f"{g}\n{sized(m=32)}", config_of(GEMM, r))} for r, g in enumerate(guards))
    spec = nested(*(theirs(entry, "main") for entry in entries))
    assert len(merged(spec)["conflicts"]) == 1
    assert kernel(GEMM, OUT.read_text()) == kernel(GEMM, spec)
    assert summarize(render_spec([], start=spec))[0].config == summarize(OUT.read_text())[0].config


def test_a_test_for_no_batch_counts_where_no_indexing_maps_imply_it(merged):
    def without_maps(**sizes):
        return re.sub(r",\s+indexing_maps = \[.*\] :", " :", sized(**sizes), count=1)

    entries = {"unbatched": without_maps(b="", m=32), "any_batch": without_maps(m=32)}
    spec = theirs({name: (tests, config_of(GEMM)) for name, tests in entries.items()})
    assert [entry["entry"] for entry in merged(spec)["entries"]] == [*entries]


ENTRIES = st.tuples(
    st.dictionaries(st.sampled_from("mnk"), st.sampled_from([16, 32]), max_size=3),
    st.integers(0, 1),
)


@settings(max_examples=60)
@given(st.lists(st.lists(ENTRIES, min_size=1, max_size=3), min_size=1, max_size=3))
def test_a_merge_drops_just_the_entries_that_could_never_apply(specs):
    def written(entries):
        parts = ((sized(**sizes), config_of(GEMM, rank)) for sizes, rank in entries)
        return theirs({f"e{position}": part for position, part in enumerate(parts)})

    kept, are_duplicates = [], []
    for sizes, rank in (entry for spec in specs for entry in spec):
        takers = [theirs_rank for wider, theirs_rank in kept if wider.items() <= sizes.items()]
        are_duplicates += [taker == rank for taker in takers[:1]]
        kept += [] if takers else [(sizes, rank)]
    result = merge(list(map(written, specs)), "")
    assert [dropped.is_duplicate for dropped in result.dropped] == are_duplicates
    assert [entry.config.text for entry in summarize(result.text)] == [
        config_of(GEMM, r) for _, r in kept
    ]
    assert merge([result.text, result.text], "").text == merge([result.text], "").text


def test_a_spec_to_start_from_keeps_an_entry_whose_sizes_are_only_swapped():
    start = theirs({"kept": (sized(n=32, m=64, k=16), config_of(OTHER))})
    spec = render_spec([SpecEntry(dispatch_of(GEMM).problem, config_of(GEMM))], start=start)
    assert [entry.name for entry in summarize(spec)][1:] == ["kept"]


def test_what_cannot_be_merged_is_refused_and_nothing_is_written(merged):
    for_cpu, for_gpu = (
        ours(GEMM, header=spec_header(Toolchain(name), "x")) for name in ("host", "sm_80")
    )
    assert "one target" in merged(for_cpu, for_gpu, code=2)
    assert "at line 3" in merged(for_cpu, without_matchers(config_of(GEMM)), code=2)
    plain = {"plain": (sized(m=32), config_of(GEMM))}
    mixed = theirs({"careful": (f"{GUARD}\n{sized(n=64)}", config_of(GEMM))} | plain, "main")
    assert "careful before it does not" in merged(nested(theirs(plain, "main"), mixed), code=2)
    assert "line 2" in merged(for_cpu, "module {\n  oops\n}", code=2)
    assert merged(for_cpu, ours(GEMM, rank=1), options=["--strict"], code=1)["output"] is None
    assert not OUT.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "bytecode"])
def test_show_gives_each_entrys_op_and_config(invoke, encoding):
    spec, path = ours(GEMM, "gemm:?x64x16,f32,nn"), Path("spec.mlir")
    if encoding == "bytecode":
        with mlir.context(), path.open("wb") as file:
            module = ir.Module.parse(spec)
            module.operation.write_bytecode(file)
    else:
        path.write_text(spec, encoding, newline="\r\n")
    static, dynamic = json.loads(invoke("show", path, "--json").stdout)["entries"]
    assert static["matches"] == "contraction f32xf32xf32 m=32 n=64 k=16"
    assert (static["config"], "m=?" in dynamic["matches"]) == (config_of(GEMM), True)
    heading, row, *_ = invoke("show", path).stdout.splitlines()
    assert heading.split()[:3] == ["Entry", "Line", "Matches"]
    assert all(text in row for text in (static["name"], static["matches"], "distribution = ["))


@pytest.mark.parametrize(
    ("old", "new"), [("\n", " \t\n"), ("\n", "\r\n"), ("//", "  //"), (" ", "\N{NO-BREAK SPACE}")]
)
def test_a_header_is_read_whatever_an_editor_did_to_its_spaces(old, new):
    toolchain = Toolchain("sm_80", ("--iree-opt-level=O3",))
    spec = render_spec([], spec_header(toolchain, "a GPU"))
    origin = read_origin(replaced(spec, old, new))
    assert (origin.toolchain, origin.device) == (toolchain, "a GPU")
