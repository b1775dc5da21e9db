"""What the cache serves is what reading the model afresh would give."""

import os
import pickle
import zlib
from dataclasses import asdict
from pathlib import Path

import pytest

from candidates.recipes.geometry.iterators import Access
from candidates.space import Order
from tests.support.programs import saved
from tuner import extraction
from tuner.compiler.iree_compile import Compiler
from tuner.extraction import cache, reading, records
from tuner.extraction.cache import Cache
from tuner.failures import Cause, Failure
from tuner.options import Options
from tuner.shapes import parse_shape, shape_module
from tuner.workspace.plan import make_plan

DYNAMIC = shape_module(parse_shape("gemm:?x64x64,bias"))


@pytest.fixture(autouse=True)
def _keep_everything(monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_KEEPING_S", 0)


@pytest.fixture
def surveys(monkeypatch):
    made, survey = [], reading.Survey
    monkeypatch.setattr(reading, "Survey", lambda *given: made.append(1) or survey(*given))
    return made


def everything_in(model, target="sm_80", **options):
    with make_plan([model], Options(target=target, **options), to_measure=False) as plan:
        found, (own,) = plan.inventory, plan.inventory.models
        dispatches = [*found.dispatches, *found.skipped]
        assert all(site.source is own.source for each in dispatches for site in each.sites)
        described = [
            vars(each)
            | {
                "cases": list(map(vars, each.cases)),
                "awkward_cases": None,
                "other_cases": [case.scalars for case in getattr(each, "other_cases", ())],
            }
            for each in dispatches
        ]
        return described, list(map(asdict, own.invocations)), own.weights, own.executables()


@pytest.mark.parametrize(
    "shape",
    ["gemm:?x64x64,bias", "conv:1x9x9x8,filters=8,kernel=3x3,pad=1", "attention:2x64x64x64"],
)
def test_a_model_is_read_once(shape, surveys):
    model = saved(shape_module(parse_shape(shape)))
    assert everything_in(model) == everything_in(model)
    assert len(surveys) == 1


@pytest.mark.parametrize("member", [Cause.COMPILE_CRASH, Order(0), Access(1)])
def test_an_enum_is_kept_however_this_python_pickles_it(member, monkeypatch):
    by_name = getattr, (type(member), member.name)
    monkeypatch.setattr(type(member), "__reduce_ex__", lambda *_: by_name)
    assert records.unpack(records.pack(member, None), None) is member


def test_whatever_changes_a_reading_has_it_read_again(surveys, monkeypatch):
    model = saved(DYNAMIC)
    inputs = ("8x64xf16", "64x64xf16", "64xf16")
    everything_in(model)
    everything_in(model, dim=("64",))
    everything_in(model, "sm_89")
    everything_in(saved(DYNAMIC, "renamed.mlir"))
    everything_in(model, input=inputs)
    everything_in(model, input=("16x64xf16", *inputs[1:]))
    monkeypatch.setattr(extraction, "code_version", lambda: "edited")
    everything_in(model)
    assert len(surveys) == 7


@pytest.mark.parametrize("stage", ["executable-sources", "executable-configurations"])
def test_nothing_that_follows_from_a_killed_compile_is_kept(stage, monkeypatch):
    model, run = saved(DYNAMIC), Compiler.run

    def killed(self, source, flags, *rest, **options):
        if f"--compile-to={stage}" in flags and "@probe" not in source:
            return Failure(Cause.COMPILE_CRASH, "iree-compile died of SIGKILL.")
        return run(self, source, flags, *rest, **options)

    with monkeypatch.context() as patches:
        patches.setattr(Compiler, "run", killed)
        disturbed = everything_in(model)
    assert everything_in(model) == everything_in(model, no_cache=True) != disturbed


def test_the_codes_version_follows_its_modules_and_no_editors_files(monkeypatch):
    module = Path("tuner/extraction/records.py").absolute()
    module.parent.mkdir(parents=True)
    monkeypatch.setattr(records, "__file__", str(module))

    def version_with(text):
        module.write_text(text)
        return records.code_version.__wrapped__()

    before = version_with("one")
    module.with_name(".#records.py").symlink_to("nowhere")
    assert before == version_with("one") != version_with("two")


def test_a_spoiled_value_takes_with_it_only_what_is_made_of_it():
    store, serial_numbers = Cache(Path("cache")), iter(range(99))

    def get(name, make=lambda: next(serial_numbers)):
        return store.get(name, [], make).value

    get("whole", lambda: get("part", store.spoil))
    assert [get("other"), get("other"), get("part"), get("whole")] == [0, 0, 1, 2]


def test_the_cache_serves_only_the_same_bytes_and_flags():
    model, script, folder = Path(saved("one")), Path(saved("a", "script")), Path("cache")
    serial_numbers = iter(range(99))

    def get(*flags):
        return Cache(folder).get(model, flags, lambda: next(serial_numbers)).value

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
    Cache(Path("cache")).get("program", [], lambda: "sound")
    (file,) = Path("cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert Cache(Path("cache")).get("program", [], lambda: "afresh").value == "afresh"
    assert not Path("made").exists()


def test_a_full_cache_drops_only_its_own_files(monkeypatch):
    monkeypatch.setattr(cache, "_MAX_BYTES", 1500)
    saved("mine" * 1000, "notes.json")
    for program in "abc":
        Cache(Path.cwd()).get(program, [], lambda: os.urandom(1000))
    assert len(list(Path.cwd().glob("*.extraction"))) == 1
    assert Path("notes.json").exists()
