"""Finds the outputs of a model's entry points, and what plays a part in each."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from iree.compiler import ir

from candidates import mlir
from tuner.program.invocation import OutputForm

_YIELDING = ("util.return", "scf.yield", "scf.condition")


class Dataflow:
    """What may affect what in the host code. Where that is unclear, it takes it that it does."""

    def __init__(self, top: Sequence[ir.Operation], functions: Mapping[str, ir.Operation]) -> None:
        """`top` are the ops of a module whose dispatches are formed."""
        self._functions = functions
        self._affects: dict[Hashable, list[Hashable]] = defaultdict(list)
        hosts = (op for op in top if op.name in ("util.func", "util.initializer"))
        ops = [op for host in hosts for op in (host, *mlir.nested_ops(host))]
        for op in ops:
            self._link(op)
        executables = (op for op in top if op.name == "flow.executable")
        in_integers = {
            mlir.symbol_name(executable)
            for executable in executables
            if not any(map(_reads_floats, mlir.nested_ops(executable)))
        }
        dispatches = [op for op in ops if op.name == "flow.dispatch"]
        inexact = [op for op in ops if _reads_floats(op)]
        inexact += (op for op in dispatches if _executable(op) not in in_integers)
        self._after_floats, self._after_dispatches = map(self._reached_from, (inexact, dispatches))
        self._after_inputs = self._reached_from(op for op in ops if op.name == "hal.tensor.import")

    def outputs_of(self, function: ir.Operation) -> tuple[OutputForm, ...]:
        """Its results, and then the inputs that it declares it writes, such as a cache."""
        returns = (op.operands for op in mlir.nested_ops(function, "util.return"))
        results = zip(*returns, strict=True)
        outputs = [self._form(position, False, values) for position, values in enumerate(results)]
        aliases = list(mlir.nested_ops(function, "hal.tensor.alias"))
        for position, argument in enumerate(mlir.body(function).arguments):
            if written := [op.result for op in aliases if op.opview.storage == argument]:
                outputs.append(self._form(position, True, written))
        return tuple(outputs)

    def _form(self, position: int, is_input: bool, values: Sequence[ir.Value]) -> OutputForm:
        return OutputForm(
            position,
            is_input,
            is_integral=self._after_floats.isdisjoint(values),
            is_computed=not self._after_dispatches.isdisjoint(values),
            reads_inputs=not self._after_inputs.isdisjoint(values),
        )

    def _link(self, op: ir.Operation) -> None:
        affects, blocks = self._affects, [block for region in op.regions for block in region.blocks]
        for block in blocks:
            affects[block] += [*block.arguments, *mlir.ops_in(block)]
        if op.name == "hal.tensor.barrier":  # it waits for all results, and mixes none
            for operand, result in zip(op.operands, op.results, strict=False):
                affects[operand].append(result)
            return
        for operand in op.operands:
            affects[operand].append(op)
        affects[op] += [*op.results, *op.successors]
        if op.name == "util.call":
            callee = self._functions[op.attributes["callee"].value]
            affects[op] += list(callee.regions[0].blocks)[:1]
            affects[callee] += op.results
        elif op.name == "util.global.store":
            affects[op].append(op.attributes["global"])
        elif op.name == "util.global.load":
            affects[op.attributes["global"]].append(op)
        elif op.name in _YIELDING:
            affects[op].append(op.parent.operation)
        elif op.name != "util.func":
            affects[op] += blocks

    def _reached_from(self, starts: Iterable[Hashable]) -> set[Hashable]:
        reached = set(starts)
        pending = list(reached)
        while pending:
            fresh = set(self._affects.get(pending.pop(), ())) - reached
            reached |= fresh
            pending += fresh
        return reached


def _executable(dispatch: ir.Operation) -> str:
    return str(dispatch.attributes["entry_points"][0].value[0])


def _reads_floats(op: ir.Operation) -> bool:
    types = map(mlir.element_of, op.operands)
    return any(isinstance(element, ir.FloatType | ir.ComplexType) for element in types)
