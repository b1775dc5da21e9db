"""Reads a model whose dispatches IREE has formed: what it calls, how often and at what sizes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.mlir import opaque
from tuner.errors import InputError, suggestion
from tuner.extraction.calls import HostCall, HostWalk
from tuner.extraction.entry_points import EntryPoint, Sizes, find_entry_points
from tuner.extraction.outputs import Dataflow
from tuner.program.dims import Dims
from tuner.program.element_types import Input
from tuner.program.invocation import Invocation, Weight
from tuner.program.signature import sizer_for
from tuner.program.sizing import Number
from tuner.program.source import Source
from tuner.reference.provenance import index_limits

Scalars = tuple[Number, ...]


@dataclass(frozen=True)
class CallOptions:
    """How the user calls a model."""

    function: str | None = None
    dims: Dims = field(default_factory=Dims)
    inputs: Sequence[Input] = ()


@dataclass
class Use:
    """One kernel, and the numbers that it is called with."""

    export: ir.Operation
    function: ir.Operation
    calls: dict[Scalars, Counter[Invocation]] = field(default_factory=lambda: defaultdict(Counter))
    awkward: list[Scalars] = field(default_factory=list)
    others: list[Scalars] = field(default_factory=list)
    count: int = 0  # in one call of each chosen entry point


class ModelSurvey:
    def __init__(self, source: Source, module: ir.Operation, request: CallOptions) -> None:
        self._source, self._request = source, request
        self._top = mlir.body_ops(module)
        self._functions = {mlir.symbol_name(op): op for op in self._top if op.name == "util.func"}
        self._dataflow = Dataflow(self._top, self._functions)
        self.uses = dict(self._kernels())
        self.invocations: list[Invocation] = []
        entry_points = find_entry_points(source, self._functions)
        chosen = self._choose(entry_points)
        self.dim_names = [dim.names for entry in chosen for dim in entry.dimensions]
        has_defaults = any(entry.uses_defaults(request.dims) for entry in chosen)
        self.uses_default_sizes = has_defaults and not request.inputs
        for entry in entry_points:
            self._follow(entry, entry in chosen)
        for initializer in (op for op in self._top if op.name == "util.initializer"):
            for call in HostWalk(self._functions, {}).calls(initializer):
                self._record(call, None)

    def weights(self) -> list[Weight]:
        found = {}
        for op in self._top:
            if op.name == "util.global" and "initial_value" in op.attributes:
                name = opaque.parameter_name(op.attributes["initial_value"])
                tensor = op.attributes["type"].value
                if name and isinstance(tensor, ir.RankedTensorType):
                    found[name] = Weight(*name, tuple(tensor.shape), str(tensor.element_type))
        return list(found.values())

    def _kernels(self) -> Iterator[tuple[tuple[str, str], Use]]:
        for executable in (op for op in self._top if op.name == "flow.executable"):
            parts = mlir.body_ops(executable)
            modules = (mlir.body_ops(op) for op in parts if op.name == "builtin.module")
            functions = {mlir.symbol_name(op): op for ops in modules for op in ops}
            for export in (op for op in parts if op.name == "flow.executable.export"):
                if function := functions.get(export.attributes["function_ref"].value):
                    key = mlir.symbol_name(executable), mlir.symbol_name(export)
                    yield key, Use(export, function)

    def _choose(self, entry_points: Sequence[EntryPoint]) -> Sequence[EntryPoint]:
        wanted, names = self._request.function, [entry.name for entry in entry_points]
        if self._source.is_model and wanted is not None:
            if wanted not in names:
                hint = suggestion(wanted, names)
                raise InputError(f"{self._source.name} has no function '{wanted}'. {hint}")
            return [entry_points[names.index(wanted)]]
        if self._source.is_model and self._request.inputs and len(names) > 1:
            raise InputError(f"--input needs --function. Choose from {', '.join(names)}.")
        return entry_points

    def _follow(self, entry: EntryPoint, is_chosen: bool) -> None:
        inputs = self._request.inputs if is_chosen and self._source.is_model else ()
        chosen = [entry.sizes_of(inputs)] if inputs else entry.sizes_for(self._request.dims)
        for position, sizes in enumerate(chosen):
            calls = HostWalk(self._functions, sizes).calls(entry.body)
            invocation = self._invocation(entry, sizes, calls) if is_chosen else None
            for call in calls:
                self._record(call, invocation, counts=is_chosen and position == 0)
        for use, scalars in self._called_at(entry, entry.awkward_sizes(chosen)):
            use.awkward.append(scalars)
        for use, scalars in self._called_at(entry, entry.other_sizes(chosen)):
            use.others.append(scalars)

    def _called_at(self, entry: EntryPoint, among: list[Sizes]) -> Iterator[tuple[Use, Scalars]]:
        for sizes in among:
            for call in HostWalk(self._functions, sizes).calls(entry.body):
                if use := self.uses.get(call.kernel):
                    yield use, call.scalars

    def _invocation(self, entry: EntryPoint, sizes: Sizes, calls: list[HostCall]) -> Invocation:
        forms = entry.forms(sizes, self._index_limits(calls))
        dims, outputs = entry.describe(sizes), self._dataflow.outputs_of(entry.body)
        self.invocations.append(Invocation(self._source, entry.name, dims, forms, outputs))
        return self.invocations[-1]

    def _record(self, call: HostCall, invocation: Invocation | None, counts: bool = False) -> None:
        if use := self.uses.get(call.kernel):
            count = call.count * self._source.calls
            use.calls[call.scalars].update({invocation: count} if invocation else {})
            if counts:
                use.count += count

    def _index_limits(self, calls: Sequence[HostCall]) -> Mapping[int, int]:
        """For each input whose elements index memory. Only 0 is safe once they are computed on."""
        limits: dict[int, int] = {}
        for call in calls:
            use = self.uses.get(call.kernel)
            if use and any(call.origins):
                with suppress(UntunableError):
                    own = index_limits(use.function, sizer_for(use.function, call.scalars))
                    for position, origins in enumerate(call.origins):
                        for argument, is_direct in origins.items() if position in own else ():
                            limit = own[position] if is_direct else 1
                            limits[argument] = min(limit, limits.get(argument, limit))
        return limits
