"""Reads `--parameters`, and `--input` values in the forms that `iree-run-module` takes."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import iree.runtime as rt
import numpy as np

from candidates.mlir import bit_width
from tuner.errors import InputError
from tuner.program.element_types import BUFFER_TYPES, FLOAT_TYPES, Input
from tuner.program.invocation import InputForm, Weight
from tuner.system.files import read_head

ParameterFile = tuple[str, Path]  # with its scope

_MAX_PARAMETER_BYTES = 2**42
MAX_INPUT_BYTES = 16 * 2**30

_TENSOR = re.compile(r"((?:[0-9]{1,10}x)*)([a-z]+[0-9]\w*)(?:\s*=(.*))?", re.DOTALL | re.IGNORECASE)
_TYPES = {name.lower(): dtype for name, dtype in BUFFER_TYPES.items()}
_TYPES |= {
    f"{sign}i{n}": f"{sign.replace('s', 'i')}{n // 8}" for sign in "su" for n in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class GivenParameters:
    scope: str
    path: Path
    sizes: Mapping[str, int]  # the bytes of each parameter, by its key


def read_parameters(text: str) -> GivenParameters:
    """Reads `--parameters`, which is FILE or SCOPE=FILE."""
    scope, _, name = ("", "", text) if Path(text).exists() else text.partition("=")
    scope, path = (scope, Path(name).expanduser()) if name else ("", Path(scope).expanduser())
    read_head(path, 1, _MAX_PARAMETER_BYTES)
    return GivenParameters(scope, path.absolute(), _sizes_in(path))


def missing_weights(weights: Sequence[Weight], files: Sequence[GivenParameters]) -> list[Weight]:
    given = {(file.scope, key) for file in files for key in file.sizes}
    return [weight for weight in weights if (weight.scope, weight.key) not in given]


def check_parameters(weights: Sequence[Weight], files: Sequence[GivenParameters]) -> None:
    """Refuses a file that would be ignored, or that would fail the model run after the tuning."""
    missing = missing_weights(weights, files)
    for given in files:
        scope, path, sizes = given.scope, given.path, given.sizes
        supplied = [weight for weight in weights if weight.scope == scope and weight.key in sizes]
        if missing and not supplied:
            wanted = missing[0]
            advice = f" Give it as {wanted.scope}={path.name}." if wanted.key in sizes else ""
            raise InputError(
                f"{path} supplies none of the model's weights, "
                f"such as '{wanted.key}' in the scope '{wanted.scope}'.{advice}"
            )
        for weight in supplied:
            if sizes[weight.key] < weight_bytes(weight):
                raise InputError(
                    f"'{weight.key}' has {sizes[weight.key]:,} bytes in {path}, "
                    f"and the model needs {weight_bytes(weight):,}."
                )


def weight_bytes(weight: Weight) -> int:
    return math.ceil(math.prod(weight.shape) * bit_width(weight.element_type) / 8)


def as_argument(given: Input, form: InputForm) -> Input:
    """A whole number serves as a float."""
    is_float = form.shape is None and form.element_type in FLOAT_TYPES
    return float(given) if is_float else given


def _sizes_in(path: Path) -> dict[str, int]:
    index = rt.ParameterIndex()
    try:
        index.load(str(path))
    except (ValueError, RuntimeError, IndexError) as error:
        cause = str(error).split(";")[-1].strip()
        raise InputError(
            f"Cannot read the parameters in {path} ({cause}). "
            "They must be an .irpa, .safetensors or .gguf file."
        ) from error
    return {key: entry.length for key, entry in index.items()}


def read_input(text: str) -> Input:
    try:
        return _read_value(text.strip().strip("\"'"))
    except (ValueError, OverflowError, EOFError) as error:
        raise InputError(f"Bad --input '{text[:80]}': {error}") from error


def _read_value(text: str) -> Input:
    if text.startswith("@"):
        path = Path(text[1:])
        if not read_head(path, 6, MAX_INPUT_BYTES).startswith(b"\x93NUMPY"):
            raise ValueError(f"it is no .npy file. Give raw data its type, as in 2x3xf32={text}.")
        return np.asarray(np.load(path, allow_pickle=False))
    if re.fullmatch(r"[-+]?[0-9.]+(e[-+]?[0-9]+)?", text):
        return int(text) if re.fullmatch(r"[-+]?[0-9]+", text) else float(text)
    parts = _TENSOR.fullmatch(text)
    if parts is None or parts[2].lower() not in _TYPES:
        raise ValueError("write it as 2x3xf32=0.5, 2xi32=1,2, 2x3xf32=@FILE, @FILE.npy or 7.")
    shape = tuple(map(int, parts[1].lower().split("x")[:-1]))
    dtype = np.dtype(_TYPES[parts[2].lower()])
    count, contents = math.prod(shape), (parts[3] or "").strip()
    if count * dtype.itemsize > MAX_INPUT_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_INPUT_BYTES >> 30} GiB.")
    if contents.startswith("@"):
        data = read_head(Path(contents[1:]), count * dtype.itemsize, MAX_INPUT_BYTES)
        values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    else:
        number = int if dtype.kind in "iub" else float
        values = np.array([*map(number, re.findall(r"[^\s,\[\]]+", contents))] or [0], dtype)
        values = np.repeat(values, count) if len(values) == 1 else values
    if len(values) != count:
        raise ValueError(f"its shape needs {count:,} elements, and it has {len(values):,}.")
    return values.reshape(shape)
