"""What the cache serves is what reading the model afresh would give."""

import os
import pickle
import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from candidates.recipes.geometry.iterators import ReadOrder
from candidates.space import Order
from tests.support.programs import saved, target_of
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.extraction import extract
from tuner.extraction.cache import ExtractionCache, code_version, pack, unpack
from tuner.extraction.stages import Stages
from tuner.extraction.survey import CallOptions
from tuner.failures import Cause, Failure
from tuner.inputs import read_inputs
from tuner.program.dims import Dims
from tuner.shapes import parse_shape, shape_module

DYNAMIC = shape_module(parse_shape("gemm:?x64x64,bias"))


class CountingCache(ExtractionCache):
    """It keeps everything, and notes the settings of each reading of a model that it serves."""

    def __init__(self, folder=Path("cache"), **limits):
        super().__init__(folder, worth_keeping_s=0, **limits)
        self.served = []

    def get(self, program, settings, make, shared=None):
        made = []
        found = super().get(program, settings, lambda: made.append(1) or make(), shared)
        if shared and not made:
            self.served.append(settings)
        return found


def everything_in(model, cache, target="sm_80", compiler=Compiler, **call):
    stages = Stages(Toolchain(target), compiler(), cache)
    found = extract(read_inputs([model], Path()), stages, target_of(target), 1, CallOptions(**call))
    (own,) = found.models
    assert all(
        site.source is own.source for dispatch in found.everything for site in dispatch.sites
    )
    described = [
        vars(dispatch)
        | {
            name: list(map(vars, getattr(dispatch, name)))
            for name in ("cases", "awkward_cases", "other_cases")
        }
        for dispatch in found.everything
    ]
    return described, list(map(asdict, own.invocations)), own.weights, own.executables()


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    ["gemm:?x64x64,bias", "conv:1x9x9x8,filters=8,kernel=3x3,pad=1", "attention:2x64x64x64"],
)
def test_a_model_is_read_once(shape):
    model, cache = saved(shape_module(parse_shape(shape))), CountingCache()
    assert everything_in(model, cache) == everything_in(model, cache)
    assert len(cache.served) == 1


@pytest.mark.parametrize("member", [Cause.COMPILE_CRASH, Order(0), ReadOrder(1)])
def test_an_enum_is_kept_however_this_python_pickles_it(member, monkeypatch):
    by_name = getattr, (type(member), member.name)
    monkeypatch.setattr(type(member), "__reduce_ex__", lambda *_: by_name)
    assert unpack(pack(member, None), None) is member


@pytest.mark.slow
def test_whatever_changes_a_reading_has_it_read_again():
    model, cache = saved(DYNAMIC), CountingCache()
    weights = np.zeros((64, 64), "f2"), np.zeros(64, "f2")
    everything_in(model, cache)
    everything_in(model, cache, dims=Dims((64,)))
    everything_in(model, cache, "sm_89")
    everything_in(saved(DYNAMIC, "renamed.mlir"), cache)
    for rows in 8, 16:
        everything_in(model, cache, inputs=[np.zeros((rows, 64), "f2"), *weights])
    assert cache.served == []
    everything_in(model, cache)
    assert code_version() in cache.served[0]


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["executable-sources", "executable-configurations"])
def test_nothing_that_follows_from_a_killed_compile_is_kept(stage):
    class Killed(Compiler):
        def run(self, source, flags, *rest, **options):
            if f"--compile-to={stage}" in flags:
                return Failure(Cause.COMPILE_CRASH, "iree-compile died of SIGKILL.")
            return super().run(source, flags, *rest, **options)

    model, cache = saved(DYNAMIC), CountingCache()
    disturbed = everything_in(model, cache, compiler=Killed)
    assert everything_in(model, cache) == everything_in(model, ExtractionCache()) != disturbed


def test_the_codes_version_follows_its_modules_and_no_editors_files():
    module = Path("tuner/extraction/records.py").absolute()
    module.parent.mkdir(parents=True)

    def version_with(text):
        module.write_text(text)
        return code_version.__wrapped__(Path.cwd())

    before = version_with("one")
    module.with_name(".#records.py").symlink_to("nowhere")
    assert before == version_with("one") != version_with("two")


def test_an_invalidated_value_takes_with_it_only_what_is_made_of_it():
    store, serial_numbers = CountingCache(), iter(range(99))

    def get(name, make=lambda: next(serial_numbers)):
        return store.get(name, [], make).value

    get("whole", lambda: get("part", store.invalidate_pending))
    assert [get("other"), get("other"), get("part"), get("whole")] == [0, 0, 1, 2]


def test_the_cache_serves_only_the_same_bytes_and_flags():
    model, script, folder = Path(saved("one")), Path(saved("a", "script")), Path("cache")
    serial_numbers = iter(range(99))

    def get(*flags):
        return CountingCache(folder).get(model, flags, lambda: next(serial_numbers)).value

    assert [get(), get(), get("--x=script"), get("--x=script")] == [0, 0, 1, 1]
    script.write_text("another")
    assert get("--x=script") == 2
    model.write_text("two")
    assert get() == 3


class _MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-5],
        lambda data: data[:9] + bytes([data[9] ^ 1]) + data[10:],
        lambda _: b"",
        lambda _: zlib.compress(pickle.dumps((_MakesAFolder(), 1.0))),
    ],
    ids=["cut short", "altered", "empty", "no record"],
)
def test_a_damaged_file_costs_only_the_work(damage):
    CountingCache().get("program", [], lambda: "sound")
    (file,) = Path("cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert CountingCache().get("program", [], lambda: "afresh").value == "afresh"
    assert not Path("made").exists()


def test_a_full_cache_drops_only_its_own_files():
    saved("mine" * 1000, "notes.json")
    for program in "abc":
        CountingCache(Path.cwd(), max_bytes=1500).get(program, [], lambda: os.urandom(1000))
    assert len(list(Path.cwd().glob("*.extraction"))) == 1
    assert Path("notes.json").exists()
