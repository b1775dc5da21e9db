"""Reads `suite:NAME`, a list of shapes from `configs/suites`."""

from dataclasses import replace

from tuner.errors import InputError, suggestion
from tuner.inputs.shape_files import read_shape_file
from tuner.inputs.wanted import BadLine, WantedShape
from tuner.system.shipped import shipped_files


def read_suite(name: str) -> list[WantedShape | BadLine]:
    name, suites = name.strip().lower(), shipped_files("suites")
    if name not in suites:
        raise InputError(f"There is no suite '{name}'. {suggestion(name, suites)}")
    # A line's number means nothing to someone who never opened the file.
    return [
        replace(each, where=each.name, file="") if isinstance(each, WantedShape) else each
        for each in read_shape_file(suites[name])
    ]
