"""The options that each command of the API takes, as keywords for a type checker.

The command line takes its sets of options from here too. `Options` says what each one means.
"""

import os
from collections.abc import Sequence
from typing import TypedDict

File = str | os.PathLike[str]
Texts = File | Sequence[File]


class InputOptions(TypedDict, total=False):
    config: File | None
    device: Texts
    target: str | None
    flag: Texts
    flags_file: File | None
    jobs: int
    dim: int | str | Sequence[int] | Sequence[str]
    function: str | None
    input: Texts
    no_cache: bool


class ListOptions(InputOptions, total=False):
    top: int | None
    start_spec: File | None


class MeasuringOptions(InputOptions, total=False):
    top: int | None
    db: File
    seed: int
    compile_timeout: float
    allow_tf32: bool
    allow_tf32x3: bool
    exact: bool


class CheckOptions(MeasuringOptions, total=False):
    baseline: File | None
    tolerance: float | str | None


class CompareOptions(MeasuringOptions, total=False):
    no_recipes: bool
    no_rewrites: bool


class TuneOptions(CompareOptions, ListOptions, total=False):
    output: File | None
    report: File | None
    trials: int | None
    time: float | None
    min_gain: float | str | None
    cluster: str | None
    retry_failed: bool
    parameters: Texts
    no_model_run: bool
    split_k: bool
    pad: bool
