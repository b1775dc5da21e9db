import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import pytest

from tests.support.paths import DATA
from tests.support.stores import CONDITIONS, DB, TRIAL, execute
from tuner.errors import InputError, MachineError
from tuner.failures import Cause
from tuner.results.timings import Timings
from tuner.results.trial import Outcome, Trial
from tuner.store import Conditions, Store, schema
from tuner.store.runs import LoggedRun, Measurement, ModelTime
from tuner.store.schema import FORMAT
from tuner.system import host


def test_trials_and_failures_come_back_whole():
    failed = Trial({}, "'); DROP TABLE trials; --", Cause.HANG, detail='"no" answer')
    with Store(DB) as store:
        dispatch_id = store.register("it's a name", CONDITIONS)
        saved = [store.save(dispatch_id, trial) for trial in (TRIAL, failed)]
    with Store(DB) as store:
        assert store.trials(store.register("another name", CONDITIONS)) == saved
        dispatch, trial = store.find_trial(saved[1].id)
    assert (dispatch.name, dispatch.conditions, trial) == ("it's a name", CONDITIONS, saved[1])


def test_runs_come_back_whole_and_the_earliest_first():
    with Store(DB) as store:
        measured = Measurement(store.register("x", CONDITIONS), "it's", 2, 1, 0.5, 3, "gemm", 8, 4)
        model = ModelTime("a.mlir: main", 2, 1)
        late = LoggedRun("tune", ("a.mlir",), (measured,), (model,), "2026-02-01 00:00:00")
        early = LoggedRun("check", (), (measured, measured), (), "2026-01-01 00:00:00")
        store.runs.add(late)
        store.runs.add(early)
        assert store.runs.all() == [early, late]


def test_a_run_that_cannot_be_stored_whole_leaves_nothing():
    with Store(DB) as store:
        with pytest.raises(MachineError, match="NOT NULL"):
            store.runs.add(LoggedRun("tune", (), (Measurement(1, "x", None),)))
        assert store.runs.all() == []


def test_every_condition_is_part_of_the_key():
    with Store(DB) as store:
        changed = [
            replace(CONDITIONS, **{field.name: getattr(CONDITIONS, field.name) * 2 or "x"})
            for field in fields(Conditions)
        ]
        ids = {store.register("x", conditions) for conditions in [CONDITIONS, *changed]}
    assert len(ids) == 1 + len(fields(Conditions))


def test_runs_may_create_and_fill_one_store_at_once():
    def fill(run):
        with Store(DB) as store:
            dispatch_id = store.register("x", CONDITIONS)
            for number in range(50):
                store.save(dispatch_id, replace(TRIAL, config=f"{run % 4}-{number}"))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fill, range(8)))
    with Store(DB) as store:
        assert len(store.trials(store.register("x", CONDITIONS))) == 200


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: DB.write_text("my notes\n" * 100), "not a results store"),
        (lambda: execute("CREATE TABLE invoices (id)"), "another program"),
        (lambda: (Store(DB).__exit__(), execute("PRAGMA user_version = 99")), "format 99"),
    ],
    ids=["text", "foreign", "newer"],
)
def test_a_file_that_is_not_ours_to_write_is_left_untouched(make, cause):
    make()
    before = DB.read_bytes()
    with pytest.raises(InputError, match=cause):
        Store(DB)
    assert DB.read_bytes() == before


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_store_of_every_format_opens(version):
    execute((DATA / f"store_format_{version}.sql").read_text())
    with Store(DB, create=False) as store:
        (dispatch,) = store.dispatches()
        assert store.register(dispatch.name, dispatch.conditions) == dispatch.id
        trials, (winner, score) = store.trials(dispatch.id), store.win(dispatch.id)
        (logged,) = store.runs.all()[0].measurements
    assert logged == Measurement(dispatch.id, dispatch.name, 2.5, 1.25)
    assert (winner, score.timings) == (trials[0], Timings(2.5, 1.25))
    assert dispatch.name == "gemm:8x16x8,f32,nn"
    assert [trial.status for trial in trials] == [Outcome.ABANDONED, Cause.COMPILE_TIMEOUT]


