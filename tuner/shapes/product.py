"""What GEMMs and convolutions share: their types, and the steps that follow their sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from tuner.shapes.base import Operand, Shape
from tuner.shapes.precision import FP8, INPUT_TYPES, WIDE_FLOATS, usual_result
from tuner.shapes.words import Words

EPILOGUES = ("dequant", "bias", "residual", "relu", "gelu", "silu")
GATE = "gated-silu"
TYPE_SETTINGS = ("rhs", "out")


@dataclass(frozen=True, kw_only=True)
class ProductShape(Shape):
    dtype: str
    rhs_dtype: str
    out: str
    epilogue: tuple[str, ...]

    @property
    def fused_type(self) -> str:
        """That of a bias and a residual."""
        return self.out

    def _type_settings(self) -> list[str]:
        usual_out = usual_result(self.dtype, "dequant" in self.epilogue)
        given = ("rhs", self.rhs_dtype, self.dtype), ("out", self.out, usual_out)
        return [f"{name}={value}" for name, value, usual in given if value != usual]

    def _epilogue_arguments(
        self, sums: Operand, rows: Sequence[str], channels: Sequence[str]
    ) -> dict[str, Operand]:
        by_step: Mapping[str, Mapping[str, tuple[str, Sequence[str]]]] = {
            "dequant": {"row_scales": ("f32", rows), "scales": ("f32", channels)},
            "bias": {"bias": (self.fused_type, channels)},
            "residual": {"residual": (self.fused_type, sums.axes)},
        }
        return {
            name: Operand.over(dtype, axes, sums.size_of)
            for step in self.epilogue
            for name, (dtype, axes) in by_step.get(step, {}).items()
        }


class ProductFields(TypedDict):
    dtype: str
    rhs_dtype: str
    out: str
    epilogue: tuple[str, ...]


def read_product(words: Words) -> ProductFields:
    dtype, steps = words.one_of(INPUT_TYPES), words.among((*EPILOGUES, GATE))
    if len(set(steps)) < len(steps):
        raise ValueError("an epilogue is given twice.")
    if "dequant" in steps and (dtype in WIDE_FLOATS or steps[0] != "dequant"):
        raise ValueError("dequant is the first step after a product of 8-bit inputs.")
    usual_out = usual_result(dtype, "dequant" in steps)
    if usual_out == "i32" and {"gelu", "silu", GATE} & set(steps):
        raise ValueError("gelu and silu need a floating-point type. Put dequant before them.")
    if GATE in steps and dtype not in WIDE_FLOATS:
        raise ValueError(f"{GATE} takes f16, bf16 or f32.")
    return ProductFields(
        dtype=dtype,
        rhs_dtype=words.choice("rhs", FP8 if dtype in FP8 else (), dtype),
        out=words.choice("out", ["i8"] if usual_out == "i32" else WIDE_FLOATS, usual_out),
        epilogue=steps,
    )
