"""Lets the work go on when its output cannot be written as it is."""

import io
import os
from pathlib import Path
from typing import IO


def escape_unencodable(stream: IO[str]) -> None:
    """Messages quote the user's files, whose letters the locale may lack."""
    if isinstance(stream, io.TextIOWrapper) and stream.encoding != "utf-8":
        stream.reconfigure(errors="backslashreplace")


def discard_output(stream: IO[str]) -> None:
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
