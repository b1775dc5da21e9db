"""Follows an entry point's host code, to find each dispatch that it calls and with what sizes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from tuner.program.sizing import Number, Sizer, is_size_arithmetic

_SIZE_QUERIES = ("hal.buffer_view.dim", "util.global.load")
_SAME_ELEMENTS = (
    "hal.tensor.import",
    "flow.tensor.reshape",
    "flow.tensor.slice",
    "flow.tensor.clone",
)

# The arguments of the entry point that a tensor comes from, and whether it is one, unchanged.
Origins = Mapping[int, bool]


@dataclass(frozen=True)
class HostCall:
    kernel: tuple[str, str]  # an executable, and one of its exports
    scalars: tuple[Number, ...]
    count: int
    origins: tuple[Origins, ...]  # of each tensor that it is given


class HostWalk:
    """Both sides of a branch count, and so does a loop of unknown length, once."""

    def __init__(
        self, functions: Mapping[str, ir.Operation], sizes: Mapping[ir.Value, Number]
    ) -> None:
        self._functions = functions
        self._usual_size = max(sizes.values(), default=1)
        self._origins: dict[ir.Value, Origins] = defaultdict(dict)
        self._active: list[ir.Operation] = []
        self._sizes = sizes

    def calls(self, function: ir.Operation) -> list[HostCall]:
        for position, argument in enumerate(mlir.body(function).arguments):
            self._origins[argument] = {position: True}
        return list(self._function(function, self._sizes, 1))

    def _function(
        self, function: ir.Operation, known: Mapping[ir.Value, Number], count: int
    ) -> Iterator[HostCall]:
        if function not in self._active:
            self._active.append(function)
            yield from self._regions(function, Sizer(known, self._guess), count)
            self._active.pop()

    def _regions(self, parent: ir.Operation, sizer: Sizer, count: int) -> Iterator[HostCall]:
        blocks = (block for region in parent.regions for block in region.blocks)
        for op in (op for block in blocks for op in mlir.ops_in(block)):
            name = op.name
            if name == "flow.dispatch":
                yield self._dispatch(op, sizer, count)
            elif name in _SAME_ELEMENTS:
                self._origins[op.results[0]] = self._origins[op.operands[0]]
            elif name == "util.call":
                yield from self._call(op, sizer, count)
            elif name == "scf.for":
                start, stop, step = map(int, map(sizer.number, list(op.operands)[:3]))
                sizer.learn(mlir.body(op).arguments[0], start)
                trips = max(len(range(start, stop, step or 1)), 1)
                yield from self._regions(op, sizer, count * trips)
            elif len(op.regions):
                yield from self._regions(op, sizer, count)
            elif name.startswith("arith.") and is_size_arithmetic(op):
                sizer.number(op.results[0])  # in order, so that no chain of them is too deep

    def _dispatch(self, op: ir.Operation, sizer: Sizer, count: int) -> HostCall:
        operands = list(op.opview.arguments)
        tensors = [operand for operand in operands if isinstance(operand.type, ir.ShapedType)]
        origins = tuple(self._origins[tensor] for tensor in tensors)
        derived = {position: False for origin in origins for position in origin}
        for result in op.results:
            if isinstance(getattr(result.type, "element_type", None), ir.IntegerType):
                self._origins[result] = derived
        scalars = tuple(sizer.number(operand) for operand in operands if operand not in tensors)
        return HostCall(tuple(op.attributes["entry_points"][0].value), scalars, count, origins)

    def _call(self, op: ir.Operation, sizer: Sizer, count: int) -> Iterator[HostCall]:
        callee = self._functions.get(op.attributes["callee"].value)
        if callee is not None and len(callee.regions[0].blocks):
            pairs = list(zip(mlir.body(callee).arguments, op.operands, strict=True))
            self._origins |= {inner: self._origins[outer] for inner, outer in pairs}
            known = {i: sizer.number(o) for i, o in pairs if isinstance(o.type, ir.IndexType)}
            yield from self._function(callee, known, count)

    def _guess(self, value: ir.Value) -> Number:
        """A number that depends on data gets 1, which serves as a size and as an offset."""
        if isinstance(value.type, ir.FloatType):
            return 1.0
        is_size = mlir.defining_op(value, *_SIZE_QUERIES)
        return self._usual_size if is_size and isinstance(value.type, ir.IndexType) else 1
