"""A few of the faults of `scripts/bench soak`, and proof that its checks can fail."""

import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing, nullcontext

import pytest

from benchmarks.soak import BrokenPromiseError, Soak, small_disk
from tuner.errors import InputError, MachineError
from tuner.results.trial import Outcome, Trial
from tuner.store import Conditions, Store


def filled(path, trials):
    with Store(path) as store:
        key = store.register("x", Conditions("", "", (), "", "", ""))
        for trial in range(trials):
            store.save(key, Trial({}, f"{trial}" * 99, Outcome.MEASURED, 1.0))


@pytest.fixture
def disk(tmp_path):
    with ExitStack() as stack:
        (folder := tmp_path / "disk").mkdir()
        try:
            stack.enter_context(small_disk(folder))
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("a small disk cannot be mounted")
        yield folder


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).total + 1))


@pytest.mark.slow
def test_a_killed_worker_and_a_full_disk_lose_nothing(disk):
    soak = Soak(disk, seed=1)
    for fault in soak.kill_worker, soak.fill_disk:
        assert fault()
        soak.check()
    assert soak.trials >= 4


@pytest.mark.parametrize("moment", ["new", "closed", "open"])
def test_a_store_names_a_full_disk_whenever_it_fills(moment, disk):
    if moment != "new":
        filled(disk / "db", 2)
    with Store(disk / "db") if moment == "open" else nullcontext():
        fill(disk)
        with pytest.raises(MachineError, match="disk is full"):
            filled(disk / "db", 9)


def test_the_soak_sees_a_lost_trial_and_half_a_spec(tmp_path):
    soak = Soak(tmp_path, seed=0)
    filled(tmp_path / "db", 2)
    (tmp_path / "spec.mlir").write_text("module attributes {transform.with_named_sequence} {")
    with pytest.raises(BrokenPromiseError, match="half written"):
        soak.check()
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as db:
        db.execute("DELETE FROM trials WHERE id = 1")
    with pytest.raises(BrokenPromiseError, match="lost"):
        soak.check()


def test_damage_to_any_page_of_a_store_is_refused_before_any_write(tmp_path):
    filled(path := tmp_path / "db", 40)
    whole, size = path.read_bytes(), 4096
    for start in range(0, len(whole), size):
        overwritten = whole[:start] + b"\xa5" * size + whole[start + size :]
        for damaged in overwritten, whole[: start or size // 2]:
            path.write_bytes(damaged)
            with pytest.raises(InputError, match="is damaged"):
                Store(path)
            assert path.read_bytes() == damaged
