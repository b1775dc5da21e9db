"""Takes the README's picture of the dashboard. It needs Chromium, and the `dev` extra."""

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
    width: int = 1440,
    dark: bool = False,
    whole: bool = False,
) -> None:
    """A picture of a store's dashboard: its first screen, or the whole page."""
    with tempfile.TemporaryDirectory() as folder, open_chromium() as browser:
        report = Path(folder) / "report.html"
        command = [sys.executable, "-m", "tuner", "report", f"--db={db}", f"--output={report}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        page = browser.new_page(
            viewport={"width": width, "height": 900}, color_scheme="dark" if dark else "light"
        )
        page.goto(report.as_uri())
        page.wait_for_selector(DRAWN)
        page.screenshot(path=picture, full_page=whole)
    print(f"Wrote {picture} ({picture.stat().st_size >> 10} KiB).")
