"""The store that a release wrote on a GPU."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.paths import DATA
from tuner.compiler.iree_compile import iree_version

RELEASES_IREE = "3.14.0rc20261115"

needs_the_releases_iree = pytest.mark.skipif(
    iree_version() != RELEASES_IREE, reason=f"the binaries are those of IREE {RELEASES_IREE}"
)


def released_store():
    """In the current folder, and still in format 5."""
    with closing(sqlite3.connect(path := Path("released.db"))) as connection:
        connection.executescript((DATA / "store_h100.sql").read_text())
    return path
