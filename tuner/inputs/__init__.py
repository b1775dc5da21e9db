"""Reads the command line's inputs, with one reader for each kind of input."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.errors import InputError, suggestion
from tuner.inputs.model import read_model
from tuner.inputs.shape_files import read_shape_file
from tuner.inputs.wanted import Wanted, WantedShape
from tuner.shapes import SHAPE_KINDS, parse_shape
from tuner.system.shipped import shipped_files


def read_inputs(inputs: Sequence[str], scratch: Path) -> list[Wanted]:
    return [wanted for text in inputs for wanted in _read_input(text, scratch)]


def _read_input(text: str, scratch: Path) -> Sequence[Wanted]:
    if not text.strip():
        raise InputError("An input is empty. Give a model, a shape, a shape file or a suite.")
    prefix = re.match(r"\s*([a-zA-Z]+)\s*:", text)
    if prefix is None or Path(text[:255]).is_file():
        return _read_file(Path(text), scratch)
    kind = prefix[1].lower()
    if kind == "suite":
        return _read_suite(text[prefix.end() :])
    if kind in SHAPE_KINDS:
        return [WantedShape(parse_shape(text))]
    known = [f"{name}:" for name in (*SHAPE_KINDS, "suite")]
    raise InputError(f"'{text}' is not a file or a shape. {suggestion(f'{kind}:', known)}")


def _read_file(path: Path, scratch: Path) -> Sequence[Wanted]:
    if not path.suffix and not path.exists():
        raise InputError(
            f"'{path}' is not a file, a shape or a suite. "
            "Try model.mlir, gemm:512x1536x384 or suite:headline."
        )
    return [model] if (model := read_model(path, scratch)) else read_shape_file(path)


def _read_suite(name: str) -> list[Wanted]:
    name, suites = name.strip().lower(), shipped_files("suites")
    if name not in suites:
        raise InputError(f"There is no suite '{name}'. {suggestion(name, suites)}")
    # A line's number means nothing to someone who never opened the file.
    return [
        replace(entry, where=entry.name, file="") if isinstance(entry, WantedShape) else entry
        for entry in read_shape_file(suites[name])
    ]
