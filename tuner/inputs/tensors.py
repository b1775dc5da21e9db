"""Reads `--input` values, in the forms that `iree-run-module` takes."""

import math
import re
from pathlib import Path

import numpy as np

from tuner.errors import InputError
from tuner.program.element_types import BUFFER_TYPES, Input
from tuner.system.files import read_head

MAX_INPUT_BYTES = 16 * 2**30

_TENSOR = re.compile(r"((?:[0-9]{1,10}x)*)([a-z]+[0-9]\w*)(?:\s*=(.*))?", re.DOTALL | re.IGNORECASE)
_TYPES = {name.lower(): dtype for name, dtype in BUFFER_TYPES.items()}
_TYPES |= {
    f"{sign}i{n}": f"{sign.replace('s', 'i')}{n // 8}" for sign in "su" for n in (8, 16, 32, 64)
}


def read_input(text: str) -> Input:
    try:
        return _read(text.strip().strip("\"'"))
    except (ValueError, OverflowError, EOFError) as error:
        raise InputError(f"Bad --input '{text[:80]}': {error}") from error


def _read(text: str) -> Input:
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
    shape, dtype = (
        tuple(map(int, parts[1].lower().split("x")[:-1])),
        np.dtype(_TYPES[parts[2].lower()]),
    )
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
