"""Takes the manual's picture of the dashboard. It needs Chromium, and the `dev` extra."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser

DRAWN = "body[aria-busy=false]"
_FIRST_SCREEN = 882  # pixels, to the end of the roofline


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


@contextmanager
def open_chromium() -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=find_chromium(), args=flags) as browser:
            yield browser


def screenshot(
    db: Path,
    picture: Path = Path("docs/dashboard.png"),
    inputs: str = "",
    width: int = 1440,
    dark: bool = False,
    whole: bool = False,
) -> None:
    """A picture of a dashboard's first screen. --inputs takes an entry of that menu."""
    with tempfile.TemporaryDirectory() as folder, open_chromium() as browser:
        report = Path(folder) / "report.html"
        command = [sys.executable, "-m", "tuner", "report", f"--db={db}", f"--output={report}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        page = browser.new_page(
            viewport={"width": width, "height": _FIRST_SCREEN},
            color_scheme="dark" if dark else "light",
        )
        page.goto(report.as_uri())
        page.wait_for_selector(DRAWN)
        if inputs:
            page.select_option("#inputs", label=inputs, force=True)
        page.screenshot(path=picture, full_page=whole)
    print(f"Wrote {picture} ({picture.stat().st_size >> 10} KiB).")
