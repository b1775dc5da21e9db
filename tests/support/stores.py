"""Rows for a store, and the store that a release wrote on a GPU."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.paths import DATA
from tuner.compiler.iree_compile import iree_version
from tuner.results.trial import Outcome, Trial
from tuner.store import Conditions

DB = Path("results?#%.db")
CONDITIONS = Conditions("module {}", "sm_80", ("--a",), "H100", "cupti", "3.14.0")
TRIAL = Trial({"tile_m": 8, "promote": "inputs"}, "#config", Outcome.MEASURED, 1.5, digest="ab")
RELEASES_IREE = "3.14.0rc20261115"

needs_the_releases_iree = pytest.mark.skipif(
    iree_version() != RELEASES_IREE, reason=f"the binaries are those of IREE {RELEASES_IREE}"
)


def execute(statement):
    with closing(sqlite3.connect(DB)) as connection:
        connection.executescript(statement)


def released_store():
    """Still in format 5."""
    execute((DATA / "store_h100.sql").read_text())
    return DB
