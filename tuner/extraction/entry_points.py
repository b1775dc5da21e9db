"""A model's public functions, and valid sizes for their dynamic dimensions."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from iree.compiler import ir

from candidates import mlir
from candidates.mlir.indexing import static_shape
from tuner.errors import InputError
from tuner.program.dims import Dims
from tuner.program.element_types import BUFFER_TYPES, FLOAT_TYPES, Input
from tuner.program.invocation import InputForm
from tuner.program.ranges import Range
from tuner.program.sizing import Sizer, origin
from tuner.program.source import Source

_ASYNC = "$async"
_VIEW = "!hal.buffer_view"
_MOST_AWKWARD = 400
# From the largest size that a dimension is tuned for, the others that its winner may meet.
_OTHER_SIZES: tuple[Callable[[int], int], ...] = (
    lambda _: 1,
    lambda size: min(size, 31),
    lambda size: max(size // 4 - 1, 0) | 1,
    lambda size: 2 * size,
    lambda size: 4 * size,
    lambda size: max(4 * size, 512),
)

Place = tuple[int, int | None]  # an argument, and its axis unless it is a number itself
Sizes = Mapping[ir.Value, int]  # of the values that the function reads from its arguments


@dataclass(frozen=True)
class _Dimension:
    place: Place
    names: tuple[str, ...]  # the first is shown
    read: ir.Value  # the size that the caller gives it
    used: ir.Value  # the size that the function then takes it to have, which may come from another
    is_batch: bool


class EntryPoint:
    def __init__(self, source: Source, name: str, wrapper: ir.Operation, body: ir.Operation):
        """IREE may have put the function's `body` behind a `wrapper` that waits for it."""
        self.name, self.body, self._source = name, body, source
        self._arguments = list(mlir.body(body).arguments)[: len(mlir.body(wrapper).arguments)]
        self.imports = {
            self._arguments.index(op.operands[0]): op
            for op in mlir.nested_ops(body, "hal.tensor.import")
            if op.operands[0] in self._arguments
        }
        self.dimensions = list(self._find_dimensions())
        self._groups = self._find_groups()

    def uses_defaults(self, dims: Dims) -> bool:
        return dims.unnamed is None and any(
            self._asked(group, dims) is None for group in self._groups.values()
        )

    def sizes_for(self, dims: Dims) -> list[Sizes]:
        """The nearest valid sizes to each of those that are asked for."""
        asked = {
            root: self._asked(group, dims) or (group[0], dims.unnamed_sizes)
            for root, group in self._groups.items()
        }
        count = max((len(sizes) for _, sizes in asked.values()), default=1)
        found = [
            {root: _solve(root, dim, sizes[i % len(sizes)]) for root, (dim, sizes) in asked.items()}
            for i in range(count)
        ]
        return [self._completed(free) for i, free in enumerate(found) if free not in found[:i]]

    def sizes_of(self, inputs: Sequence[Input]) -> Sizes:
        """Those of the user's own inputs, which must be what the function takes."""
        count = len(self._arguments)
        if len(inputs) != count:
            raise InputError(
                f"{self.name} takes {count} --input values, and {len(inputs)} are given."
            )
        for position, given in enumerate(inputs):
            op = self.imports.get(position)
            wanted = op.result.type if op else self._arguments[position].type
            if not _fits(given, wanted):
                found = str(given)
                if isinstance(given, np.ndarray):
                    found = f"a tensor of {'x'.join(map(str, [*given.shape, given.dtype]))}"
                raise InputError(
                    f"--input {position + 1} of {self.name} must be {wanted}, not {found}."
                )
        sizes = {}
        for dim in self.dimensions:
            (position, axis), given = dim.place, inputs[dim.place[0]]
            sizes[dim.read] = int(given) if axis is None else np.shape(inputs[position])[axis]
        if sizes != (valid := self._completed({root: _valid(root, sizes[root]) for root in sizes})):
            named = ", ".join(f"{name}={size}" for name, size in self.describe(valid))
            raise InputError(f"{self.name} does not take inputs of these sizes. It takes {named}.")
        return sizes

    def awkward_sizes(self, chosen: Sequence[Sizes]) -> list[Sizes]:
        """The smallest valid sizes, and an odd number of each dimension's smallest step."""
        smallest, odd = {}, {}
        for root, (dim, *_) in self._groups.items():
            smallest[root] = _solve(root, dim, 1)
            step = _used(dim, {root: smallest[root]})
            steps = min(max(_used(dim, sizes) for sizes in chosen), _MOST_AWKWARD) // step
            odd[root] = _solve(root, dim, max((steps - 2) | 1, 3) * step)
        return [self._completed(free) for free in (smallest, odd) if free]

    def other_sizes(self, chosen: Sequence[Sizes]) -> list[Sizes]:
        """Valid sizes below and above the chosen ones."""
        ladders = {}
        for root, (dim, *_) in self._groups.items():
            largest = max(_used(dim, sizes) for sizes in chosen)
            ladders[root] = [_solve(root, dim, other(largest)) for other in _OTHER_SIZES]
        steps = zip(*ladders.values(), strict=True)
        return [self._completed(dict(zip(ladders, step, strict=True))) for step in steps]

    def describe(self, sizes: Sizes) -> tuple[tuple[str, int], ...]:
        return tuple({dim.names[0]: sizes[dim.read] for dim in self.dimensions}.items())

    def forms(self, sizes: Sizes, index_limits: Mapping[int, int]) -> tuple[InputForm, ...] | None:
        """None if an argument is neither a tensor nor a number."""
        forms, sizer = [], Sizer(sizes, lambda _: 1)
        written = {op.opview.storage: op for op in mlir.nested_ops(self.body, "hal.tensor.alias")}
        for position, argument in enumerate(self._arguments):
            if op := self.imports.get(position) or written.get(argument):
                dims = op.opview.target_dims if position in self.imports else op.opview.source_dims
                shape = sizer.fill(static_shape(op.result), dims)
                element = str(op.result.type.element_type)
                forms.append(InputForm(shape, element, index_limit=index_limits.get(position)))
            elif str(argument.type) == _VIEW:
                forms.append(InputForm((1,), ""))
            elif isinstance(argument.type, ir.IndexType | ir.IntegerType | ir.FloatType):
                forms.append(InputForm(None, str(argument.type), sizes.get(argument, 1)))
            else:
                return None
        return tuple(forms)

    def _find_dimensions(self) -> Iterator[_Dimension]:
        for position, argument in enumerate(self._arguments):
            if isinstance(argument.type, ir.IndexType):
                yield self._dimension((position, None), argument, argument, False)
            elif op := self.imports.get(position):
                axes = [axis for axis, size in enumerate(static_shape(op.result)) if size < 0]
                read = list(op.opview.target_dims)
                for axis, given, used in zip(axes, read, _sizes_in_use(op) or read, strict=True):
                    leads = axis == 0 and len(axes) > 1
                    yield self._dimension((position, axis), given, used, leads)

    def _dimension(self, place: Place, read: ir.Value, used: ir.Value, leads: bool) -> _Dimension:
        numbered = "arg" + ".".join(str(index) for index in place if index is not None)
        own = dict(self._source.dim_names).get(place)
        names = (*filter(None, [own]), numbered)
        qualified = (f"{self.name}.{name}" for name in names)
        is_batch = "batch" in own.lower() if own else leads
        return _Dimension(place, (*names, *qualified), read, used, is_batch)

    def _find_groups(self) -> dict[ir.Value, list[_Dimension]]:
        """The dimensions that follow from each free one, the largest first."""
        free = {dim.read for dim in self.dimensions}
        groups: dict[ir.Value, list[_Dimension]] = {}
        for dim in self.dimensions:
            sources = _sources(dim.used) & free
            if len(sources) == 1:
                groups.setdefault(sources.pop(), []).append(dim)
        for root, group in groups.items():
            group.sort(key=lambda dim: -_used(dim, {root: 2**20}))
        return groups

    def _asked(
        self, group: Sequence[_Dimension], dims: Dims
    ) -> tuple[_Dimension, tuple[int, ...]] | None:
        for dim in group:
            if sizes := dims.named_sizes(dim.names):
                return dim, sizes
        has_others = not all(dim.is_batch for dim in self.dimensions)
        return (group[0], (1,)) if group[0].is_batch and has_others else None

    def _completed(self, free: Sizes) -> Sizes:
        return {dim.read: _used(dim, free) for dim in self.dimensions}


