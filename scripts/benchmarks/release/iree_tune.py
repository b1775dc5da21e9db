"""Runs `iree-tune` as a user would, and reads its JSON."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.release.figures import Json
from tuner.errors import ExitCode, MachineError


class IreeTune:
    """Its commands run in one folder, which also holds their store and their caches."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def tune(self, *arguments: str) -> tuple[Json, float]:
        """The report, and the seconds that the whole command took."""
        start = time.monotonic()
        return self._run("tune", *arguments, "--output=spec.mlir"), time.monotonic() - start

    def compare(self, *arguments: str) -> Json:
        """With the spec that `tune` wrote."""
        return self._run("compare", *arguments, "--spec=spec.mlir")

    def _run(self, *arguments: str) -> Json:
        """A dispatch that fails is no error here: the JSON names it, and holds the others."""
        print(shlex.join(["iree-tune", *arguments]), flush=True)
        done = subprocess.run(
            [sys.executable, "-m", "tuner", *arguments, "--json"],
            stdout=subprocess.PIPE,
            cwd=self._folder,
            env=os.environ | {"XDG_CACHE_HOME": str(self._folder)},
        )
        if done.returncode not in (0, ExitCode.CHECK_FAILED) or not done.stdout:
            raise MachineError(f"`iree-tune {arguments[0]}` exited with {done.returncode}.")
        return dict(json.loads(done.stdout))


@contextmanager
def with_nothing_stored() -> Iterator[IreeTune]:
    with tempfile.TemporaryDirectory() as folder:
        yield IreeTune(Path(folder))


def failures(*documents: Json) -> list[str]:
    rows = (row for document in documents for row in document["dispatches"])
    return [f"{row['name']}: {row['reason']}" for row in rows if row["status"] == "failed"]
