"""Turns the command line's inputs into MLIR sources, with one reader for each kind of input."""

import re
from collections.abc import Sequence
from pathlib import Path

from tuner.errors import InputError, suggestion
from tuner.inputs.model import read_model
from tuner.inputs.shapes import SHAPE_KINDS, parse_shape
from tuner.inputs.source import Source
from tuner.inputs.suite import read_suite


def read_inputs(inputs: Sequence[str], scratch: Path) -> list[Source]:
    return [source for text in inputs for source in _read_input(text, scratch)]


def _read_input(text: str, scratch: Path) -> list[Source]:
    if not text.strip():
        raise InputError("An input is empty. Give a model, a shape or a suite.")
    prefix = re.match(r"\s*([a-zA-Z]+)\s*:", text)
    if prefix is None or Path(text[:255]).is_file():
        return [read_model(Path(text), scratch)]
    kind = prefix[1].lower()
    if kind == "suite":
        return read_suite(text[prefix.end() :])
    if kind in SHAPE_KINDS:
        return [Source.of_shape(parse_shape(text))]
    known = [f"{name}:" for name in (*SHAPE_KINDS, "suite")]
    raise InputError(f"'{text}' is not a file or a shape. {suggestion(f'{kind}:', known)}")
