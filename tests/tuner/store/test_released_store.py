"""What a release stored is still found, reused and exported. A failure here orphans users' work."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from candidates.allowed import Allowed
from candidates.spaces import build_space
from tests.support.programs import dispatch_of, target_of
from tests.support.stores import needs_the_releases_iree, released_store
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.extraction.stages import Stages
from tuner.program.fingerprint import fingerprint
from tuner.search.history import History
from tuner.search.warm_start import features_of
from tuner.store import Store, TaskFeatures
from tuner.store.restore import restore_dispatches

TOOLCHAIN = Toolchain("sm_80")
SEARCHED = {
    "GEMM recipe": 151,
    "convolution recipe": 174,
    "attention recipe": 129,
    "plain convolution": 173,
    "plain elementwise": 74,
}


@pytest.fixture
def db():
    return released_store()


@pytest.fixture
def store(db):
    with Store(db, create=False) as opened:
        yield opened


def rows(db, query):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(query).fetchall()


def test_its_trials_come_back_under_the_same_keys(db):
    columns = "id, knobs, config, status, time_us, digest, estimate_us"
    written = rows(db, f"SELECT {columns} FROM trials ORDER BY dispatch_id, id")
    with Store(db, create=False) as store:
        ids = [store.register("again", stored.conditions) for stored in store.dispatches()]
        read = [
            (t.id, json.dumps(t.knobs), t.config, t.status, t.time_us, t.digest, t.estimate_us)
            for dispatch_id in ids
            for t in store.trials(dispatch_id)
        ]
    assert ids == sorted([*SEARCHED.values(), 222, 226])
    assert (read, len(read)) == (written, 22)


@pytest.mark.slow
@needs_the_releases_iree
@pytest.mark.parametrize("dispatch_id", [222, 226], ids=["gemm", "conv"])
def test_a_shape_is_filed_where_it_was(store, dispatch_id):
    stored = store.dispatch(dispatch_id)
    dispatch = dispatch_of(stored.name, TOOLCHAIN.target)
    assert store.register("again", replace(stored.conditions, ir=dispatch.ir)) == dispatch_id
    assert fingerprint(dispatch) == stored.fingerprint


@pytest.mark.slow
@needs_the_releases_iree
@pytest.mark.parametrize("kind", SEARCHED)
def test_a_search_reuses_every_trial_and_is_of_the_same_family(db, store, kind):
    stored = store.dispatch(SEARCHED[kind])
    problem = restore_dispatches([stored], Stages(TOOLCHAIN, Compiler()))[stored].problem
    space = build_space(problem, target_of(TOOLCHAIN.target), Allowed())
    assert list(History(store, stored.id, space).reused.values()) == store.trials(stored.id)
    ((family, volumes),) = rows(db, f"SELECT family, volumes FROM dispatches WHERE id={stored.id}")
    assert features_of(problem) == TaskFeatures(family, tuple(json.loads(volumes)))


@pytest.mark.slow
@needs_the_releases_iree
def test_export_writes_every_win_with_its_verified_binary(db, invoke, tmp_path):
    digests = rows(db, "SELECT ir, digest FROM wins JOIN dispatches ON dispatch_id = id")
    invoke("export", "--db", db, "-o", "spec.mlir")
    builder, spec = KernelBuilder(TOOLCHAIN, Compiler(), tmp_path), Path("spec.mlir").read_text()
    assert len(digests) == len(SEARCHED)
    for program, digest in digests:
        harness = build_harness(program, TOOLCHAIN, builder.compiler)
        assert builder.build(harness, spec).digest == digest
