"""A store that someone else wrote can run no program, and write nothing beside the output."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from candidates.spaces import build_space
from tests.support.programs import (
    BY_DEFAULT,
    FUSED,
    GPU_TARGETS,
    INLINE_WEIGHTS,
    dispatch_of,
    inventory,
    saved,
    space_of,
    target_of,
)
from tests.support.wins import DB, GEMM, TARGET, save_win
from tuner.compiler.iree_compile import executable, iree_version
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Score, Trial
from tuner.specs.header import read_origin
from tuner.store import Conditions, Store
from tuner.store.untrusted.flags import HARMLESS_FLAGS, is_harmless
from tuner.store.untrusted.programs import why_unsafe_config, why_unsafe_dispatch

SHAPE = "gemm:8x16x8,f32,nn"


def store_with(config=None, name="x", **changes):
    conditions = Conditions(dispatch_of(SHAPE).ir, "host", (), "a CPU", "", iree_version())
    config = config or space_of(SHAPE).candidate(0).config
    with Store(DB) as store:
        dispatch_id = store.register(name, replace(conditions, **changes))
        trial = store.save(dispatch_id, Trial({}, config, Outcome.MEASURED, 1.0))
        store.save_win(dispatch_id, trial, Score(Timings(2, 1), "any"))


def files():
    return {path.name for path in Path().iterdir()} - {"cache", DB.name}


def test_a_stores_linker_runs_only_if_the_user_names_it_too(invoke):
    linker, mark = Path("linker").absolute(), Path("ran").absolute()
    linker.write_text(f"#!/bin/sh\ntouch '{mark}'\nexit 1\n")
    linker.chmod(0o755)
    flag = f"--iree-llvmcpu-embedded-linker-path={linker}"
    store_with(flags=(flag,))
    for command, code in (["export"], 2), (["dump", 1, "-o", "trial"], 0):
        assert flag in invoke(*command, "--db", DB, code=2).stderr
        assert files() == {"linker"}
        invoke(*command, "--db", DB, f"--flag={flag}", code=code)
        mark.unlink()


@pytest.mark.parametrize(
    "flag",
    [
        "--iree-hal-dump-executable-files-to=out",
        "-iree-llvmcpu-system-linker-path=sh",
        "--iree-llvmcpu-link-embedded=false",
        "--iree-llvmcpu-target-triple=wasm32-unknown-unknown",
        "--iree-hal-preprocess-executables-with=sh",
        "--iree-preprocessing-pass-pipeline=builtin.module(snapshot-op-locations{filename=x})",
        "--iree-preprocessing-pass-pipeline=builtin.module(cse{a={}),other(})",
        "--iree-opt-level=O3 -o=x",
        "--iree-opt-level=O3\n-o=x",
        "--iree-cuda-target-features=@flags.txt",
        "--a-flag-of-a-later-release",
        "@flags.txt",
        "-o=x",
        7,
    ],
)
def test_no_flag_is_taken_that_is_not_known(flag):
    assert not is_harmless(flag)


def test_the_usual_flags_are_taken():
    pipeline = (
        "builtin.module(util.func(iree-preprocessing-pad-to-intrinsics{pad-target-type=conv}))"
    )
    assert is_harmless("--iree-opt-level=O3") and is_harmless("--iree-opt-data-tiling")
    assert is_harmless(f"--iree-preprocessing-pass-pipeline={pipeline}")


def test_every_listed_flag_is_irees_and_takes_no_path():
    text = subprocess.check_output([executable(), "--help-list-hidden"], text=True)
    described = dict(re.findall(r"^ +--([\w-]+)(.*)", text, re.MULTILINE))
    assert described.keys() >= HARMLESS_FLAGS
    suspect = re.compile(r"\b(path to|files?|directory|linker|dump)\b", re.IGNORECASE)
    assert [name for name in HARMLESS_FLAGS if suspect.search(described[name])] == []


TARGETED = """module attributes {hal.device.targets = [#hal.device.target<"local", [
  #hal.executable.target<"llvm-cpu", "system-elf-x86_64", {link_embedded = false}>]>]} {"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@dispatch", '@"../../escaped"'),
        ("@kernel", r'@"..\2F..\2Fescaped"'),
        ("module {\n  flow", f"{TARGETED}\n  flow"),
        ("private @dispatch {", 'private @dispatch attributes {a = "/etc/hosts"} {'),
        ("  func.func @main", "  util.global private @g : i32\n  func.func @main"),
        ("  func.func @main", "  func.func private @other()\n  func.func @main"),
        ("    return %0", "    %c = arith.constant dense<1> : tensor<9xi8>\n    return %0"),
    ],
    ids=["path", "escaped path", "target", "file", "other op", "other function", "constant"],
)
def test_stored_ir_is_compiled_only_if_it_is_just_a_dispatch(invoke, old, new):
    assert old in dispatch_of(SHAPE).ir
    store_with(ir=dispatch_of(SHAPE).ir.replace(old, new))
    for command in ["export"], ["dump", 1, "-o", "a/b/trial"]:
        error = invoke(*command, "--db", DB, code=2).stderr
        assert re.search("its IR (holds|is not|does more)", error)
    assert files() == set()


