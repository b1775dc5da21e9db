"""Lets the work go on when nobody is left to read its output."""

import os
from pathlib import Path
from typing import IO


def discard_output(stream: IO[str]) -> None:
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
