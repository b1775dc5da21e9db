"""The log of runs: what each command that used a device measured."""

import hashlib
import json
from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from typing import TypeVar

from tuner.store.database import Database, storable


@dataclass(frozen=True)
class Measurement:
    """One dispatch in one run. Times are for one call."""

    dispatch_id: int
    name: str
    default_us: float
    tuned_us: float | None = None  # None if it runs as IREE's default
    vendor_us: float | None = None
    calls: int = 1
    # A win that is older than the log has none of the following.
    kind: str | None = None
    flops: float | None = None
    traffic_bytes: float | None = None
    peak_tflops: float | None = None  # the chip's nominal rates, for this dispatch's type
    peak_gb_per_s: float | None = None


@dataclass(frozen=True)
class ModelTime:
    """One call of a whole model."""

    name: str
    default_ms: float
    tuned_ms: float


@dataclass(frozen=True)
class LoggedRun:
    command: str
    inputs: tuple[str, ...]
    measurements: tuple[Measurement, ...]
    model_times: tuple[ModelTime, ...] = ()
    finished_at: str | None = None  # in UTC, as YYYY-MM-DD HH:MM:SS. By default, when it is added
    # The `content_key` of each dispatch that its inputs had, timed or not. Empty if not known.
    contents: frozenset[str] = frozenset()


def content_key(ir: str) -> str:
    return hashlib.sha256(ir.encode()).hexdigest()[:16]


_Part = TypeVar("_Part", Measurement, ModelTime)
_TABLES = {Measurement: "measurements", ModelTime: "model_times"}  # with a column for each field


class RunLog:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, run: LoggedRun) -> None:
        statement = """INSERT INTO runs (command, inputs, contents, finished_at)
                       VALUES (?, ?, ?, coalesce(?, CURRENT_TIMESTAMP))"""
        inputs, contents = json.dumps(run.inputs), json.dumps(sorted(run.contents))
        with self._db.transaction():
            self._db.execute(statement, run.command, inputs, contents, run.finished_at)
            ((run_id,),) = self._db.execute("SELECT last_insert_rowid()")
            for part in run.measurements + run.model_times:
                row = asdict(part) | {"run_id": run_id, "name": storable(part.name)}
                self._db.insert(_TABLES[type(part)], row)

    def all(self) -> list[LoggedRun]:
        """The earliest first."""
        runs = self._db.execute("SELECT * FROM runs ORDER BY finished_at, id")
        measurements, model_times = self._by_run(Measurement), self._by_run(ModelTime)
        return [
            LoggedRun(
                row["command"],
                tuple(map(storable, json.loads(row["inputs"]))),
                tuple(measurements[row["id"]]),
                tuple(model_times[row["id"]]),
                row["finished_at"],
                frozenset(json.loads(row["contents"])),
            )
            for row in runs
        ]

    def _by_run(self, kind: type[_Part]) -> dict[int, list[_Part]]:
        columns = ", ".join(field.name for field in fields(kind))
        query = f"SELECT run_id, {columns} FROM {_TABLES[kind]} ORDER BY rowid"
        parts = defaultdict(list)
        for run_id, *values in self._db.execute(query):
            parts[run_id].append(kind(*values))
        return parts
