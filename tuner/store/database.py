"""A connection to the store's file, whose errors name their cause and their fix."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tuner.errors import InputError, MachineError
from tuner.store.schema import open_database
from tuner.system import host


class Database:
    def __init__(self, path: Path, create: bool) -> None:
        self.path = path
        with self._explaining_errors():
            self._connection = open_database(path, create)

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