def test_a_rewrite_of_format_5_keeps_its_pieces():
    execute((DATA / "store_format_5.sql").read_text())
    config = '#config<recipe = "quoted">'
    with closing(sqlite3.connect(DB)) as connection, connection:
        connection.execute("UPDATE rewrites SET configs = ?", [json.dumps([config])])
        for number, device in (2, "device"), (3, "'another device'"):
            connection.execute(
                f"""INSERT INTO dispatches (id, key, name, ir, target, flags, device, timer,
                                            iree_version)
                    SELECT {number}, {number}, 'piece', '', target, flags, {device}, timer,
                           iree_version FROM dispatches WHERE id = 1"""
            )
            connection.executemany(
                f"""INSERT INTO trials (dispatch_id, knobs, config, status, time_us, detail)
                    VALUES ({number}, '{{}}', ?, 'measured', 1, '')""",
                [["#config"], [config]],
            )
    with Store(DB) as store:
        (rewrite,) = store.rewrites().values()
    assert (rewrite.label, rewrite.spec) == ("split-K in 2 parts", "module {}")
    assert [(piece.dispatch.id, piece.trial.config) for piece in rewrite.pieces] == [(2, config)]


def test_no_statement_needs_a_later_sqlite_than_the_oldest():
    later = re.compile(  # what 3.25 and later added to the language
        r"\b(RETURNING|NULLS (FIRST|LAST)|sqlite_schema|(DROP|RENAME) COLUMN|STRICT|MATERIALIZED"
        r"|GENERATED ALWAYS|(RIGHT|FULL)( OUTER)? JOIN|DISTINCT FROM)\b|\b(OVER|FILTER) \("
        r"|\b(iif|unixepoch|concat|jsonb?_\w+)\(|->>"
    )
    sources = sorted(Path(schema.__file__).parent.glob("*.py"))
    assert schema.OLDEST_SQLITE == (3, 24)
    assert [found[0] for source in sources if (found := later.search(source.read_text()))] == []


def test_an_sqlite_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(MachineError, match=r"needs SQLite 3\.24"):
        Store(DB)
    assert not DB.exists()


def test_an_older_store_that_is_read_only_is_read_whole_and_left_as_it_is(monkeypatch):
    execute((DATA / "store_format_5.sql").read_text())
    before, connect = DB.read_bytes(), sqlite3.connect

    def read_only(path, **options):  # a file's mode would not stop root
        name = f"{path.as_uri()}?mode=ro" if isinstance(path, Path) else path
        return connect(name, uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    with Store(DB, create=False) as store:
        assert (len(store.wins()), len(store.rewrites())) == (1, 1)
        with pytest.raises(InputError, match="readonly"):  # or it would be lost in silence
            store.save(1, TRIAL)
    assert DB.read_bytes() == before


@pytest.mark.parametrize(
    ("kind", "mode"), [("nfs4", "delete"), ("lustre", "delete"), ("xfs", "wal")]
)
def test_a_store_that_machines_share_has_no_write_ahead_log(monkeypatch, kind, mode):
    db = Path("my home", "results.db").absolute()
    Store(db).__exit__()
    folder = str(db.parent).replace(" ", r"\040")
    mounts = f"a / ext4 rw 0 0\nb {folder} autofs rw 0 0\nc {folder} {kind} rw 0 0\n"
    monkeypatch.setattr(host, "_read", lambda _: mounts + f"d {folder}/results nfs rw 0 0\n")
    with Store(db) as store:
        store.register("x", CONDITIONS)
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == (mode,)


@pytest.mark.parametrize(
    "edit",
    [
        "dispatches SET flags = '[--a'",
        "dispatches SET flags = '7'",
        "dispatches SET name = x'ff'",
        "trials SET status = 'fast'",
        "trials SET knobs = ''",
    ],
)
def test_a_row_that_was_edited_beyond_reading_is_bad_input(edit):
    with Store(DB) as store:
        store.save(store.register("x", CONDITIONS), TRIAL)
    execute(f"UPDATE {edit}")
    with Store(DB) as store, pytest.raises(InputError, match="row that cannot be read"):
        store.find_trial(1)