def test_a_stored_config_may_name_no_file(invoke):
    config = space_of(SHAPE).candidate(0).config
    named = re.sub(r"(translation_info = .*)>>$", r'\1, {objects = "/tmp/a.o"}>>', config)
    store_with(config=named)
    for command in ["export"], ["dump", 1]:
        assert 'config holds "/tmp/a.o"' in invoke(*command, "--db", DB, code=2).stderr
    assert files() == set()
    assert why_unsafe_config('"text"') == "its config is no compilation_info"


def test_a_stored_target_is_no_flag(invoke):
    store_with(target="sm_80 -o=x")
    for command in ["export"], ["dump", 1]:
        assert "Unknown target" in invoke(*command, "--db", DB, code=2).stderr


def test_stored_names_stay_text(invoke):
    header = "\nTuning spec for host, written by iree-tune 1.\nApply with: --planted\n"
    save_win(GEMM, device=f"H100{header}")
    with Store(DB) as store:
        (win,) = store.wins()
        conditions = replace(win.dispatch.conditions, timer="other")
        named = store.register(f"../\x1b[2J{header}}}", conditions)
        store.save_win(named, store.save(named, win.trial), win.score)
    assert "\x1b" not in invoke("export", "--db", DB).output + invoke("trials", "--db", DB).output
    spec = Path("tuning_spec.mlir").read_text()
    assert read_origin(spec).toolchain.target == TARGET
    assert "\n// Apply with: --planted" not in spec
    invoke("dump", 2, "--db", DB, "-o", "trial")
    assert files() == {"tuning_spec.mlir", "trial"}


SHAPES = [
    "gemm:?x64x64,bias,gelu",
    "gemm:64x64x64,i8",
    "gemm:1x256x256,f32",
    "conv:1x18x18x32,filters=64,kernel=3x3",
]


@pytest.mark.parametrize("target", ["host", *GPU_TARGETS[::3]])
@pytest.mark.slow
def test_nothing_that_the_tuner_stores_is_refused(target):
    models = [saved(text, f"{i}.mlir") for i, text in enumerate([INLINE_WEIGHTS, *FUSED.values()])]
    on_gpus = ["attention:2x?x?x64,causal"] * (target != "host")
    for dispatch in inventory(*SHAPES, *on_gpus, *models, target=target).dispatches:
        assert why_unsafe_dispatch(dispatch.ir) is None
        space = build_space(dispatch.problem, target_of(target), BY_DEFAULT)
        for rank in range(0, len(space), len(space) // 8 + 1):
            assert why_unsafe_config(space.candidate(rank).config) is None
