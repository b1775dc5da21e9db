"""A connection to the store's file, whose errors name their cause and their fix."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tuner.errors import InputError, MachineError
from tuner.store.schema import OLDEST_SQLITE, migrate
from tuner.system import host
from tuner.system.files import make_folder

_LOCK_TIMEOUT_S = 60


class Database:
    def __init__(self, path: Path, create: bool) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise MachineError(
                f"The results store needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or newer, and "
                f"this Python has {sqlite3.sqlite_version}. Use a Python with a newer one."
            )
        if create:
            make_folder(path.parent)
        elif not path.is_file():
            raise InputError(f"There is no results store at {path}. Run `iree-tune tune` first.")
        self.path = path
        with self._explaining_errors():
            self._connection = _open(path, create)

    def close(self) -> None:
        self._connection.close()

    def execute(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._explaining_errors():
            return self._connection.execute(statement, values).fetchall()

    def insert(self, table: str, row: Mapping[str, object], on_conflict: str = "") -> None:
        """`on_conflict` may name the row's values, as in `:column`."""
        statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
        with self._explaining_errors():
            self._connection.execute(f"{statement} {on_conflict}", row)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explaining_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = error.sqlite_errorcode & 0xFF
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise InputError(
                    f"{self.path} is damaged or is not a results store, and was left as it is. "
                    "Name another file with --db."
                ) from error
            # SQLite calls it an I/O error if the disk fills before its log is open.
            if code == sqlite3.SQLITE_IOERR and host.is_disk_full(self.path.parent):
                raise MachineError(
                    f"Cannot use the results store {self.path}: its disk is full."
                ) from error
            is_bad_path = code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
            kind = InputError if is_bad_path else MachineError
            raise kind(f"Cannot use the results store {self.path}: {error}.") from error


def _open(path: Path, create: bool) -> sqlite3.Connection:
    with ExitStack() as unless_returned:
        connection = unless_returned.enter_context(closing(_connect(path.absolute())))
        try:
            _require_intact(connection)
            migrate(connection, path)
            _choose_journal(connection, path)
        except sqlite3.OperationalError as error:
            if create or error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_READONLY:
                raise
            # A read-only store of an older format is migrated in memory.
            connection.backup(copy := _connect(":memory:"))
            migrate(copy, path)
            copy.execute("PRAGMA query_only = ON")
            return copy
        unless_returned.pop_all()
    return connection


def _connect(place: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(place, timeout=_LOCK_TIMEOUT_S, isolation_level=None)
    connection.row_factory = sqlite3.Row
    connection.execute("PRAGMA trusted_schema = OFF")  # the file may be anyone's
    return connection


def _require_intact(connection: sqlite3.Connection) -> None:
    """Or a run could write to a damaged file for long, before it happened on the damage."""
    if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        error = sqlite3.DatabaseError(verdict)
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def _choose_journal(connection: sqlite3.Connection, path: Path) -> None:
    """A write-ahead log makes a commit cheap, but two machines that shared one would corrupt it."""
    mode, syncing = ("DELETE", "FULL") if host.is_on_network(path) else ("WAL", "NORMAL")
    deadline = time.monotonic() + _LOCK_TIMEOUT_S
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}")
            break
        except sqlite3.OperationalError as error:  # this pragma does not wait for a lock
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute(f"PRAGMA synchronous = {syncing}")


@contextmanager
def reading_row() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The results store has a row that cannot be read ({error}). "
            "Name another file with --db."
        ) from error


def storable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()
