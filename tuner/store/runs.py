"""The log of runs: what each command that used a device measured."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeVar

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
_TABLES = {Measurement: "measurements", ModelTime: "model_times"}


class RunLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: LoggedRun) -> None:
        row = {"command": run.command, "inputs": json.dumps(run.inputs), "at": run.finished_at}
        with self._database.transaction():
            self._database.execute(
                """INSERT INTO runs (command, inputs, finished_at, contents)
                   VALUES (:command, :inputs, coalesce(:at, CURRENT_TIMESTAMP), :contents)""",
                row | {"contents": json.dumps(sorted(run.contents))},
            )
            ((run_id,),) = self._database.execute("SELECT last_insert_rowid()", {})
            self._insert(run_id, run.measurements)
            self._insert(run_id, run.model_times)

    def all(self) -> list[LoggedRun]:
        """The earliest first."""
        runs = self._database.execute("SELECT * FROM runs ORDER BY finished_at, id", {})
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

    def _insert(self, run_id: int, parts: Sequence[_Part]) -> None:
        for each in parts:
            row: dict[str, Any] = asdict(each) | {"run_id": run_id, "name": storable(each.name)}
            columns, values = ", ".join(row), ", ".join(f":{name}" for name in row)
            statement = f"INSERT INTO {_TABLES[type(each)]} ({columns}) VALUES ({values})"
            self._database.execute(statement, row)

    def _by_run(self, kind: type[_Part]) -> dict[int, list[_Part]]:
        columns = ", ".join(each.name for each in fields(kind))
        query = f"SELECT run_id, {columns} FROM {_TABLES[kind]} ORDER BY rowid"
        parts = defaultdict(list)
        for run_id, *values in self._database.execute(query, {}):
            parts[run_id].append(kind(*values))
        return parts
