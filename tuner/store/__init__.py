"""The results store: every trial, saved as it ends, each confirmed win, and a log of the runs."""

import hashlib
import json
import math
import sqlite3
from dataclasses import asdict, dataclass, fields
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
    def key(self) -> str:
        # Format 1 had neither of the last two, and its keys still hold.
        parts = {name: value for name, value in asdict(self).items() if value != ""}
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class StoredDispatch:
    id: int
    name: str
    conditions: Conditions
    fingerprint: str = ""  # the same under another IREE. Those stored before format 4 have none


@dataclass(frozen=True)
class Kin:
    """What tells how alike two dispatches' searches are."""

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
        return [each.trial.config for each in self.pieces if each.trial]


class Store:
    """For one thread. Any number of processes may open the same file."""

    def __init__(self, path: Path, create: bool = True) -> None:
        self._database = Database(path, create)
        self.runs = RunLog(self._database)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def register(self, name: str, conditions: Conditions, fingerprint: str = "") -> int:
        """The id under which trials in these conditions are kept."""
        row = asdict(conditions) | {
            "name": storable(name),
            "fingerprint": fingerprint,
            "key": conditions.key,
            "flags": json.dumps(conditions.flags),
        }
        self._database.execute(
            """INSERT INTO dispatches
                 (key, name, ir, target, flags, device, timer, iree_version, sizes, exactly_as,
                  fingerprint)
               VALUES (:key, :name, :ir, :target, :flags, :device, :timer, :iree_version, :sizes,
                       :exactly_as, :fingerprint)
               ON CONFLICT (key) DO UPDATE
               SET fingerprint = coalesce(nullif(:fingerprint, ''), fingerprint)""",
            row,
        )
        (found,) = self._database.execute("SELECT id FROM dispatches WHERE key = :key", row)
        return int(found["id"])

    def set_kin(self, dispatch_id: int, kin: Kin) -> None:
        self._database.execute(
            "UPDATE dispatches SET family = :family, volumes = :volumes WHERE id = :id",
            {"id": dispatch_id, "family": kin.family, "volumes": json.dumps(kin.volumes)},
        )

    def mark_default(self, dispatch_id: int, is_wrong: bool) -> None:
        self._database.execute(
            "UPDATE dispatches SET has_wrong_default = :is_wrong WHERE id = :id",
            {"id": dispatch_id, "is_wrong": is_wrong},
        )

    def has_wrong_default(self, conditions: Conditions) -> bool:
        """As the latest run to check it found, with a witness."""
        query = "SELECT id FROM dispatches WHERE key = :key AND has_wrong_default"
        return bool(self._database.execute(query, {"key": conditions.key}))

    def searched_beside(self, dispatch_id: int) -> dict[int, Kin]:
        """By id, the others of its family that have a timed trial on its target and device."""
        query = """SELECT other.id, family, other.volumes
                   FROM dispatches AS own JOIN dispatches AS other USING (family, target, device)
                   WHERE own.id = :id AND other.id != :id AND family != '' AND EXISTS (
                     SELECT * FROM trials WHERE dispatch_id = other.id AND time_us AND estimate_us)
                   ORDER BY other.id DESC"""
        rows = self._database.execute(query, {"id": dispatch_id})
        return {key: Kin(family, tuple(json.loads(volumes))) for key, family, volumes in rows}

    def save(self, dispatch_id: int, trial: Trial) -> Trial:
        """Replaces any earlier result for the same config, unless that one was surely wrong."""
        row = asdict(trial) | {
            "dispatch_id": dispatch_id,
            "knobs": json.dumps(trial.knobs),
            "wrong": Cause.WRONG_RESULT,
        }
        self._database.execute(
            """INSERT INTO trials
                 (dispatch_id, knobs, config, status, time_us, detail, digest, estimate_us)
               VALUES (:dispatch_id, :knobs, :config, :status, :time_us, :detail, :digest,
                       :estimate_us)
               ON CONFLICT (dispatch_id, config) DO UPDATE
               SET knobs = :knobs, status = :status, time_us = :time_us, detail = :detail,
                   digest = :digest, estimate_us = :estimate_us, finished_at = CURRENT_TIMESTAMP,
                   is_doubted = 0
               WHERE status != :wrong OR is_doubted""",
            row,
        )
        query = "SELECT * FROM trials WHERE dispatch_id = :dispatch_id AND config = :config"
        return _trial(*self._database.execute(query, row))

    def save_win(self, dispatch_id: int, trial: Trial, score: Score) -> None:
        self._database.execute(
            """REPLACE INTO wins (dispatch_id, trial_id, default_us, tuned_us, digest)
               VALUES (:dispatch_id, :trial_id, :default_us, :tuned_us, :digest)""",
            _columns(score) | {"dispatch_id": dispatch_id, "trial_id": trial.id},
        )

    def forget_win(self, dispatch_id: int) -> None:
        self._database.execute("DELETE FROM wins WHERE dispatch_id = :id", {"id": dispatch_id})

    def win(self, dispatch_id: int) -> tuple[Trial, Score] | None:
        """The winner of this dispatch's latest finals, unless it has failed since."""
        for row in self._database.execute(
            "SELECT * FROM wins WHERE dispatch_id = :id", {"id": dispatch_id}
        ):
            _, trial = self.find_trial(row["trial_id"])
            if trial.time_us is not None:
                return trial, Score(Timings(row["default_us"], row["tuned_us"]), row["digest"])
        return None

    def wins(self) -> list[Win]:
        """Every dispatch's `win`, the latest first."""
        # The clock counts whole seconds. Within one, the later trial stands for the later win.
        query = """SELECT dispatches.* FROM dispatches JOIN wins ON dispatch_id = id
                   ORDER BY confirmed_at DESC, trial_id DESC, id"""
        winners = map(_dispatch, self._database.execute(query, {}))
        return [Win(each, *win) for each in winners if (win := self.win(each.id))]

    def save_rewrite(self, dispatch_id: int, rewrite: StoredRewrite) -> None:
        own = {"id": dispatch_id, "label": rewrite.label, "spec": rewrite.spec}
        with self._database.transaction():
            self._delete_rewrite(dispatch_id)
            self._database.execute(
                """INSERT INTO rewrites VALUES
                     (:id, :label, :spec, :default_us, :tuned_us, :digest, CURRENT_TIMESTAMP)""",
                own | _columns(rewrite.score),
            )
            for each in rewrite.pieces:
                ids = {"piece_id": each.dispatch.id, "trial_id": each.trial and each.trial.id}
                self._database.execute(
                    """INSERT INTO pieces
                       VALUES (:id, :piece_id, :trial_id, :default_us, :tuned_us, :digest)""",
                    own | ids | _columns(each.score),
                )

    def forget_rewrite(self, dispatch_id: int) -> None:
        with self._database.transaction():
            self._delete_rewrite(dispatch_id)

    def rewrite(self, dispatch_id: int) -> StoredRewrite | None:
        """The winner of this dispatch's latest race, unless a piece has failed since."""
        query = "SELECT * FROM rewrites WHERE dispatch_id = :id"
        for row in self._database.execute(query, {"id": dispatch_id}):
            pieces = self._pieces(dispatch_id)
            if all(each.trial.time_us for each in pieces if each.trial):
                return StoredRewrite(row["label"], pieces, row["spec"], _score(row))
        return None

    def rewrites(self) -> dict[StoredDispatch, StoredRewrite]:
        """Every dispatch's `rewrite`, the latest first."""
        query = """SELECT dispatches.* FROM dispatches JOIN rewrites ON dispatch_id = id
                   ORDER BY confirmed_at DESC, id DESC"""
        wholes = map(_dispatch, self._database.execute(query, {}))
        return {each: rewrite for each in wholes if (rewrite := self.rewrite(each.id))}

    def dispatch(self, dispatch_id: int) -> StoredDispatch:
        query = "SELECT * FROM dispatches WHERE id = :id"
        return _dispatch(*self._database.execute(query, {"id": dispatch_id}))

    def dispatches(self) -> list[StoredDispatch]:
        return list(
            map(_dispatch, self._database.execute("SELECT * FROM dispatches ORDER BY id", {}))
        )

    def trials(self, dispatch_id: int) -> list[Trial]:
        query = "SELECT * FROM trials WHERE dispatch_id = :id ORDER BY id"
        return list(map(_trial, self._database.execute(query, {"id": dispatch_id})))

    def fastest_trials(self, dispatch_id: int, count: int) -> list[Trial]:
        """Failures come last."""
        query = """SELECT * FROM trials WHERE dispatch_id = :id
                   ORDER BY time_us IS NULL, time_us LIMIT :n"""
        return list(map(_trial, self._database.execute(query, {"id": dispatch_id, "n": count})))

    def search_starts(self) -> dict[int, str]:
        """For the id of each dispatch that has trials, when the first ended, as a run is dated."""
        query = "SELECT dispatch_id, min(finished_at) AS at FROM trials GROUP BY dispatch_id"
        return {row["dispatch_id"]: row["at"] for row in self._database.execute(query, {})}

    def failures_of(self, config: str) -> list[tuple[StoredDispatch, Trial]]:
        """On any dispatch."""
        query = """SELECT * FROM trials WHERE dispatch_id IN (SELECT id FROM dispatches)
                   AND config = :config AND time_us IS NULL"""  # in this form, it uses the index
        rows = self._database.execute(query, {"config": config})
        return [(self.dispatch(row["dispatch_id"]), _trial(row)) for row in rows]

    def find_trial(self, trial_id: int) -> tuple[StoredDispatch, Trial]:
        for row in self._database.execute("SELECT * FROM trials WHERE id = :id", {"id": trial_id}):
            return self.dispatch(row["dispatch_id"]), _trial(row)
        raise InputError(
            f"{self._database.path} has no trial {trial_id}. `iree-tune trials` lists them."
        )

    def _pieces(self, dispatch_id: int) -> tuple[Piece, ...]:
        query = """SELECT * FROM pieces JOIN dispatches ON piece_id = id
                   WHERE dispatch_id = :id ORDER BY pieces.rowid"""
        return tuple(
            Piece(
                _dispatch(row),
                self.find_trial(row["trial_id"])[1] if row["trial_id"] else None,
                _score(row),
            )
            for row in self._database.execute(query, {"id": dispatch_id})
        )

    def _delete_rewrite(self, dispatch_id: int) -> None:
        for table in ("pieces", "rewrites"):
            statement = f"DELETE FROM {table} WHERE dispatch_id = :id"
            self._database.execute(statement, {"id": dispatch_id})


def _columns(score: Score | None) -> dict[str, object]:
    return {
        "default_us": score and score.timings.default_us,
        "tuned_us": score and score.timings.tuned_us,
        "digest": score and score.digest,
    }


def _score(row: sqlite3.Row) -> Score | None:
    timings = Timings(row["default_us"], row["tuned_us"])
    return None if row["digest"] is None else Score(timings, row["digest"])


@reading_row()
def _dispatch(row: sqlite3.Row) -> StoredDispatch:
    stored = {each.name: row[each.name] for each in fields(Conditions)}
    stored["flags"] = tuple(json.loads(row["flags"]))
    stored["device"] = _one_line(row["device"])
    return StoredDispatch(
        row["id"], _one_line(row["name"]), Conditions(**stored), row["fingerprint"]
    )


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
