"""Finds the dispatches of the user's inputs, with their calls and sizes."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from candidates.problem.recognition import PRODUCTS
from candidates.target import Target
from tuner.errors import InputError, suggestion
from tuner.extraction.cache import Made
from tuner.extraction.reading import read_flow
from tuner.extraction.records import code_version
from tuner.extraction.shortlist import Shortlist
from tuner.extraction.stages import Stages
from tuner.extraction.survey import Request
from tuner.inputs.wanted import BadLine, Wanted, WantedShape, settled_for
from tuner.program.dims import Dims, matches_any
from tuner.program.dispatch import Case, Dispatch, Found, Inventory, Model, Skipped
from tuner.program.source import Source

_EVERYTHING = Shortlist()


@dataclass(frozen=True)
class Findings(Inventory):
    deferred: tuple[WantedShape, ...] = ()  # those that the shortlist left without a compile


class _Reading(NamedTuple):
    found: Sequence[Dispatch | Skipped]
    model: Model | None = None
    dim_names: Sequence[tuple[str, ...]] = ()


def extract(
    inputs: Sequence[Wanted],
    stages: Stages,
    target: Target,
    jobs: int,
    request: Request,
    shortlist: Shortlist = _EVERYTHING,
) -> Findings:
    """Dispatches come in the order of their inputs, and within one model costliest first."""
    inputs = settled_for(target, inputs)
    qualify = sum(not isinstance(each, BadLine) for each in inputs) > 1
    read = functools.partial(_read_input, stages, target, request, qualify)
    with ThreadPoolExecutor(jobs) as pool:
        try:
            readings = _read_shortlisted(inputs, shortlist, functools.partial(pool.map, read))
        except BaseException:
            stages.compiler.close()  # or the pool would wait for the other compiles
            raise
    in_order = [readings[each] for each in inputs if each in readings]
    _refuse_unknown_names(request.dims, [names for each in in_order for names in each.dim_names])
    found = _merge_repeats([found for each in in_order for found in each.found])
    inventory = Inventory.of(found, [each.model for each in in_order if each.model])
    deferred = (each for each in inputs if isinstance(each, WantedShape) and each not in readings)
    return Findings(**vars(inventory), deferred=tuple(deferred))


def _read_shortlisted(
    inputs: Sequence[Wanted],
    shortlist: Shortlist,
    read_all: Callable[[Sequence[Wanted]], Iterable[_Reading]],
) -> dict[Wanted, _Reading]:
    certain, optional = shortlist.split(inputs)
    readings, chosen = dict(zip(certain, read_all(certain), strict=True)), list[_Reading]()

    def tunable() -> int:
        return sum(bool(shortlist.usable(Inventory.of(each.found)).dispatches) for each in chosen)

    for batch in shortlist.batches(optional, tunable):
        chosen += read_all(batch)
        readings.update(zip(batch, chosen[-len(batch) :], strict=True))
    return readings


def _read_input(
    stages: Stages, target: Target, request: Request, qualify: bool, wanted: Wanted
) -> _Reading:
    """What a file lists is skipped under its place in the file, and never ends the command."""
    if isinstance(wanted, BadLine):
        kind, calls, reason = wanted.kind, wanted.calls, wanted.reason
        return _Reading([Skipped(name=wanted.where, kind=kind, calls=calls, reason=reason)])
    source, where = (wanted, "") if isinstance(wanted, Source) else (wanted.source(), wanted.where)
    try:
        flow = stages.flow(source)
    except InputError as error:
        if not (where and source.shape):
            raise
        bad = BadLine(where, str(error).removesuffix("."), source.calls, source.shape.kind)
        return _read_input(stages, target, request, qualify, bad)
    seen = _read_source(stages, target, request, qualify, source, flow)
    placed = (replace(e, name=where) if where and isinstance(e, Skipped) else e for e in seen.found)
    return seen._replace(found=list(placed))


def _read_source(
    stages: Stages, target: Target, request: Request, qualify: bool, source: Source, flow: Made[str]
) -> _Reading:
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
    return _Reading(_named(source, seen.found, qualify), model, seen.dim_names)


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
        return each.name, each.reason
    return each.name if each.sites[0].source.shape else "", each.ir
