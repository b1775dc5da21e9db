"""The `report` command, which writes the results store as a page."""

from pathlib import Path

from tuner.cli.outputs import check_files, store_files
from tuner.cli.terminal import print_line
from tuner.commands.output_kinds import PAGE
from tuner.errors import InputError
from tuner.report.dashboard.page import render_page
from tuner.report.dashboard.sections import read_sections
from tuner.store import Store
from tuner.system.files import write_atomically


def run_report(db: Path, page: Path) -> None:
    check_files([(PAGE, page)], store_files(db))
    with Store(db, create=False) as store:
        sections = read_sections(store)
    if not sections:
        raise InputError(f"{db} has no results to report. Run `iree-tune tune` first.")
    write_atomically(page, render_page(sections))
    print_line(f"Wrote {page}. Open it in a browser; it needs no network.")
