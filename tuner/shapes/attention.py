"""`attention:` shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuner.shapes.base import DYNAMIC, Operand, Shape, shown, spell, unless, volume
from tuner.shapes.precision import FP8, WIDE_FLOATS, usual_result
from tuner.shapes.words import Words, read_sizes

_TYPES = (*WIDE_FLOATS, *FP8)
_MASKS = ("unmasked", "causal", "masked")


@dataclass(frozen=True)
class AttentionShape(Shape):
    kind = "attention"
    described = ("batch", "queries", "keys", "head", "mask", "group", "dtype")

    batch: int  # the queries' heads, over all sequences
    queries: int
    keys: int
    head: int
    dtype: str
    mask: str
    group: int  # the heads of queries that share a head of keys

    def __str__(self) -> str:
        sizes = map(shown, (self.batch, self.queries, self.keys, self.head))
        mask = unless(self.mask, "unmasked")
        return spell(self.kind, sizes, self.dtype, mask, group=unless(self.group, 1))

    @property
    def arguments(self) -> dict[str, Operand]:
        keys, out = self._operand(self.dtype, "batch", "keys", "head"), self.result.dtype
        mask = {"mask": self._operand(out, "queries", "keys")} if self.mask == "masked" else {}
        return {"query": replace(self.result, dtype=self.dtype), "key": keys, "value": keys, **mask}

    @property
    def result(self) -> Operand:
        out = usual_result(self.dtype, is_dequantised=False)
        return self._operand(out, "batch", "group", "queries", "head")

    @property
    def flops(self) -> int:
        return 4 * volume([self.batch, self.queries, self.keys, self.head])

    def _operand(self, dtype: str, *axes: str) -> Operand:
        sizes = {"queries": self.queries, "keys": self.keys, "head": self.head}
        group = {"group": self.group} if self.group > 1 else {}
        return Operand.over(dtype, axes, sizes | group | {"batch": self.batch // self.group})


def parse_attention(sizes: str, options: Sequence[str]) -> AttentionShape:
    batch, queries, keys, head = read_sizes(sizes, (4,), "BATCHxQUERIESxKEYSxHEAD", dynamic=3)
    words = Words(options, [*_TYPES, *_MASKS], ["group"])
    group = words.number("group", 1)
    if batch != DYNAMIC and batch % group:
        raise ValueError(f"its {batch} heads do not split into groups of {group}.")
    dtype, mask = words.one_of(_TYPES), words.one_of(_MASKS)
    return AttentionShape(batch, queries, keys, head, dtype, mask, group)
