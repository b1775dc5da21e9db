"""Finds the dispatches of the user's inputs, with their calls and sizes."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.recognition import OTHER, PRODUCTS, recognize, roots_of
from candidates.spaces import check_supported
from candidates.target import CpuTarget, Target
from tuner.dims import Dims, matches_any
from tuner.dispatch import Case, Dispatch, Found, Inventory, Model, Site, Skipped
from tuner.errors import InputError, suggestion
from tuner.extraction.cache import Compiled
from tuner.extraction.cases import case_of
from tuner.extraction.problems import read_problems
from tuner.extraction.stages import FLOW, Stages
from tuner.extraction.survey import Request, Survey, Use
from tuner.inputs.source import Source
from tuner.ranges import Range
from tuner.reference.interpreter import check_interpretable
from tuner.signature import workload_of
from tuner.slicing import standalone_program

_MAX_AWKWARD_CASES = 4

# A dispatch whose problem is still to be read, with its awkward cases.
_Pending = tuple[Found, tuple[Case, ...]]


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
) -> tuple[Model, list[Dispatch | Skipped], list[tuple[str, ...]]]:
    model, sliced, dim_names = _survey(source, stages.flow(source), stages, target, request)
    pending = [each for each in sliced if not isinstance(each, Skipped)]
    typical = (max(each.cases, key=lambda case: case.work).scalars for each, _ in pending)
    problems = iter(read_problems([(each.ir, next(typical)) for each, _ in pending], stages))
    found = [
        each if isinstance(each, Skipped) else _with_problem(*each, next(problems), target)
        for each in sliced
    ]
    if not any(each.calls for each in found):
        raise InputError(f"{source.name} holds no dispatches, so there is nothing to tune.")
    return model, _named(source, found, qualify), dim_names


@mlir.context()
def _survey(
    source: Source, flow: Compiled, stages: Stages, target: Target, request: Request
) -> tuple[Model, list[_Pending | Skipped], list[tuple[str, ...]]]:
    module = ir.Module.parse(flow.texts[FLOW])
    survey = Survey(source, module.operation, request)
    executables = functools.cache(functools.partial(stages.executables, flow.texts[FLOW]))
    sliced = [
        _slice(Site(source, executable), name, use, executables, target)
        for (executable, name), use in survey.uses.items()
        if use.calls
    ]
    invocations, defaults = survey.invocations, survey.uses_default_sizes
    model = Model(source, invocations, survey.weights(), flow.seconds, executables, defaults)
    return model, sliced, survey.dim_names


def _slice(
    site: Site, name: str, use: Use, executables: Callable[[], Mapping[str, str]], target: Target
) -> _Pending | Skipped:
    kind, roots = roots_of(use.function)
    found = Found(name=name, kind=kind, calls=use.count, sites=(site,))
    try:
        ranges = _ranges(executables().get(site.executable)) if workload_of(use.function) else {}
        cases = tuple(case_of(use.function, *each) for each in use.calls.items())
        program = standalone_program(use.export, use.function, ranges)
        if any(each.elements == 0 for case in cases for each in case.arguments):
            raise UntunableError("an operand is empty at these sizes")
        found = replace(found, ir=program, cases=cases)
        _check_tunable(use.function, kind, roots, target)
        others = [each for each in use.awkward if each not in use.calls][:_MAX_AWKWARD_CASES]
        awkward = (case_of(use.function, each, {}) for each in others)
        return found, tuple(case for case in awkward if all(a.elements for a in case.arguments))
    except UntunableError as reason:
        problems = tuple(_readable_problems(roots)) if kind in PRODUCTS else ()
        found = replace(found, description=problems[0].description if problems else {})
        return Skipped(**vars(found), reason=str(reason), problems=problems)


def _check_tunable(
    function: ir.Operation, kind: str, roots: Sequence[ir.Operation], target: Target
) -> None:
    if kind == OTHER:
        raise UntunableError(
            f"there is no search space for {roots[-1].name if roots else 'a copy'}"
        )
    if kind in PRODUCTS and len(roots) > 1:
        raise UntunableError("it fuses several contractions")
    if kind not in PRODUCTS and isinstance(target, CpuTarget):
        raise UntunableError(f"{kind} dispatches are tuned only for GPUs")
    check_interpretable(function)


def _ranges(executable: str | None) -> dict[int, Range]:
    module = ir.Module.parse(executable or "")
    return {position: Range.of(each) for position, each in workload_of(module.operation).items()}


def _readable_problems(roots: Sequence[ir.Operation]) -> Iterator[Problem]:
    for root in roots:
        with suppress(UntunableError):
            yield recognize(root)


def _with_problem(
    found: Found, awkward: tuple[Case, ...], problem: Problem | UntunableError, target: Target
) -> Dispatch | Skipped:
    if isinstance(problem, UntunableError):
        return Skipped(**vars(found), reason=str(problem))
    described = vars(replace(found, description=problem.description))
    dispatch = Dispatch(**described, problem=problem, awkward_cases=awkward)
    try:
        check_supported(problem, target)
    except UntunableError as reason:
        return Skipped.of(dispatch, str(reason))
    return dispatch


def _named(
    source: Source, found: list[Dispatch | Skipped], qualify: bool
) -> list[Dispatch | Skipped]:
    if source.shape is None:
        found.sort(key=lambda each: -each.cost)
        return [replace(each, name=f"{source.name}:" * qualify + each.name) for each in found]
    # A shape keeps its own words, although IREE splits its padding off and folds unit sizes away.
    name, kind, description = source.name, source.shape.kind, source.shape.describe()
    own = [each for each in found if each.kind in (kind, *PRODUCTS)]
    if not own:
        reason = f"IREE simplifies it until it is no {kind}"
        own = [Skipped(name=name, kind=kind, calls=source.calls, reason=reason)]
    return [replace(each, name=name, kind=kind, description=description) for each in own]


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
