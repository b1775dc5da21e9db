"""The results store: every trial, saved as it ends, each confirmed win, and a log of the runs."""

import hashlib
import json
import math
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from tuner.errors import InputError
from tuner.failures import Cause
from tuner.results.timings import Timings
from tuner.results.trial import Score, Trial, parse_status
from tuner.store.database import Database, reading_row, storable
from tuner.store.runs import RunLog


@dataclass(frozen=True)
class Conditions:
    """Everything that a trial's result depends on, other than its config."""

    ir: str
    target: str
    flags: tuple[str, ...]
    device: str
    timer: str
    iree_version: str
    sizes: str = ""  # the numbers that a dynamic dispatch was timed with
    exactly_as: str = ""  # what kernels had to match to the bit, if anything

    @property
    def columns(self) -> dict[str, object]:
        """These names go into the key, so they never change."""
        return {
            "ir": self.ir,
            "target": self.target,
            "flags": self.flags,
            "device": self.device,
            "timer": self.timer,
            "iree_version": self.iree_version,
            "sizes": self.sizes,
            "exactly_as": self.exactly_as,
        }

    @property
    def key(self) -> str:
        """Empty values are left out, so that a new condition keeps the keys of older formats."""
        parts = {name: value for name, value in self.columns.items() if value != ""}
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class StoredDispatch:
    id: int
    name: str
    conditions: Conditions
    fingerprint: str = ""  # the same under another IREE. Those stored before format 4 have none


@dataclass(frozen=True)
class TaskFeatures:
    """What tells how alike two tasks are, for a warm start."""

    family: str
    volumes: tuple[int, ...]  # of the batch, m, n and k


@dataclass(frozen=True, eq=False)
class Win:
    dispatch: StoredDispatch
    trial: Trial
    score: Score


@dataclass(frozen=True)
class Piece:
    """A dispatch that runs in a rewritten one's place. Without a trial, it keeps its default."""

    dispatch: StoredDispatch
    trial: Trial | None = None
    score: Score | None = None


@dataclass(frozen=True)
class StoredRewrite:
    """A rewrite that beat a dispatch's best single kernel.

    One from before format 6 has no scores, and its pieces are all that ran one of its configs.
    """

    label: str
    pieces: tuple[Piece, ...]
    spec: str  # that holds it alone
    score: Score | None = None  # of its pieces together, against the whole's default

    @property
    def speedup(self) -> float:
        """Infinite if it is not known, so that nothing is taken to outdo it."""
        return self.score.timings.speedup if self.score else math.inf

    @property
    def configs(self) -> list[str]:
        return [piece.trial.config for piece in self.pieces if piece.trial]


