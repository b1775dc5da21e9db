"""Finds and reads the TOML files that ship in `configs/`."""

import tomllib
from pathlib import Path
from typing import Any

from tuner.errors import InputError
from tuner.system.files import read_text


def shipped_files(kind: str) -> dict[str, Path]:
    """The shipped `suites` or `presets`, by name."""
    package = Path(__file__).parents[1]
    # A wheel carries the folder inside the package; a clone has it at the top.
    root = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted((root / kind).glob("*.toml"))}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
