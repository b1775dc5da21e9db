"""The `report` command, which writes the results store as a page."""

import os
from pathlib import Path

from tuner.cli.terminal import print_line
from tuner.dashboard.page import render_page
from tuner.dashboard.sections import read_sections
from tuner.errors import InputError
from tuner.files import check_writable, write_atomically
from tuner.store import Store

_STORE_SUFFIXES = ("", "-wal", "-shm")  # SQLite keeps the latest commits beside the file


def run_report(db: Path, page: Path) -> None:
    if os.path.realpath(page) in (os.path.realpath(db) + each for each in _STORE_SUFFIXES):
        raise InputError(f"{page} is both the store and the page. Name another file.")
    check_writable(page)
    with Store(db, create=False) as store:
        sections = read_sections(store)
    if not sections:
        raise InputError(f"{db} has no results to report. Run `iree-tune tune` first.")
    write_atomically(page, render_page(sections))
    print_line(f"Wrote {page}. Open it in a browser; it needs no network.")
