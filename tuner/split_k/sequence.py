"""Runs a split's two pieces in turn on the unsplit dispatch's buffers, as one kernel would."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from candidates import mlir
from candidates.recognition import PRODUCTS
from tuner.dispatch import Found
from tuner.entry import Launched
from tuner.failures import Cause, Failure
from tuner.harness import Wiring, build_harness
from tuner.kernels import Kernel, KernelBuilder
from tuner.lab import Lab
from tuner.signature import Argument
from tuner.slicing import add_dispatch
from tuner.subject import Subject

_NO_PAIR = Failure(Cause.COMPILE_ERROR, "no two of the split's dispatches take its place")

_Pair = tuple[Found, Found, Wiring]


@dataclass(frozen=True)
class Verified:
    launched: Launched
    kernel: Kernel
    time_us: float


def fitting_pairs(whole: Found, pieces: Sequence[Found]) -> Iterator[_Pair]:
    """The products and sums whose buffers add up to the whole's. Only a check tells the right."""
    static = [each for each in pieces if each.cases and not each.is_dynamic]
    for product, total in itertools.permutations(static, 2):
        if product.kind in PRODUCTS and (wiring := _wiring(whole, product, total)):
            yield product, total, wiring


def first_right(
    lab: Lab, subject: Subject, pieces: Sequence[Found], spec: str
) -> Verified | Failure:
    """The pair that gives the unsplit dispatch's own expected output, or the last failure."""
    found: Verified | Failure = _NO_PAIR
    for pair in fitting_pairs(subject.dispatch, pieces):
        if isinstance(found := _verified(lab, subject, pair, spec), Verified):
            break
    return found


def launched(builder: KernelBuilder, pair: _Pair) -> Launched | Failure:
    product, total, wiring = pair
    harness = build_harness(_joined(product, total), builder.toolchain, builder.compiler, wiring)
    return harness if isinstance(harness, Failure) else Launched(product, total, harness)


def _verified(lab: Lab, subject: Subject, pair: _Pair, spec: str) -> Verified | Failure:
    if isinstance(both := launched(lab.builder, pair), Failure):
        return both
    if isinstance(kernel := lab.builder.build(both.harness, spec), Failure):
        return kernel
    if isinstance(timings := subject.measure(lab.runners[0], kernel), Failure):
        return timings
    return Verified(both, kernel, timings[0].time_us)


def _wiring(whole: Found, product: Found, total: Found) -> Wiring | None:
    """IREE orders a dispatch's buffers by their first use, so the pieces keep the whole's order."""
    given, first, second = (each.cases[0].arguments for each in (whole, product, total))
    *inputs, partial = first
    takers = [i for i, each in enumerate(second) if _is_alike(each, partial)]
    if not takers or any(each.is_output for each in inputs):
        return None
    used: list[int] = []
    for argument in (*inputs, *second[: takers[0]], *second[takers[0] + 1 :]):
        alike = [i for i, each in enumerate(given) if _is_alike(each, argument)]
        alike = [i for i in alike if given[i].access is argument.access]
        if not alike:
            return None
        used.append(min(alike, key=used.count))
    if len(set(used)) < len(given):
        return None
    scratch, rest = len(given), used[len(inputs) :]
    rest.insert(takers[0], scratch)
    bindings = [*used[: len(inputs)], scratch], rest
    return Wiring(len(given), bindings, partial.elements * partial.element_bytes)


def _is_alike(one: Argument, other: Argument) -> bool:
    return (one.elements, one.element_type) == (other.elements, other.element_type)


@mlir.context()
def _joined(product: Found, total: Found) -> str:
    module = ir.Module.create()
    for name, piece in (("product", product), ("sum", total)):
        program = ir.Module.parse(piece.ir)
        export = next(mlir.nested_ops(program.operation, "flow.executable.export"))
        function = next(mlir.nested_ops(program.operation, "func.func"))
        with ir.InsertionPoint(module.body):
            add_dispatch(export, function, {}, name, name, f"call_{name}")
    return str(module.operation.get_asm(use_local_scope=True))
