"""Reads the commands and logs of hipBLASLt, rocBLAS and PyTorch's TunableOp, all column-major."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tuner.inputs.shape_files.fields import (
    OFF,
    TORCH_TYPES,
    Flags,
    LineError,
    Pair,
    Spelled,
    Vocabulary,
    call_count,
    check_packed,
    flag_pairs,
    look_up,
    whole_number,
)
from tuner.inputs.shape_files.shell import words_of
from tuner.shapes.base import spell

_TYPES = {f"{name}_r": name for name in ("f16", "bf16", "f32", "i8", "i32", "f8", "bf8")}
_TYPES |= {"f8_fnuz_r": "f8e4m3fnuz", "bf8_fnuz_r": "f8e5m2fnuz"}
_TYPE_LETTERS = {"h": "f16_r", "s": "f32_r", "d": "f64_r", "i8": "i8_r", "i": "i32_r"}
_COMPUTE_TYPES = ("f32_r", "xf32_r", "x", "f16_r", "bf16_r", "i32_r")
_TRANSPOSES = {"n": "n", "t": "t", "c": "t"}
_ACTIVATIONS = {"none": "", "relu": "relu", "gelu": "gelu", "swish": "silu"}
_SCALES_BY_VECTOR = {"0": False, "1": False, "s": False, "2": True, "v": True}
_HAS_STRIDES = {"0": True, "1": False}  # by the batch's mode; the other has arrays of pointers
_ROCBLAS_FUNCTION = re.compile("gemm(_batched|_strided_batched)?(_ex3?)?|gemv")

_HARMLESS = """
    iters cold_iters verify test ulp initialization device parallel_devices hmm api api_method
    fortran workspace algo algo_method solution_index requested_solution splitk wgm flags
    math_mode atomics_allowed atomics_not_allowed atomics_mode rotating flush flush_batch_count
    flush_memory_size use_gpu_timer use_user_args skip_slow_solution_ratio print_kernel_info
    log_function_name log_datatype solution_name kernel_name c_equal_d outofplace scale_type
    aux_type lde stride_e activation_arg1 activation_arg2 scalec scaled alphai betai
"""
_VOCABULARY = Vocabulary(
    defaults={"m": "128", "n": "128", "k": "128", "batch_count": "1", "transa": "n", "transb": "n"}
    | {"function": "matmul", "precision": "", "compute_type": "f32_r", "alpha": "1", "beta": "0"}
    | {"bias_vector": "0", "activation_type": "none", "scalea": "0", "scaleb": "0"}
    | {"any_stride": "0", "batch_mode": "0", "bias_type": "default"}
    | {f"{matrix}_type": "" for matrix in "abcd"}
    | {f"{name}{matrix}": "0" for name in ("ld", "stride_") for matrix in "abcd"},
    harmless=frozenset(_HARMLESS.split()),
    aliases={"sizem": "m", "sizen": "n", "sizek": "k", "M": "m", "N": "n", "K": "k"}
    | {"f": "function", "F": "function", "rocblas_function": "function"}
    | {"r": "precision", "R": "precision", "batch": "batch_count"}
    | {"transposea": "transa", "transposeb": "transb", "activation": "activation_type"}
    | dict.fromkeys("iIjJvVtTzZ", "iters"),
    fixed={"bias_source": ["d", "bias"], "incx": ["1"], "incy": ["1"], "bias_stride": ["0"]}
    | {"composite_compute_type": ["f32", "invalid"]}  # the others round the inputs first
    | dict.fromkeys(("grouped_gemm", "gradient", "use_e", "scalealpha_vector"), OFF)
    | dict.fromkeys(("amaxscalea", "amaxscaleb", "amaxd", "swizzlea", "swizzleb"), OFF),
)
_FUNCTION = re.compile(r"rocblas_([hsdcz](?=gem[mv]))?(\w+?)(?:_64)?")
# Calls that do no arithmetic.
_HOUSEKEEPING = re.compile("create|destroy|set|get|query|start|stop|is_")
_TUNABLE_OP_TYPES = TORCH_TYPES | {"tf32": "f32"}
_HAS_BIAS = {"gemm": False, "gemmandbias": True, "gemmstridedbatched": False, "scaledgemm": False}
_OPERATION = re.compile("(.*?)tunableop_(.*)_([nt]{2})")
_TYPE_NAME = re.compile("float8_[^_]*|[^_]+")
_PARAMETERS = re.compile(
    "(?P<transposes>[nt]{2})_(?P<m>#)_(?P<n>#)_(?P<k>#)(?:_b_(?P<batch>#))?"
    "(?:_ld_(?P<lda>#)_(?P<ldb>#)_(?P<ldc>#))?"
    "(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>[a-z0-9]+))?".replace("#", "[0-9]{1,18}")
)


class BlasGemm(NamedTuple):
    """C[m, n] = op(A) op(B), in which a column's elements are neighbours."""

    m: int
    n: int
    k: int
    transposes: str  # of A and of B, such as `tn`
    batch: int = 1

    def stored(self, matrix: str) -> tuple[int, int]:
        """The rows and columns of `a`, `b`, `c` or `d`."""
        if matrix == "a":
            return (self.m, self.k) if self.transposes[0] == "n" else (self.k, self.m)
        if matrix == "b":
            return (self.k, self.n) if self.transposes[1] == "n" else (self.n, self.k)
        return self.m, self.n

    def check_leading_dimension(self, matrix: str, given: int) -> None:
        """The benchmarks raise one that is too small, and a single column never uses it."""
        rows, columns = self.stored(matrix)
        if given > rows and columns > 1:
            check_packed(f"ld{matrix}", given, rows)

    def spelled(self, a_type: str, b_type: str, out: str, epilogue: Sequence[str]) -> str:
        """In row-major order the same memory holds C's transpose, in which B comes first."""
        if a_type != b_type and not ("f8" in a_type and "f8" in b_type):
            raise LineError(f"it multiplies {a_type} by {b_type}; only 8-bit floats can be mixed")
        sizes = self.batch, self.n, self.m, self.k
        return spell("gemm", sizes, b_type, self.transposes[::-1], *epilogue, rhs=a_type, out=out)


