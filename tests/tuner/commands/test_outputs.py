"""No command replaces a file of another kind."""

import json
import re
from pathlib import Path

import pytest
from iree.compiler import ir

from candidates import mlir
from tests.support.dashboard_stores import Results
from tests.support.programs import dispatch_of, layers, saved
from tests.support.specs import (
    config_of,
    foreign,
    header,
    nested,
    ours,
    sized,
    theirs,
)
from tuner.commands.outputs import SPEC
from tuner.compiler.iree_compile import iree_version
from tuner.results.trial import Outcome, Trial
from tuner.store import Store

A, B = "gemm:32x64x16,f32,nn", "gemm:48x64x16,f32,nn"
OUT, CPU = Path("out"), "--device=local-sync"
CHECK = f"check spec.mlir {A} --target=host"


def bytecode(text):
    with mlir.context(), Path("bytecode").open("wb") as file:
        ir.Module.parse(text).operation.write_bytecode(file)
    return Path("bytecode").read_bytes()


def own_json(**fields):
    return json.dumps({"format": 1, "iree_version": "3.14"} | fields)


SCRIPT = "transform.named_sequence @__transform_main(%r: !transform.any_op) { transform.yield }"
FILES = {
    "model": lambda: layers(16),
    "model as bytecode": lambda: bytecode(layers(16)),
    "model with a script": lambda: (
        f"module attributes {{transform.with_named_sequence}} {{ {layers(16)} {SCRIPT} }}"
    ),
    "model with a comment": lambda: f"// no transform.named_sequence\nmodule {{ {layers(16)} }}",
    "config": lambda: "trials = 4\n",
    "notes": lambda: "# Notes\n\nA spec holds a transform.named_sequence.\n",
    "page of another": lambda: "<!doctype html><title>Mine</title>",
    "JSON of another": lambda: '{"format": 1, "proven": true, "uncovered": []}',
    "XML of another": lambda: '<?xml version="1.0"?>\n<project/>',
    "weights": lambda: bytes(range(256)),
    "spec": lambda: ours(A),
    "run's report": lambda: own_json(proven=True),
    "check's report": lambda: own_json(uncovered=[], device=None, apply_flags=[]),
    "baseline": lambda: own_json(uncovered=[], device="a CPU", apply_flags=[], dispatches=[]),
}
# Each way to write a file, and which of those it may replace.
WRITERS = {
    f"tune {A} -o out": {"spec"},
    f"upgrade {A} -o out": {"spec"},
    "export -o out": {"spec"},
    "merge spec.mlir -o out": {"spec"},
    f"tune {A} --report out": {"run's report"},
    f"upgrade {A} --report out": {"run's report"},
    f"{CHECK} --report out": {"check's report"},
    f"{CHECK} --junit out": set(),
    f"{CHECK} --markdown out": set(),
    f"{CHECK} --baseline out --update-baseline": {"baseline"},
    "report -o out": set(),
    "trials --optuna out": set(),
    "dump 1 -o out": set(),
    f"tune {A} --db out": set(),
}


@pytest.fixture
def _stored(tmp_path):
    with Store(tmp_path / "cache/iree-tune/results.db") as store:
        results = Results(store)
        dispatch = results.dispatch("a", ir=dispatch_of(A).ir, iree_version=iree_version())
        results.run(dispatch)
        store.save(dispatch.dispatch_id, Trial({}, config_of(A), Outcome.MEASURED, 1.0))
    saved(ours(A), "spec.mlir")


@pytest.mark.usefixtures("_stored")
@pytest.mark.parametrize("command", WRITERS)
def test_a_file_of_another_kind_is_refused_before_any_work(command, invoke):
    for name in sorted(FILES.keys() - WRITERS[command]):
        content = FILES[name]()
        OUT.write_bytes(content := content if isinstance(content, bytes) else content.encode())
        message = invoke(*command.split(), code=2).stderr
        assert re.match(r"Error: .*\bout\b", message), name  # with no stage before it
        assert OUT.read_bytes() == content, name


def test_a_config_is_not_replaced_by_the_output_that_it_names(invoke):
    saved('output = "c.toml"\n', "c.toml")
    assert "not a tuning spec" in invoke("tune", A, "--config=c.toml", code=2).stderr
    assert Path("c.toml").read_text() == 'output = "c.toml"\n'


def test_no_candidate_is_written_if_one_would_replace_another_file(invoke):
    command = "candidates", A, "--target=host", "--limit=2", "--emit=."
    saved(ours(A), "candidate_0001.mlir")
    assert "candidate_0001.mlir exists" in invoke(*command, code=2).stderr
    assert not Path("candidate_0000.mlir").exists()
    saved("", "candidate_0001.mlir")
    for _ in range(2):
        invoke(*command)


@pytest.mark.usefixtures("_stored")
@pytest.mark.parametrize(
    "command",
    [
        f"{CHECK} --report out --junit out.xml --markdown out.md",
        "merge spec.mlir -o out",
        "report -o out",
    ],
)
def test_an_empty_file_and_a_commands_own_output_are_replaced(command, invoke):
    for name in "out", "out.xml", "out.md":
        saved("", name)
    for _ in range(2):
        invoke(*command.split())
    assert OUT.stat().st_size
    assert not list(Path().glob("*.old*"))


@pytest.mark.usefixtures("_stored")
def test_studies_and_a_baseline_go_into_an_empty_file(invoke):
    invoke("trials", "--optuna", saved("", "studies"))
    assert Path("studies").read_bytes().startswith(b"SQLite")
    saved(ours(B), "spec.mlir")  # a dead entry, so that nothing is timed
    done = invoke(*CHECK.split(), CPU, "--update-baseline", "--baseline", saved("", "b"), code=1)
    assert "b was not written" in done.stdout


def test_a_jobs_summary_keeps_what_the_step_has_written(invoke, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(OUT.absolute()))
    saved("# Build", "out")
    saved("module { oops }", "spec.mlir")
    for _ in range(2):
        invoke(*CHECK.split(), "--markdown=out", code=1)
    titles = [line for line in OUT.read_text().splitlines() if line.startswith("#")]
    assert titles == ["# Build", *["## iree-tune check: failed"] * 2]


@pytest.mark.parametrize(
    "spec",
    [
        ours,
        lambda: ours("gemm:128x128x128,f16", target="sm_80"),
        foreign,
        lambda: nested(theirs({"mine": (sized(m=32), config_of(A))}, "main")),
        lambda: bytecode(foreign()),
        lambda: bytecode(foreign())[:-9],
        lambda: foreign().encode("utf-16"),
        lambda: "#map = affine_map<(d) -> (d)>\n" + foreign().replace("match.dims", "match.gone"),
        lambda: ours(A, header=header())[:600],
    ],
)
def test_any_tuners_spec_is_a_spec_even_if_it_cannot_be_read(spec):
    content = spec()
    OUT.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert SPEC.recognizes(OUT)
