"""Finds the dispatches of the user's inputs, with their calls and sizes."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from candidates.problem.recognition import PRODUCTS
from candidates.target import Target
from tuner.errors import InputError
from tuner.extraction.cache import code_version
from tuner.extraction.reading import read_flow
from tuner.extraction.shortlist import Shortlist
from tuner.extraction.stages import Stages
from tuner.extraction.survey import CallOptions
from tuner.inputs.wanted import BadLine, Wanted, WantedShape, settled_for
from tuner.program.dispatch import Case, Dispatch, Found, Inventory, Model, Skipped, by_cost
from tuner.program.source import Source

_EVERYTHING = Shortlist()


@dataclass(frozen=True)
class Extracted(Inventory):
    deferred: tuple[WantedShape, ...] = ()  # those that the shortlist left without a compile


class _Input(NamedTuple):
    found: Sequence[Dispatch | Skipped]
    model: Model | None = None
    dim_names: Sequence[tuple[str, ...]] = ()


def extract(
    inputs: Sequence[Wanted],
    stages: Stages,
    target: Target,
    jobs: int,
    request: CallOptions,
    shortlist: Shortlist = _EVERYTHING,
) -> Extracted:
    """Dispatches come in the order of their inputs, and within one model costliest first."""
    inputs = settled_for(target, inputs)
    qualify = sum(not isinstance(wanted, BadLine) for wanted in inputs) > 1
    read_one = functools.partial(_read_input, stages, target, request, qualify)
    read: dict[Wanted, _Input] = {}

    def read_all(batch: Sequence[Wanted]) -> Iterator[Inventory]:
        read.update(zip(batch, pool.map(read_one, batch), strict=True))
        return (Inventory.of(read[wanted].found) for wanted in batch)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            shortlist.read(inputs, read_all)
        except BaseException:
            stages.compiler.close()  # or the pool would wait for the other compiles
            raise
    in_order = [read[wanted] for wanted in inputs if wanted in read]
    request.dims.require_known([names for part in in_order for names in part.dim_names])
    found = _merge_repeats([found for part in in_order for found in part.found])
    inventory = Inventory.of(found, [part.model for part in in_order if part.model])
    deferred = (shape for shape in inputs if isinstance(shape, WantedShape) and shape not in read)
    return Extracted(**vars(inventory), deferred=tuple(deferred))


def _read_input(
    stages: Stages, target: Target, request: CallOptions, qualify: bool, wanted: Wanted
) -> _Input:
    """What a file lists is skipped under its place in the file, and never ends the command."""
    if isinstance(wanted, BadLine):
        kind, calls, reason = wanted.kind, wanted.calls, wanted.reason
        return _Input([Skipped(name=wanted.where, kind=kind, calls=calls, reason=reason)])
    source, where = (wanted, "") if isinstance(wanted, Source) else (wanted.source(), wanted.where)
    try:
        flow = stages.flow(source)
    except InputError as error:
        if not (where and source.shape):
            raise
        kind, reason = source.shape.kind, str(error).removesuffix(".")
        return _Input([Skipped(name=where, kind=kind, calls=source.calls, reason=reason)])
    executables = functools.cache(functools.partial(stages.executables, flow.value))
    read = functools.partial(read_flow, source, flow.value, executables, stages, target, request)
    if request.inputs:  # no short key describes them
        seen = read()
    else:
        about = replace(source, program=""), source.is_model, target, request
        settings = [*stages.toolchain.flags, repr(about), code_version()]
        seen = stages.cache.get(flow.value, settings, read, shared=source).value
    defaults = seen.uses_default_sizes
    model = Model(source, seen.invocations, seen.weights, flow.seconds, executables, defaults)
    placed = [
        replace(found, name=where) if where and isinstance(found, Skipped) else found
        for found in _named(source, seen.found, qualify)
    ]
    return _Input(placed, model, seen.dim_names)


def _named(
    source: Source, found: Sequence[Dispatch | Skipped], qualify: bool
) -> list[Dispatch | Skipped]:
    if source.shape is None:
        prefix = f"{source.name}:" if qualify else ""
        return [replace(dispatch, name=prefix + dispatch.name) for dispatch in by_cost(found)]
    # A shape keeps its own words, although IREE splits its padding off and folds unit sizes away.
    name, kind, description = source.name, source.shape.kind, source.shape.describe()
    own = [kernel for kernel in found if kernel.kind in (kind, *PRODUCTS) or _gathers(kernel)]
    if not own:
        reason = f"IREE simplifies it until it is no {kind}"
        own = [Skipped(name=name, kind=kind, calls=source.calls, reason=reason)]
    if len(own) > 1:  # as in a chain
        return [replace(kernel, name=f"{name}#{i}") for i, kernel in enumerate(own, 1)]
    return [replace(own[0], name=name, kind=kind, description=description)]


def _gathers(found: Found) -> bool:
    return any(case.index_limits for case in found.cases)


def _merge_repeats(found: Sequence[Dispatch | Skipped]) -> list[Dispatch | Skipped]:
    """Equal dispatches of models are one. Each shape that the user named gets its own result."""
    merged: dict[tuple[str, str], Dispatch | Skipped] = {}
    for new in found:
        if isinstance(new, Skipped):
            key = new.name, new.reason
        else:
            key = new.name if new.sites[0].source.shape else "", new.ir
        if (old := merged.setdefault(key, new)) is not new:
            cases, sites = tuple(_merge_cases(old.cases + new.cases)), old.sites + new.sites
            merged[key] = replace(old, calls=old.calls + new.calls, cases=cases, sites=sites)
    return list(merged.values())


def _merge_cases(cases: Sequence[Case]) -> Iterator[Case]:
    for scalars, first in {case.scalars: case for case in cases}.items():
        alike = (Counter(case.calls) for case in cases if case.scalars == scalars)
        yield replace(first, calls=sum(alike, Counter()))
