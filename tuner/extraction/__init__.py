"""Finds the dispatches of the user's inputs, with their calls and sizes."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from candidates.recognition import PRODUCTS
from candidates.target import Target
from tuner.dims import Dims, matches_any
from tuner.dispatch import Case, Dispatch, Found, Inventory, Model, Skipped
from tuner.errors import InputError, suggestion
from tuner.extraction.reading import read_flow
from tuner.extraction.records import code_version
from tuner.extraction.stages import Stages
from tuner.extraction.survey import Request
from tuner.inputs.source import Source


def extract(
    sources: Sequence[Source], stages: Stages, target: Target, jobs: int, request: Request
) -> Inventory:
    """Dispatches come in the order of their sources, and within one source costliest first."""
    with ThreadPoolExecutor(jobs) as pool:
        try:
            read = functools.partial(_read_source, stages, target, request, len(sources) > 1)
            results = list(pool.map(read, sources))
        except BaseException:
            stages.compiler.close()  # or the pool would wait for the other compiles
            raise
    models, found, names = zip(*results, strict=True)
    _refuse_unknown_names(request.dims, [each for some in names for each in some])
    return Inventory.of(_merge_repeats([each for some in found for each in some]), models)


def _read_source(
    stages: Stages, target: Target, request: Request, qualify: bool, source: Source
) -> tuple[Model, list[Dispatch | Skipped], Sequence[tuple[str, ...]]]:
    flow = stages.flow(source)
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
    return model, _named(source, seen.found, qualify), seen.dim_names


def _named(
    source: Source, found: Sequence[Dispatch | Skipped], qualify: bool
) -> list[Dispatch | Skipped]:
    if source.shape is None:
        found = sorted(found, key=lambda each: -each.cost)
        return [replace(each, name=f"{source.name}:" * qualify + each.name) for each in found]
    # A shape keeps its own words, although IREE splits its padding off and folds unit sizes away.
    name, kind, description = source.name, source.shape.kind, source.shape.describe()
    own = [each for each in found if each.kind in (kind, *PRODUCTS) or _gathers(each)]
    if not own:
        reason = f"IREE simplifies it until it is no {kind}"
        own = [Skipped(name=name, kind=kind, calls=source.calls, reason=reason)]
    if len(own) > 1:  # as in a chain
        return [replace(each, name=f"{name}#{i}") for i, each in enumerate(own, 1)]
    return [replace(own[0], name=name, kind=kind, description=description)]


def _gathers(found: Found) -> bool:
    return any(case.index_limits for case in found.cases)


def _refuse_unknown_names(dims: Dims, known: Sequence[tuple[str, ...]]) -> None:
    shown = list(dict.fromkeys(names[0] for names in known))
    for pattern, _ in dims.named:
        if not any(matches_any(pattern, names) for names in known):
            hint = suggestion(pattern, shown) if shown else "The input has none."
            raise InputError(f"--dim names '{pattern}', which is no dynamic dimension. {hint}")


def _merge_repeats(found: Sequence[Dispatch | Skipped]) -> list[Dispatch | Skipped]:
    merged: dict[tuple[str, str], Dispatch | Skipped] = {}
    for each in found:
        key = _identity(each)
        first = merged.setdefault(key, each)
        if first is not each:
            cases = tuple(_merge_cases([*first.cases, *each.cases]))
            sites = first.sites + each.sites
            merged[key] = replace(first, calls=first.calls + each.calls, cases=cases, sites=sites)
    return list(merged.values())


def _merge_cases(cases: Sequence[Case]) -> Iterator[Case]:
    for scalars, first in {case.scalars: case for case in cases}.items():
        alike = (Counter(case.calls) for case in cases if case.scalars == scalars)
        yield replace(first, calls=sum(alike, Counter()))


def _identity(each: Dispatch | Skipped) -> tuple[str, str]:
    """Equal dispatches of models are one. Each shape that the user named gets its own result."""
    if isinstance(each, Skipped):
        return each.name, ""
    return each.name if each.sites[0].source.shape else "", each.ir