def _remarks_on_bias(dtype: str, out: str) -> list[str]:
    """A shape's bias has the result's type."""
    remark = f"a bias of {dtype} is tuned as one of the result's type, {out}"
    return [remark] if dtype != out else []


def read_bench(command: str) -> list[Spelled]:
    """The program's name may be a shell variable, or absent."""
    words = words_of(command)
    program = "" if words[0].startswith("-") else words.pop(0).lower()
    is_rocblas = "rocblas" in program if "blas" in program else "--transpose" in command.lower()
    return [_bench_call(list(flag_pairs(words)), is_rocblas)]


def _bench_call(pairs: Sequence[Pair], is_rocblas: bool, is_logged: bool = False) -> Spelled:
    """Only rocBLAS has functions other than `matmul`. A log has a program's own strides."""
    flags = Flags(pairs, _VOCABULARY)
    function = flags["function"]
    if is_rocblas and "function" not in flags:
        raise LineError("rocblas-bench needs a function, such as -f gemm")
    is_rocblas |= function != "matmul"
    if is_rocblas and not _ROCBLAS_FUNCTION.fullmatch(function):
        raise LineError(f"rocBLAS's {function} is not a GEMM")
    a_type, b_type, c_type, d_type = (_type(flags, matrix, is_rocblas) for matrix in "abcd")
    remarks = _remarks_on_compute_type(flags, a_type)
    gemm, epilogue = _gemm(flags, is_rocblas), _epilogue(flags)
    reads_c = "residual" in epilogue
    if reads_c and "c_type" in flags and c_type != d_type:
        raise LineError(
            f"it adds {c_type} to a result of {d_type}; a residual has the result's type"
        )
    for matrix in "abcd" if reads_c or is_rocblas else "abd":
        gemm.check_leading_dimension(matrix, flags.number(f"ld{matrix}"))
        if gemm.batch > 1:
            _check_batch_stride(flags, gemm, matrix, is_rocblas, is_logged)
    if "bias" in epilogue and flags["bias_type"] not in ("default", ""):
        remarks += _remarks_on_bias(_TYPES.get(flags["bias_type"], flags["bias_type"]), d_type)
    return Spelled(gemm.spelled(a_type, b_type, d_type, epilogue), remarks=remarks)


def _gemm(flags: Flags, is_rocblas: bool) -> BlasGemm:
    m, n = flags.number("m"), flags.number("n")
    a, b = flags.choice("transa", _TRANSPOSES), flags.choice("transb", _TRANSPOSES)
    if flags["function"] == "gemv":
        return BlasGemm(m, 1, n, "nn") if a == "n" else BlasGemm(n, 1, m, "tn")
    is_batched = not is_rocblas or "batched" in flags["function"]
    return BlasGemm(
        m, n, flags.number("k"), a + b, flags.number("batch_count") if is_batched else 1
    )


