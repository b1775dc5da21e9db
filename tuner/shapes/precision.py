"""The element types of shapes, as a shape spells them."""

WIDE_FLOATS = ("f16", "bf16", "f32")
# These two stand for whichever form of E4M3 and of E5M2 a target has.
OPEN_FP8 = {"f8": "f8e4m3fn", "bf8": "f8e5m2"}
FNUZ_FP8 = {"f8": "f8e4m3fnuz", "bf8": "f8e5m2fnuz"}
FP8 = (*OPEN_FP8, *OPEN_FP8.values(), *FNUZ_FP8.values())
INPUT_TYPES = (*WIDE_FLOATS, "i8", *FP8)

ALIASES = {"fp16": "f16", "fp32": "f32", "int8": "i8", "int32": "i32", "fp8": "f8"}


def accumulator_of(dtype: str) -> str:
    return "i32" if dtype == "i8" else "f32"


def usual_result(dtype: str, is_dequantised: bool) -> str:
    if dtype in WIDE_FLOATS:
        return dtype
    return "i32" if dtype == "i8" and not is_dequantised else "f16"


def element_bytes(dtype: str) -> int:
    return 1 if dtype in ("i8", *FP8) else int(dtype[-2:]) // 8


def mlir_name(dtype: str) -> str:
    return "f8" + dtype[2:].upper() if dtype in FP8 else dtype
