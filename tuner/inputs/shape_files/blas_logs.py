"""Reads the profile logs of hipBLASLt and rocBLAS, and rocBLAS's trace log."""

import re
from collections.abc import Iterator

from tuner.inputs.shape_files.blas_bench import bench_call
from tuner.inputs.shape_files.flags import Pair
from tuner.inputs.shape_files.spelling import Call, LineError, call_count, whole_number

_POINTER = re.compile("0[xX][0-9a-fA-F]+")
_FUNCTION = re.compile(r"rocblas_([hsdcz](?=gem[mv]))?(\w+?)(?:_64)?")
_PRECISIONS = {"h": "f16_r", "s": "f32_r", "d": "f64_r", "c": "f32_c", "z": "f64_c"}
# Calls that do no arithmetic.
_HOUSEKEEPING = re.compile("create|destroy|set|get|query|start|stop|is_")


def read_profile(entry: str) -> list[Call]:
    """An entry is a YAML mapping on one line, whose keys are the benchmark's flags."""
    body, brace, _ = entry[1:].partition("}")
    if not brace:
        raise LineError("the entry does not end on this line")
    items = (item.partition(":") for item in body.split(","))
    fields: dict[str, str] = {}
    for key, _, value in items:
        key, value = key.strip(" \t\"'").lower(), value.strip(" \t\"'")
        if fields.setdefault(key, value) != value:
            raise LineError(f"{key} is given twice, with different values")
    calls = call_count(whole_number(fields.pop("call_count", "1"), "call_count"))
    function = _function(fields.pop("rocblas_function")) if "rocblas_function" in fields else []
    try:
        call = bench_call([*function, *fields.items()], bool(function), is_logged=True)
    except LineError as error:
        raise LineError(str(error), calls) from None
    return [call._replace(times=calls)]


def first_entry(line: str) -> tuple[str, str]:
    """A list in YAML's flow style, or in JSON, has all its entries on one line."""
    entry, brace, rest = line.partition("}")
    return entry + brace, rest


def without_pointers(line: str) -> tuple[str, str]:
    """They differ from one call to the next."""
    return _POINTER.sub("", line), ""


def read_trace(line: str) -> list[Call]:
    """A line holds a function's name and then its arguments."""
    name, *values = (each.strip() for each in re.split("[,;]", line))
    function = dict(_function(name))
    if _HOUSEKEEPING.match(function["function"]):
        return []
    names = list(_traced_arguments(function["function"]))
    if len(values) < len(names):
        raise LineError(f"{name} has {len(names)} arguments, but the line has {len(values)}")
    arguments = [(key, value) for key, value in zip(names, values, strict=False) if key]
    return [bench_call([*function.items(), *arguments], is_rocblas=True, is_logged=True)]


def _function(name: str) -> list[Pair]:
    """The benchmark's flags for a name such as `rocblas_sgemm`."""
    if not (parts := _FUNCTION.fullmatch(name.lower())):
        raise LineError(f"'{name}' is not a function of rocBLAS")
    letter, function = parts.groups()
    return [("function", function), *([("precision", _PRECISIONS[letter])] if letter else [])]


def _traced_arguments(function: str) -> Iterator[str]:
    """A pointer has no name."""
    if function == "gemv":
        yield from ("transA", "m", "n", "alpha", "", "lda", "", "incx", "beta", "", "incy")
    if not function.startswith("gemm"):
        return
    has_types = "_ex" in function
    yield from ("transA", "transB", "m", "n", "k", "alpha")
    for matrix in "abcd" if has_types else "abc":
        yield from ["beta"] * (matrix == "c")
        yield from ["", *[f"{matrix}_type"] * has_types, f"ld{matrix}"]
        yield from [f"stride_{matrix}"] * ("strided" in function)
    yield from ["batch_count"] * ("batched" in function)
    yield from ["composite_compute_type" if "_ex3" in function else "compute_type"] * has_types