def _type(flags: Flags, matrix: str, is_rocblas: bool) -> str:
    name = f"{matrix}_type" if f"{matrix}_type" in flags else "precision"
    if name not in flags:
        return "f32" if is_rocblas else "f16"
    return look_up(_TYPES, _TYPE_LETTERS.get(flags[name], flags[name]), flags.spelling(name))


def _remarks_on_compute_type(flags: Flags, dtype: str) -> list[str]:
    """One such as `f32_f16_r` rounds the inputs first, unless they have that type already."""
    given = flags["compute_type"].removeprefix("c_")
    given = _TYPE_LETTERS.get(given, given)
    if given not in (*_COMPUTE_TYPES, f"f32_{dtype}_r"):
        raise LineError(f"no shape multiplies {dtype} in the compute type '{given}'")
    return [f"sums in {given} are tuned as sums in f32"] if given in ("f16_r", "bf16_r") else []


def _epilogue(flags: Flags) -> list[str]:
    """A factor for a whole matrix, such as alpha, makes no other problem of it."""
    if not flags.real("alpha"):
        raise LineError("alpha is 0, so nothing is multiplied")
    a, b = (
        look_up(_SCALES_BY_VECTOR, flags[name] or "s", flags.spelling(name))
        for name in ("scalea", "scaleb")
    )
    if a != b:
        raise LineError("it has a vector of scales for only one of its inputs")
    activation = flags.choice("activation_type", _ACTIVATIONS)
    steps = {"dequant": a, "bias": flags.is_on("bias_vector"), "residual": flags.real("beta")}
    return [*(step for step, is_used in steps.items() if is_used), activation]


def _check_batch_stride(
    flags: Flags, gemm: BlasGemm, matrix: str, is_rocblas: bool, is_logged: bool
) -> None:
    """A benchmark may raise a stride that is too small. One that stays 0 shares its matrix."""
    name, packed = f"stride_{matrix}", math.prod(gemm.stored(matrix))
    if is_rocblas:
        has_stride = "strided" in flags["function"] and name in flags
    else:
        has_stride = flags.choice("batch_mode", _HAS_STRIDES)
        has_stride &= name in flags or not is_logged
    is_kept = is_logged or flags.is_on("any_stride") or (is_rocblas and matrix in "ab")
    if has_stride:
        given = flags.number(name)
        check_packed(name, given if is_kept else max(given, packed), packed)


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
    function = (
        _function_flags(fields.pop("rocblas_function")) if "rocblas_function" in fields else []
    )
    try:
        call = _bench_call([*function, *fields.items()], bool(function), is_logged=True)
    except LineError as error:
        raise LineError(str(error), calls) from None
    return [call._replace(times=calls)]


def read_trace(line: str) -> list[Spelled]:
    """A line holds a function's name and then its arguments."""
    name, *values = (cell.strip() for cell in re.split("[,;]", line))
    function = dict(_function_flags(name))
    if _HOUSEKEEPING.match(function["function"]):
        return []
    names = _traced_arguments(function["function"])
    if len(values) < len(names):
        raise LineError(f"{name} has {len(names)} arguments, but the line has {len(values)}")
    arguments = [(key, value) for key, value in zip(names, values, strict=False) if key]
    return [_bench_call([*function.items(), *arguments], is_rocblas=True, is_logged=True)]


def _function_flags(name: str) -> list[Pair]:
    """The benchmark's flags for a name such as `rocblas_sgemm`."""
    if not (parts := _FUNCTION.fullmatch(name.lower())):
        raise LineError(f"'{name}' is not a function of rocBLAS")
    letter, function = parts.groups()
    return [("function", function), *([("precision", letter)] if letter else [])]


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
    a, b, out = _tunable_op_types(types)
    remarks = _remarks_on_bias(_TUNABLE_OP_TYPES.get(bias, bias), out) if bias else []
    return [Spelled(gemm.spelled(a, b, out, epilogue), remarks=remarks)]


def _tunable_op_types(names: str) -> tuple[str, str, str]:
    """Those of A, B and the result. A scaled GEMM names all three."""
    types = [look_up(_TUNABLE_OP_TYPES, name, "the type") for name in _TYPE_NAME.findall(names)]
    if len(types) not in (1, 3):
        raise LineError(f"'{names}' is not one type, or three")
    a, b, out = types * (3 // len(types))
    return a, b, out
