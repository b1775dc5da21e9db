"""`gemm:` shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuner.shapes.base import Operand, shown, spell, volume
from tuner.shapes.precision import INPUT_TYPES, WIDE_FLOATS
from tuner.shapes.product import EPILOGUES, GATE, TYPE_SETTINGS, ProductShape, read_product
from tuner.shapes.words import Words, read_sizes

_LAYOUTS = ("nt", "nn", "tn", "tt")


@dataclass(frozen=True, kw_only=True)
class GemmShape(ProductShape):
    kind = "gemm"
    described = ("batch", "m", "n", "k", "layout", "dtype")

    batch: int
    m: int
    n: int
    k: int
    layout: str
    has_i8_weights: bool = False  # with a scale for each column
    routed: int = 0  # the tokens that the rows of the lhs are picked from
    chain: int = 0  # the columns of a second product, of the result and further weights

    def __str__(self) -> str:
        sizes = (self.batch, self.m, self.n, self.k)[1 if self.batch == 1 else 0 :]
        words = self.dtype, self.layout, *self._type_settings(), *self.epilogue
        weights = "i8" if self.has_i8_weights else ""
        extras = {"weights": weights, "routed": self.routed or "", "chain": self.chain or ""}
        return spell(self.kind, map(shown, sizes), *words, **extras)

    @property
    def arguments(self) -> dict[str, Operand]:
        lhs, rhs = self.factors
        found = {"lhs": lhs, "rhs": replace(rhs, dtype="i8") if self.has_i8_weights else rhs}
        if self.routed:
            found["lhs"] = self._operand(self.dtype, "tokens", "k")
            found["routing"] = self._operand("i32", "batch", "m")
        if self.has_i8_weights:
            found["weight_scales"] = self._operand(self.dtype, "batch", "n")
        if GATE in self.epilogue:
            found["gated"] = found["rhs"]
        found |= self._epilogue_arguments(self.first_result, ["batch", "m"], ["n"])
        if self.chain:
            found["chained"] = self._weights(self.dtype, "n", "chain")
        return found

    @property
    def factors(self) -> tuple[Operand, Operand]:
        """As they are multiplied, once gathered and dequantised."""
        lhs = self._operand(self.dtype, "batch", *("mk" if self.layout[0] == "n" else "km"))
        return lhs, self._weights(self.rhs_dtype, "k", "n")

    @property
    def fused_type(self) -> str:
        return self.dtype if self.chain else self.out

    @property
    def first_result(self) -> Operand:
        return self._operand(self.fused_type, "batch", "m", "n")

    @property
    def result(self) -> Operand:
        return self._operand(self.out, "batch", "m", "chain" if self.chain else "n")

    @property
    def tensors(self) -> tuple[Operand, ...]:
        return *super().tensors, *self.factors, self.first_result

    @property
    def flops(self) -> int:
        products = 2 if GATE in self.epilogue else 1
        return 2 * volume([self.batch, self.m, self.n]) * (products * abs(self.k) + self.chain)

    def _weights(self, dtype: str, summed: str, free: str) -> Operand:
        axes = (summed, free) if self.layout[1] == "n" else (free, summed)
        return self._operand(dtype, "batch", *axes)

    def _operand(self, dtype: str, *axes: str) -> Operand:
        sizes = {"m": self.m, "n": self.n, "k": self.k, "tokens": self.routed, "chain": self.chain}
        return Operand.over(dtype, axes, sizes | ({"batch": self.batch} if self.batch != 1 else {}))


def parse_gemm(sizes: str, options: Sequence[str]) -> GemmShape:
    batch, m, n, k = (1, *read_sizes(sizes, (3, 4), "MxNxK or BxMxNxK", dynamic=4))[-4:]
    known = [*INPUT_TYPES, *_LAYOUTS, *EPILOGUES, GATE]
    words = Words(options, known, [*TYPE_SETTINGS, "weights", "routed", "chain"])
    product = read_product(words)
    dtype = product["dtype"]
    weights = words.choice("weights", ["i8"] if dtype in WIDE_FLOATS else [], dtype)
    shape = GemmShape(
        **product,
        batch=batch,
        m=m,
        n=n,
        k=k,
        layout=words.one_of(_LAYOUTS),
        has_i8_weights=weights != dtype,
        routed=words.number("routed", 0),
        chain=words.number("chain", 0),
    )
    if shape.routed and shape.layout[0] != "n":
        raise ValueError("routed= picks whole rows, so the layout must be nt or nn.")
    if shape.chain and dtype not in WIDE_FLOATS:
        raise ValueError("chain= takes f16, bf16 or f32.")
    return shape