class Store:
    """For one thread. Any number of processes may open the same file."""

    def __init__(self, path: Path, create: bool = True) -> None:
        self._db = Database(path, create)
        self.runs = RunLog(self._db)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def register(self, name: str, conditions: Conditions, fingerprint: str = "") -> int:
        """The id under which trials in these conditions are kept."""
        row = conditions.columns | {"flags": json.dumps(conditions.flags), "key": conditions.key}
        self._db.insert(
            "dispatches",
            row | {"name": storable(name), "fingerprint": fingerprint},
            """ON CONFLICT (key) DO UPDATE
               SET fingerprint = coalesce(nullif(:fingerprint, ''), fingerprint)""",
        )
        (found,) = self._db.execute("SELECT id FROM dispatches WHERE key = ?", row["key"])
        return int(found["id"])

    def set_features(self, dispatch_id: int, features: TaskFeatures) -> None:
        statement = "UPDATE dispatches SET family = ?, volumes = ? WHERE id = ?"
        self._db.execute(statement, features.family, json.dumps(features.volumes), dispatch_id)

    def mark_default(self, dispatch_id: int, is_wrong: bool) -> None:
        statement = "UPDATE dispatches SET has_wrong_default = ? WHERE id = ?"
        self._db.execute(statement, is_wrong, dispatch_id)

    def has_wrong_default(self, conditions: Conditions) -> bool:
        """As the latest run to check it found, and confirmed on the CPU."""
        query = "SELECT id FROM dispatches WHERE key = ? AND has_wrong_default"
        return bool(self._db.execute(query, conditions.key))

    def similar_tasks(self, dispatch_id: int) -> dict[int, TaskFeatures]:
        """By id, the others of its family that have a timed trial on its target and device."""
        query = """SELECT other.id, family, other.volumes
                   FROM dispatches AS own JOIN dispatches AS other USING (family, target, device)
                   WHERE own.id = ? AND other.id != own.id AND family != '' AND EXISTS (
                     SELECT * FROM trials WHERE dispatch_id = other.id AND time_us AND estimate_us)
                   ORDER BY other.id DESC"""
        return {
            other: TaskFeatures(family, tuple(json.loads(volumes)))
            for other, family, volumes in self._db.execute(query, dispatch_id)
        }

    def save(self, dispatch_id: int, trial: Trial) -> Trial:
        """Replaces any earlier result for the same config, unless that one was surely wrong."""
        row = {
            "dispatch_id": dispatch_id,
            "knobs": json.dumps(trial.knobs),
            "config": trial.config,
            "status": trial.status,
            "time_us": trial.time_us,
            "detail": trial.detail,
            "digest": trial.digest,
            "estimate_us": trial.estimate_us,
        }
        replacing = f"""ON CONFLICT (dispatch_id, config) DO UPDATE
            SET knobs = :knobs, status = :status, time_us = :time_us, detail = :detail,
                digest = :digest, estimate_us = :estimate_us, finished_at = CURRENT_TIMESTAMP,
                is_doubted = 0
            WHERE status != '{Cause.WRONG_RESULT}' OR is_doubted"""
        self._db.insert("trials", row, replacing)
        return self._trials("dispatch_id = ? AND config = ?", dispatch_id, trial.config)[0]

    def save_win(self, dispatch_id: int, trial: Trial, score: Score) -> None:
        statement = """REPLACE INTO wins (dispatch_id, trial_id, default_us, tuned_us, digest)
                       VALUES (?, ?, ?, ?, ?)"""
        self._db.execute(statement, dispatch_id, trial.id, *_score_columns(score))

    def forget_win(self, dispatch_id: int) -> None:
        self._db.execute("DELETE FROM wins WHERE dispatch_id = ?", dispatch_id)

    def win(self, dispatch_id: int) -> tuple[Trial, Score] | None:
        """The winner of this dispatch's latest finals, unless it has failed since."""
        for row in self._db.execute("SELECT * FROM wins WHERE dispatch_id = ?", dispatch_id):
            _, trial = self.find_trial(row["trial_id"])
            if trial.time_us is not None and (score := _score(row)):
                return trial, score
        return None

    def wins(self) -> list[Win]:
        """Every dispatch's `win`, the latest first."""
        # The clock counts whole seconds. Within one, the later trial stands for the later win.
        winners = self._dispatches(
            "JOIN wins ON dispatch_id = id ORDER BY confirmed_at DESC, trial_id DESC, id"
        )
        return [Win(winner, *win) for winner in winners if (win := self.win(winner.id))]

    def save_rewrite(self, dispatch_id: int, rewrite: StoredRewrite) -> None:
        with self._db.transaction():
            self._delete_rewrite(dispatch_id)
            statement = "INSERT INTO rewrites VALUES (?, ?, ?, ?, ?, ?, CURRENT_TIMESTAMP)"
            score = _score_columns(rewrite.score)
            self._db.execute(statement, dispatch_id, rewrite.label, rewrite.spec, *score)
            for piece in rewrite.pieces:
                statement = "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)"
                ids = dispatch_id, piece.dispatch.id, piece.trial and piece.trial.id
                self._db.execute(statement, *ids, *_score_columns(piece.score))

    def forget_rewrite(self, dispatch_id: int) -> None:
        with self._db.transaction():
            self._delete_rewrite(dispatch_id)

    def rewrite(self, dispatch_id: int) -> StoredRewrite | None:
        """The rewrite that last won for this dispatch, unless a piece has failed since."""
        for row in self._db.execute("SELECT * FROM rewrites WHERE dispatch_id = ?", dispatch_id):
            pieces = self._pieces(dispatch_id)
            if all(piece.trial.time_us for piece in pieces if piece.trial):
                return StoredRewrite(row["label"], pieces, row["spec"], _score(row))
        return None

    def rewrites(self) -> dict[StoredDispatch, StoredRewrite]:
        """Every dispatch's `rewrite`, the latest first."""
        wholes = self._dispatches(
            "JOIN rewrites ON dispatch_id = id ORDER BY confirmed_at DESC, id DESC"
        )
        return {whole: rewrite for whole in wholes if (rewrite := self.rewrite(whole.id))}

    def dispatch(self, dispatch_id: int) -> StoredDispatch:
        return self._dispatches("WHERE id = ?", dispatch_id)[0]

    def dispatches(self) -> list[StoredDispatch]:
        return self._dispatches("ORDER BY id")

    def trials(self, dispatch_id: int) -> list[Trial]:
        return self._trials("dispatch_id = ? ORDER BY id", dispatch_id)

    def fastest_trials(self, dispatch_id: int, count: int) -> list[Trial]:
        """Failures come last."""
        condition = "dispatch_id = ? ORDER BY time_us IS NULL, time_us LIMIT ?"
        return self._trials(condition, dispatch_id, count)

    def search_starts(self) -> dict[int, str]:
        """For the id of each dispatch that has trials, when the first ended, as a run is dated."""
        query = "SELECT dispatch_id, min(finished_at) AS at FROM trials GROUP BY dispatch_id"
        return {row["dispatch_id"]: row["at"] for row in self._db.execute(query)}

    def failures_of(self, config: str) -> list[tuple[StoredDispatch, Trial]]:
        """On any dispatch."""
        query = """SELECT * FROM trials WHERE dispatch_id IN (SELECT id FROM dispatches)
                   AND config = ? AND time_us IS NULL"""  # in this form, it uses the index
        rows = self._db.execute(query, config)
        return [(self.dispatch(row["dispatch_id"]), _trial(row)) for row in rows]

    def find_trial(self, trial_id: int) -> tuple[StoredDispatch, Trial]:
        for row in self._db.execute("SELECT * FROM trials WHERE id = ?", trial_id):
            return self.dispatch(row["dispatch_id"]), _trial(row)
        raise InputError(f"{self._db.path} has no trial {trial_id}. `iree-tune trials` lists them.")

    def _dispatches(self, clauses: str, *values: object) -> list[StoredDispatch]:
        rows = self._db.execute(f"SELECT dispatches.* FROM dispatches {clauses}", *values)
        return list(map(_dispatch, rows))

    def _trials(self, condition: str, *values: object) -> list[Trial]:
        rows = self._db.execute(f"SELECT * FROM trials WHERE {condition}", *values)
        return list(map(_trial, rows))

    def _pieces(self, dispatch_id: int) -> tuple[Piece, ...]:
        query = """SELECT * FROM pieces JOIN dispatches ON piece_id = id
                   WHERE dispatch_id = ? ORDER BY pieces.rowid"""
        return tuple(
            Piece(
                _dispatch(row),
                self.find_trial(row["trial_id"])[1] if row["trial_id"] else None,
                _score(row),
            )
            for row in self._db.execute(query, dispatch_id)
        )

    def _delete_rewrite(self, dispatch_id: int) -> None:
        for table in ("pieces", "rewrites"):
            self._db.execute(f"DELETE FROM {table} WHERE dispatch_id = ?", dispatch_id)


