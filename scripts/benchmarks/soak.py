"""Injects faults into real runs at seeded moments, and checks after each that nothing is lost."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from tuner.errors import ExitCode, TunerError
from tuner.specs.file import read_linkable_spec

# The default gets a task for each element, so that every run has a win to write.
_TUNE = "gemm:128x128x128,f32,nn", "--flag=--iree-llvmcpu-distribution-size=1"
_NEW_TRIALS = 4
_TIMEOUT_S, _LINGER_S = 300, 20
_DISK_KIB = 8192


class BrokenPromiseError(Exception):
    pass


class Soak:
    """Every run shares one store, one spec and one folder for temporary files."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._random = folder, random.Random(seed)
        self._db, self._spec, self._temporary = map(folder.joinpath, ("db", "spec.mlir", "tmp"))
        self._temporary.mkdir()
        self._finished: set[tuple[object, ...]] = set()
        self._run_s = 0.0

    @property
    def trials(self) -> int:
        return len(self._finished)

    def time_a_run(self) -> None:
        """From now on faults fall at any moment of a run, however slow the machine is."""
        start = time.monotonic()
        with self._tuning() as run:
            self._expect(run, 0)
        self._run_s = time.monotonic() - start

    def kill_worker(self) -> bool:
        """Each of these returns whether its fault struck, as a run may end first."""
        with self._tuning() as run:
            self._pause(run)
            while run.poll() is None and not (workers := sorted({*self._processes()} - {run.pid})):
                time.sleep(0.01)
            has_struck = run.poll() is None and _kill(self._random.choice(workers))
            self._expect(run, 0)
        return has_struck

    def kill_driver(self) -> bool:
        with self._tuning() as run:
            self._pause(run)
            self._note_trials()
            run.kill()
        return run.returncode == -signal.SIGKILL

    def fill_disk(self) -> bool:
        """The folder must be a small file system of its own."""
        filler = self._folder / "filler"
        with self._tuning() as run:
            self._pause(run)
            self._note_trials()
            with suppress(OSError), filler.open("wb", buffering=0) as file:
                for _ in range(_DISK_KIB):
                    file.write(bytes(1024))
            messages = self._expect(run, 0, ExitCode.ENVIRONMENT)
        filler.unlink(missing_ok=True)
        is_clear = any(words in messages for words in ("disk is full", "No space left"))
        _require(is_clear or not run.returncode, f"a full disk was not named: {messages}")
        return bool(run.returncode)

    def share_store(self) -> bool:
        with self._tuning() as first:
            self._pause(first, share=0.3)
            with self._tuning() as second:
                self._expect(first, 0)
                self._expect(second, 0)
        return True

    def damage_store(self) -> bool:
        """On a copy: one page is overwritten, or the file is cut short."""
        if not self._finished:
            return False
        copy = self._folder / "damaged"
        with closing(sqlite3.connect(self._db)) as db, closing(sqlite3.connect(copy)) as target:
            db.backup(target)
            (size,) = target.execute("PRAGMA page_size").fetchone()
        contents = bytearray(copy.read_bytes())
        start = self._random.randrange(len(contents) // size) * size
        is_cut = start and self._random.random() < 0.3
        contents[start : None if is_cut else start + size] = b"" if is_cut else b"\xa5" * size
        copy.write_bytes(contents)
        with self._tuning(copy) as run:
            messages = self._expect(run, ExitCode.BAD_INPUT)
        _require("is damaged" in messages, f"a damaged store was not named: {messages}")
        _require(copy.read_bytes() == contents, "a damaged store was written to")
        copy.unlink()
        return True

    def check(self) -> None:
        deadline = time.monotonic() + _LINGER_S
        while left := self._processes():
            _require(time.monotonic() < deadline, f"processes {left} were left behind")
            time.sleep(0.05)
        self._note_trials()
        failed = [trial for trial in self._finished if trial[-1] is None]
        _require(not failed, f"a fault was stored as a candidate's failure: {failed}")
        if self._spec.exists():
            try:
                is_whole = "@match_0" in read_linkable_spec(self._spec)
            except TunerError as error:
                raise BrokenPromiseError(f"the spec is half written: {error}") from error
            _require(is_whole, "the spec has lost its entry")

    def tidy(self) -> None:
        """A driver that is killed leaves its temporary files, which would fill the small disk."""
        shutil.rmtree(self._temporary)
        self._temporary.mkdir()

    def _note_trials(self) -> None:
        found: set[tuple[object, ...]] = set()
        if self._db.exists():
            with closing(sqlite3.connect(self._db, timeout=60)) as db:
                _require(db.execute("PRAGMA integrity_check").fetchone() == ("ok",), "a bad store")
                if db.execute("PRAGMA user_version").fetchone() != (0,):
                    found = {*db.execute("SELECT id, config, time_us > 0 FROM trials")}
        _require(found >= self._finished, f"trials were lost: {self._finished - found}")
        self._finished = found

    @contextmanager
    def _tuning(self, db: Path | None = None) -> Iterator[subprocess.Popen[str]]:
        files = f"--db={db or self._db}", f"--output={self._spec}", "--no-cache"
        options = f"--trials={self.trials + _NEW_TRIALS}", "--device=local-sync", "--jobs=2"
        with subprocess.Popen(
            [sys.executable, "-m", "tuner", "tune", *_TUNE, *files, *options],
            env=os.environ | {"TMPDIR": str(self._temporary)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as run:
            try:
                yield run
            finally:
                run.kill()

    def _pause(self, run: subprocess.Popen[str], share: float = 1) -> None:
        with suppress(subprocess.TimeoutExpired):
            run.wait(self._random.uniform(0, share * self._run_s))

    def _expect(self, run: subprocess.Popen[str], *codes: int) -> str:
        _, messages = run.communicate(timeout=_TIMEOUT_S)
        is_clean = not any(words in messages for words in ("Traceback", "This is a bug"))
        _require(run.returncode in codes and is_clean, f"exit code {run.returncode}: {messages}")
        return messages

    def _processes(self) -> list[int]:
        """Those of these runs, which alone have this folder in their environment."""
        mark, found = f"TMPDIR={self._temporary}\0".encode(), []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if mark in environment.read_bytes():
                    found.append(int(environment.parent.name))
        return found


Fault = Callable[[Soak], bool]
FAULTS: Sequence[Fault] = (
    *[Soak.kill_worker] * 3,
    *[Soak.kill_driver] * 3,
    *[Soak.fill_disk] * 2,
    Soak.share_store,
    Soak.damage_store,
)


def soak(faults: int = 100, seed: int = 0) -> None:
    """Injects faults into real runs, and checks that nothing is lost.

    It mounts a small disk, so run it as root, or under `unshare --map-root-user --mount`.
    """
    struck, order = Counter[str](), random.Random(seed)
    with tempfile.TemporaryDirectory() as folder, small_disk(Path(folder)):
        runs = Soak(Path(folder), seed)
        runs.time_a_run()
        while struck.total() < faults:
            fault = order.choice(FAULTS)
            struck[fault.__name__] += fault(runs)
            runs.check()
            runs.tidy()
            print(f"{struck.total()}: {fault.__name__}, {runs.trials} trials stored", flush=True)
    print(f"{struck.total()} faults with nothing lost: {dict(struck)}")


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        options = "-t", "tmpfs", "-o", f"size={_DISK_KIB}k"
        subprocess.run(["mount", *options, "tmpfs", str(folder)], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", str(folder)], check=True)
        yield


def _kill(pid: int) -> bool:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
        return True
    return False


def _require(is_kept: bool, otherwise: str) -> None:
    if not is_kept:
        raise BrokenPromiseError(otherwise)