def find_entry_points(source: Source, functions: Mapping[str, ir.Operation]) -> list[EntryPoint]:
    bodies = {name + _ASYNC for name in functions}
    return [
        EntryPoint(source, name, op, functions.get(name + _ASYNC, op))
        for name, op in functions.items()
        if len(op.regions[0].blocks) and not mlir.is_private(op) and name not in bodies
    ]


def _fits(given: Input, wanted: ir.Type) -> bool:
    if not isinstance(wanted, ir.RankedTensorType):
        if isinstance(given, np.ndarray):
            return str(wanted) == _VIEW
        return isinstance(wanted, ir.FloatType) or (str(wanted) != _VIEW and isinstance(given, int))
    if not isinstance(given, np.ndarray) or given.ndim != wanted.rank:
        return False
    name = str(wanted.element_type)
    is_same_type = given.dtype == BUFFER_TYPES.get(name) or (
        name not in FLOAT_TYPES
        and given.dtype.kind in "iub"
        and given.itemsize == max(mlir.bit_width(name) // 8, 1)
    )
    return is_same_type and all(
        b < 0 or a == b for a, b in zip(given.shape, wanted.shape, strict=True)
    )


def _sizes_in_use(imported: ir.Operation) -> list[ir.Value]:
    """An exporter that knows two dimensions to be related may never look at one of them."""
    count = len(imported.opview.target_dims)
    for use in imported.result.uses:
        user = use.owner.operation
        if user.name == "flow.tensor.reshape":
            return list(user.operands)[1 : 1 + count]
        if user.name == "flow.dispatch":
            arguments = list(user.opview.arguments)
            before = arguments[: arguments.index(imported.result)]
            first = sum(size < 0 for value in before for size in static_shape(value))
            return list(user.opview.argument_dims)[first : first + count]
    return []


def _sources(value: ir.Value) -> set[ir.Value]:
    found: set[ir.Value] = set()

    def note(source: ir.Value) -> int:
        found.add(source)
        return 1

    Sizer({}, note).number(value)
    return found


def _used(dim: _Dimension, free: Sizes) -> int:
    return int(Sizer(free, lambda _: 1).number(dim.used))


def _solve(root: ir.Value, dim: _Dimension, size: int) -> int:
    """The least valid value of a free dimension at which this one reaches the size."""
    candidates = range(1, 2 * size + 2**16)
    reach = bisect.bisect_left(candidates, size, key=lambda value: _used(dim, {root: value}))
    return _valid(root, candidates[reach] if reach < len(candidates) else size)


def _valid(root: ir.Value, value: int) -> int:
    for use in root.uses:
        for result in use.owner.operation.results:
            if origin(result) == root:
                value = Range.of(result).fit(value)
    return max(value, 1)