def _score_columns(score: Score | None) -> tuple[object, ...]:
    if score is None:
        return None, None, None
    return score.timings.default_us, score.timings.tuned_us, score.digest


def _score(row: sqlite3.Row) -> Score | None:
    timings = Timings(row["default_us"], row["tuned_us"])
    return None if row["digest"] is None else Score(timings, row["digest"])


@reading_row()
def _dispatch(row: sqlite3.Row) -> StoredDispatch:
    conditions = Conditions(
        ir=row["ir"],
        target=row["target"],
        flags=tuple(json.loads(row["flags"])),
        device=_one_line(row["device"]),
        timer=row["timer"],
        iree_version=row["iree_version"],
        sizes=row["sizes"],
        exactly_as=row["exactly_as"],
    )
    return StoredDispatch(row["id"], _one_line(row["name"]), conditions, row["fingerprint"])


def _one_line(text: str) -> str:
    """Names go into a spec's comments, where a line of their own could pass for its header."""
    return " ".join(text.splitlines())


@reading_row()
def _trial(row: sqlite3.Row) -> Trial:
    return Trial(
        knobs=json.loads(row["knobs"]),
        config=row["config"],
        status=parse_status(row["status"]),
        time_us=row["time_us"],
        detail=row["detail"],
        digest=row["digest"],
        id=row["id"],
        estimate_us=row["estimate_us"],
        is_doubted=bool(row["is_doubted"]),
    )
