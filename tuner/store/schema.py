"""The store's SQLite layout, and the migrations that bring an older file up to it."""

import sqlite3
from pathlib import Path

from tuner.errors import InputError

_APPLICATION_ID = int.from_bytes(b"IRtn")
OLDEST_SQLITE = (3, 24)  # the first with upserts. No statement may need a later one

# Migration N takes a store from format N to N + 1. A released one is never edited.
_MIGRATIONS = (
    (
        """CREATE TABLE dispatches (
             id INTEGER PRIMARY KEY,
             key TEXT NOT NULL UNIQUE,
             name TEXT NOT NULL,
             ir TEXT NOT NULL,
             target TEXT NOT NULL,
             flags TEXT NOT NULL,
             device TEXT NOT NULL,
             timer TEXT NOT NULL,
             iree_version TEXT NOT NULL)""",
        """CREATE TABLE trials (
             id INTEGER PRIMARY KEY,
             dispatch_id INTEGER NOT NULL REFERENCES dispatches,
             knobs TEXT NOT NULL,
             config TEXT NOT NULL,
             status TEXT NOT NULL,
             time_us REAL,
             detail TEXT NOT NULL,
             digest TEXT,
             finished_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
             UNIQUE (dispatch_id, config))""",
        """CREATE TABLE wins (
             dispatch_id INTEGER PRIMARY KEY REFERENCES dispatches,
             trial_id INTEGER NOT NULL REFERENCES trials,
             default_us REAL NOT NULL,
             tuned_us REAL NOT NULL,
             digest TEXT NOT NULL,
             confirmed_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)""",
    ),
    (
        "ALTER TABLE dispatches ADD COLUMN sizes TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE dispatches ADD COLUMN exactly_as TEXT NOT NULL DEFAULT ''",
    ),
    (
        """CREATE TABLE rewrites (
             dispatch_id INTEGER PRIMARY KEY REFERENCES dispatches,
             label TEXT NOT NULL,
             configs TEXT NOT NULL,
             spec TEXT NOT NULL)""",
    ),
    (
        "ALTER TABLE dispatches ADD COLUMN fingerprint TEXT NOT NULL DEFAULT ''",
        """CREATE TABLE runs (
             id INTEGER PRIMARY KEY,
             command TEXT NOT NULL,
             inputs TEXT NOT NULL,
             finished_at TEXT NOT NULL)""",
        """CREATE TABLE measurements (
             run_id INTEGER NOT NULL REFERENCES runs,
             dispatch_id INTEGER NOT NULL REFERENCES dispatches,
             name TEXT NOT NULL,
             default_us REAL NOT NULL,
             tuned_us REAL,
             vendor_us REAL,
             calls INTEGER NOT NULL,
             kind TEXT,
             flops REAL,
             traffic_bytes REAL,
             peak_tflops REAL,
             peak_gb_per_s REAL)""",
        """CREATE TABLE model_times (
             run_id INTEGER NOT NULL REFERENCES runs,
             name TEXT NOT NULL,
             default_ms REAL NOT NULL,
             tuned_ms REAL NOT NULL)""",
        # Each win so far becomes a run of its own.
        "INSERT INTO runs SELECT dispatch_id, 'tune', '[]', confirmed_at FROM wins",
        """INSERT INTO measurements (run_id, dispatch_id, name, default_us, tuned_us, calls)
           SELECT id, id, name, default_us, tuned_us, 1
           FROM wins JOIN dispatches ON dispatch_id = id""",
    ),
    (
        "ALTER TABLE dispatches ADD COLUMN family TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE dispatches ADD COLUMN volumes TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE trials ADD COLUMN estimate_us REAL",
        "CREATE INDEX dispatches_by_family ON dispatches (family)",
    ),
    (
        "ALTER TABLE rewrites RENAME TO old_rewrites",
        """CREATE TABLE rewrites (
             dispatch_id INTEGER PRIMARY KEY REFERENCES dispatches,
             label TEXT NOT NULL,
             spec TEXT NOT NULL,
             default_us REAL,
             tuned_us REAL,
             digest TEXT,
             confirmed_at TEXT)""",
        """INSERT INTO rewrites (dispatch_id, label, spec)
           SELECT dispatch_id, label, spec FROM old_rewrites""",
        """CREATE TABLE pieces (
             dispatch_id INTEGER NOT NULL REFERENCES rewrites,
             piece_id INTEGER NOT NULL REFERENCES dispatches,
             trial_id INTEGER REFERENCES trials,
             default_us REAL,
             tuned_us REAL,
             digest TEXT,
             UNIQUE (dispatch_id, piece_id))""",
        # So far a rewrite named only its pieces' configs, so it gets each dispatch that ran one.
        r"""INSERT OR IGNORE INTO pieces (dispatch_id, piece_id, trial_id)
            SELECT whole.id, piece.id, trials.id
            FROM old_rewrites JOIN dispatches AS whole ON whole.id = old_rewrites.dispatch_id
              JOIN dispatches AS piece USING (target, flags, device, timer, iree_version)
              JOIN trials ON trials.dispatch_id = piece.id
            WHERE piece.id != whole.id AND time_us
              AND instr(configs, '"' || replace(config, '"', '\"') || '"')
            ORDER BY time_us""",
        "DROP TABLE old_rewrites",
    ),
    (
        "ALTER TABLE dispatches ADD COLUMN has_wrong_default INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE trials ADD COLUMN is_doubted INTEGER NOT NULL DEFAULT 0",
        # So far the reference could fail a right kernel. The check for races does not use it.
        """UPDATE trials SET is_doubted = 1
           WHERE status = 'wrong-result' AND detail NOT LIKE '%differ between runs%'""",
    ),
    ("ALTER TABLE runs ADD COLUMN contents TEXT NOT NULL DEFAULT '[]'",),
)
FORMAT = len(_MIGRATIONS)


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    connection.execute("BEGIN IMMEDIATE")  # two runs may create the store at once
    with connection:
        owner, version, tables = connection.execute(
            """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
               FROM pragma_application_id, pragma_user_version"""
        ).fetchone()
        if owner != _APPLICATION_ID and (owner or version or tables):
            raise InputError(f"{path} is another program's database. Name another file with --db.")
        if version > FORMAT:
            raise InputError(
                f"{path} has format {version}, and this iree-tune reads up to {FORMAT}. "
                "Upgrade it, or name another file with --db."
            )
        if version < FORMAT:
            for migration in _MIGRATIONS[version:]:
                for statement in migration:
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT}")
