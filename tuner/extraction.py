"""Finds the dispatches of the user's inputs, with their call counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.recognition import op_kind, recognize
from candidates.spaces import check_supported
from candidates.target import Target
from tuner.compiler import Compiler
from tuner.dispatch import Dispatch, Inventory, Site, Skipped
from tuner.errors import InputError
from tuner.failures import Failure
from tuner.inputs.source import Source
from tuner.reference.interpreter import check_interpretable
from tuner.signature import read_arguments
from tuner.slicing import standalone_program
from tuner.toolchain import Toolchain

_NOT_A_PRODUCT = "it holds no contraction or convolution"
_FLOW_FLAGS = (
    "--compile-to=flow",
    # Weights play no part in tuning, and would fill this process's memory.
    "--mlir-elide-elementsattrs-if-larger=4096",
    "--mlir-elide-resource-strings-if-larger=65536",
)


def extract(
    sources: Sequence[Source], toolchain: Toolchain, target: Target, jobs: int
) -> Inventory:
    """Dispatches come in the order of their sources, and within one source costliest first."""
    found: list[Dispatch | Skipped] = []
    with ThreadPoolExecutor(jobs) as pool, Compiler() as compiler:
        flags = [*toolchain.flags, *_FLOW_FLAGS]
        flows = pool.map(lambda source: compiler.run(source.program, flags), sources)
        for source, flow in zip(sources, flows, strict=True):
            if isinstance(flow, Failure):
                raise InputError(f"IREE cannot compile {source.name}: {flow.detail}")
            found += _read_source(source, flow, target, qualify=len(sources) > 1)
    return Inventory.of(_merge_repeats(found))


@mlir.context()
def _read_source(
    source: Source, flow: bytes, target: Target, qualify: bool
) -> list[Dispatch | Skipped]:
    module = ir.Module.parse(flow)
    found = list(_dispatches(source, module.operation, target))
    if not found:
        raise InputError(f"{source.name} holds no dispatches, so there is nothing to tune.")
    if source.shape is None:
        found.sort(key=lambda each: -each.cost if isinstance(each, Dispatch) else 0)
        return (
            [replace(each, name=f"{source.name}:{each.name}") for each in found]
            if qualify
            else found
        )
    # A shape keeps its own words, although IREE splits its padding off and folds unit sizes away.
    found = [each for each in found if each.description] or found[-1:]
    name, kind, description = source.name, source.shape.kind, source.shape.describe()
    return [replace(each, name=name, kind=kind, description=description) for each in found]


def _dispatches(
    source: Source, module: ir.Operation, target: Target
) -> Iterator[Dispatch | Skipped]:
    calls = Counter(
        tuple(entry.value)
        for op in mlir.nested_ops(module, "flow.dispatch")
        for entry in op.attributes["entry_points"]
    )
    for executable in mlir.nested_ops(module, "flow.executable"):
        site = Site(source, mlir.symbol_name(executable))
        functions = {mlir.symbol_name(op): op for op in mlir.nested_ops(executable, "func.func")}
        for export in mlir.nested_ops(executable, "flow.executable.export"):
            count = source.calls * calls[site.executable, mlir.symbol_name(export)]
            function = functions.get(export.attributes["function_ref"].value)
            if count and function is not None:
                yield _read_dispatch(site, export, function, count, target)


def _read_dispatch(
    site: Site, export: ir.Operation, function: ir.Operation, calls: int, target: Target
) -> Dispatch | Skipped:
    name = mlir.symbol_name(export)
    roots = [op for op in mlir.nested_ops(function) if op_kind(op)]
    if not roots:
        kind = _other_kind(function)
        reason = f"{kind} dispatches are not supported"
        return Skipped(name, kind, calls, _NOT_A_PRODUCT if kind == "other" else reason)
    problems: list[Problem] = []
    try:
        for root in roots:
            problems.append(recognize(root))
        if len(problems) > 1:
            raise UntunableError("it fuses several contractions")
        problem = problems[0]
        check_supported(problem, target)
        arguments = read_arguments(function)
        check_interpretable(function, problem)
    except UntunableError as reason:
        description = problems[0].description if problems else {}
        return Skipped(name, str(op_kind(roots[0])), calls, str(reason), description, (*problems,))
    program = standalone_program(export, function, arguments)
    description = problem.description
    return Dispatch(name, problem.kind, description, calls, problem, arguments, program, (site,))


def _other_kind(function: ir.Operation) -> str:
    ops = list(mlir.nested_ops(function))
    if any("attention" in op.name for op in ops):
        return "attention"
    generics = [op for op in ops if op.name == "linalg.generic"]
    loops = (str(loop) for op in generics for loop in op.attributes["iterator_types"])
    if any("reduction" in loop for loop in loops) or any(op.name == "linalg.softmax" for op in ops):
        return "reduction"
    return "elementwise" if generics else "other"


def _merge_repeats(found: Sequence[Dispatch | Skipped]) -> list[Dispatch | Skipped]:
    merged: dict[tuple[str, str], Dispatch | Skipped] = {}
    for each in found:
        key = _identity(each)
        first = merged.setdefault(key, each)
        if first is not each:
            merged[key] = first = replace(first, calls=first.calls + each.calls)
            if isinstance(first, Dispatch) and isinstance(each, Dispatch):
                merged[key] = replace(first, sites=first.sites + each.sites)
    return list(merged.values())


def _identity(each: Dispatch | Skipped) -> tuple[str, str]:
    """Equal dispatches of models are one. Each shape that the user named gets its own result."""
    if isinstance(each, Skipped):
        return each.name, ""
    return each.name if each.sites[0].source.shape else "", each.ir
