"""Reads `suite:NAME`, a list of shapes from `configs/suites`."""

from tuner.errors import InputError, suggestion
from tuner.inputs.shapes import parse_shape
from tuner.inputs.source import Source
from tuner.shipped import read_toml, shipped_files


def read_suite(name: str) -> list[Source]:
    name, suites = name.strip().lower(), shipped_files("suites")
    if name not in suites:
        raise InputError(f"There is no suite '{name}'. {suggestion(name, suites)}")
    return [
        Source.of_shape(parse_shape(row["shape"]), row.get("calls", 1), in_suite=True)
        for row in read_toml(suites[name])["shapes"]
    ]
