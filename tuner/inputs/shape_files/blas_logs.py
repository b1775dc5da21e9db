"""Reads the profile logs of hipBLASLt and rocBLAS, rocBLAS's trace log and TunableOp's files."""

import re

from tuner.inputs.shape_files.blas_bench import BlasGemm, bench_call, remarks_on_bias
from tuner.inputs.shape_files.fields import (
    TORCH_FP8,
    LineError,
    Pair,
    Spelled,
    call_count,
    look_up,
    whole_number,
)

_FUNCTION = re.compile(r"rocblas_([hsdcz](?=gem[mv]))?(\w+?)(?:_64)?")
_PRECISIONS = {"h": "f16_r", "s": "f32_r", "d": "f64_r", "c": "f32_c", "z": "f64_c"}
# Calls that do no arithmetic.
_HOUSEKEEPING = re.compile("create|destroy|set|get|query|start|stop|is_")

# TunableOp's names.
_TYPES = {"half": "f16", "bfloat16": "bf16", "float": "f32", "tf32": "f32"} | TORCH_FP8
_HAS_BIAS = {"gemm": False, "gemmandbias": True, "gemmstridedbatched": False, "scaledgemm": False}
_OPERATION = re.compile("(.*?)tunableop_(.*)_([nt]{2})")
_TYPE_NAME = re.compile("float8_[^_]*|[^_]+")
_PARAMETERS = re.compile(
    "(?P<transposes>[nt]{2})_(?P<m>#)_(?P<n>#)_(?P<k>#)(?:_b_(?P<batch>#))?"
    "(?:_ld_(?P<lda>#)_(?P<ldb>#)_(?P<ldc>#))?"
    "(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>[a-z0-9]+))?".replace("#", "[0-9]{1,18}")
)


def read_profile(entry: str) -> list[Spelled]:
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


def read_trace(line: str) -> list[Spelled]:
    """A line holds a function's name and then its arguments."""
    name, *values = (cell.strip() for cell in re.split("[,;]", line))
    function = dict(_function(name))
    if _HOUSEKEEPING.match(function["function"]):
        return []
    names = _traced_arguments(function["function"])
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


def _traced_arguments(function: str) -> list[str]:
    """A pointer has no name."""
    if function == "gemv":
        return ["transA", "m", "n", "alpha", "", "lda", "", "incx", "beta", "", "incy"]
    if not function.startswith("gemm"):
        return []
    has_types = "_ex" in function
    names = ["transA", "transB", "m", "n", "k", "alpha"]
    for matrix in "abcd" if has_types else "abc":
        names += ["beta", ""] if matrix == "c" else [""]
        names += [f"{matrix}_type", f"ld{matrix}"] if has_types else [f"ld{matrix}"]
        names += [f"stride_{matrix}"] if "strided" in function else []
    if "batched" in function:
        names.append("batch_count")
    if has_types:
        names.append("composite_compute_type" if "_ex3" in function else "compute_type")
    return names


def read_tunable_op(cells: str) -> list[Spelled]:
    """Takes the first two cells of a line, whether of results or of untuned GEMMs."""
    name, parameters, *_ = *re.split(r"""[\s,;|"']+""", cells.lower()), ""
    if not (operation := _OPERATION.fullmatch(name)):
        raise LineError(f"'{name}' is not an operation such as GemmTunableOp_Half_TN")
    if not (given := _PARAMETERS.fullmatch(parameters)):
        raise LineError(f"'{parameters}' is not a list of sizes such as tn_4096_64_1024")
    family, types, transposes = operation.groups()
    has_bias = look_up(_HAS_BIAS, family, "the operation")
    if transposes != given["transposes"]:
        raise LineError(f"its name says {transposes}, but its sizes say {given['transposes']}")
    if ("batched" in family) != bool(given["batch"]):
        raise LineError("a batch size, as in _B_8, goes with GemmStridedBatched and no other")
    m, n, k, batch = (int(given[name] or 1) for name in ("m", "n", "k", "batch"))
    gemm = BlasGemm(m, n, k, transposes, batch)
    for matrix in "abc":
        gemm.check_leading_dimension(matrix, int(given[f"ld{matrix}"] or 0))
    bias = None if given["bias"] == "none" else given["bias"]
    epilogue = ["dequant" if given["rowwise"] == "1" else "", "bias" if has_bias or bias else ""]
    a, b, out = _types(types)
    remarks = remarks_on_bias(_TYPES.get(bias, bias), out) if bias else []
    return [Spelled(gemm.spelled(a, b, out, epilogue), remarks=remarks)]


def _types(names: str) -> tuple[str, str, str]:
    """Those of A, B and the result. A scaled GEMM names all three."""
    types = [look_up(_TYPES, name, "the type") for name in _TYPE_NAME.findall(names)]
    if len(types) not in (1, 3):
        raise LineError(f"'{names}' is not one type, or three")
    a, b, out = types * (3 // len(types))
    return a, b, out
