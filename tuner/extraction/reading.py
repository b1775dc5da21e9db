"""Reads every dispatch of one program, and tells those that can be tuned from the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from iree.compiler import ir

from candidates import mlir
from candidates.errors import UntunableError
from candidates.problem import Problem
from candidates.problem.recognition import OTHER, PRODUCTS, recognize, roots_of
from candidates.spaces import check_supported
from candidates.target import CpuTarget, Target
from tuner.errors import InputError
from tuner.extraction.cases import case_of
from tuner.extraction.problems import read_problems
from tuner.extraction.stages import Stages
from tuner.extraction.survey import CallOptions, ModelSurvey, Scalars, Use
from tuner.program.dispatch import Case, Dispatch, Found, Site, Skipped
from tuner.program.invocation import Invocation, Weight
from tuner.program.ranges import Range
from tuner.program.signature import workload_of
from tuner.program.slicing import standalone_program
from tuner.program.source import Source
from tuner.reference.interpreter import check_interpretable

_MAX_AWKWARD_CASES = 4
_MAX_SMALLER_CASES = 3
# A larger size may take so many times the work of those that are tuned for, or else very little.
_MAX_GROWTH, _LITTLE_WORK = 8, 10**9

_Executables = Callable[[], Mapping[str, str]]


@dataclass(frozen=True)
class Reading:
    invocations: Sequence[Invocation]
    weights: Sequence[Weight]
    dim_names: Sequence[tuple[str, ...]]
    uses_default_sizes: bool
    found: Sequence[Dispatch | Skipped] = ()


def read_flow(
    source: Source,
    flow: str,
    executables: _Executables,
    stages: Stages,
    target: Target,
    request: CallOptions,
) -> Reading:
    reading, sliced = _survey(source, flow, executables, target, request)
    pending = [found for found in sliced if not isinstance(found, Skipped)]
    programs = [(cut.ir, max(cut.cases, key=lambda case: case.work).scalars) for cut in pending]
    problems = dict(zip(pending, read_problems(programs, stages), strict=True))
    found = [
        kernel if isinstance(kernel, Skipped) else _with_problem(kernel, problems[kernel], target)
        for kernel in sliced
    ]
    if not any(kernel.calls for kernel in found):
        raise InputError(f"{source.name} holds no dispatches, so there is nothing to tune.")
    return replace(reading, found=found)


@mlir.context()
def _survey(
    source: Source, flow: str, executables: _Executables, target: Target, request: CallOptions
) -> tuple[Reading, list[Found]]:
    module = ir.Module.parse(flow)
    survey = ModelSurvey(source, module.operation, request)
    sliced = [
        _slice(Site(source, executable), name, use, executables, target)
        for (executable, name), use in survey.uses.items()
        if use.calls
    ]
    defaults = survey.uses_default_sizes
    return Reading(survey.invocations, survey.weights(), survey.dim_names, defaults), sliced


def _slice(site: Site, name: str, use: Use, executables: _Executables, target: Target) -> Found:
    """Either `Skipped`, or a dispatch whose problem is still to be read."""
    kind, roots = roots_of(use.function)
    found = Found(name=name, kind=kind, calls=use.count, sites=(site,))
    try:
        ranges = _ranges(executables().get(site.executable)) if workload_of(use.function) else {}
        cases = tuple(case_of(use.function, *call) for call in use.calls.items())
        program = standalone_program(use.export, use.function, ranges)
        if any(argument.elements == 0 for case in cases for argument in case.arguments):
            raise UntunableError("an operand is empty at these sizes")
        found = replace(found, ir=program, cases=cases)
        _check_tunable(use.function, kind, roots, target)
        awkward = tuple(islice(_uncalled_cases(use, use.awkward), _MAX_AWKWARD_CASES))
        return replace(found, awkward_cases=awkward, other_cases=_other_cases(use, cases))
    except UntunableError as reason:
        problems = tuple(_readable_problems(roots)) if kind in PRODUCTS else ()
        found = replace(found, description=problems[0].description if problems else {})
        return Skipped(**vars(found), reason=str(reason), problems=problems)


def _uncalled_cases(use: Use, among: Iterable[Scalars]) -> Iterator[Case]:
    cases = (
        case_of(use.function, scalars, {})
        for scalars in dict.fromkeys(among)
        if scalars not in use.calls
    )
    return (case for case in cases if all(argument.elements for argument in case.arguments))


def _other_cases(use: Use, own: Sequence[Case]) -> tuple[Case, ...]:
    """The smallest few, and the largest that is quick enough to time."""
    most = max(case.work for case in own)
    cases = sorted(_uncalled_cases(use, use.others), key=lambda case: case.work)
    smaller = [case for case in cases if case.work <= most]
    larger = [case for case in cases if most < case.work <= max(_MAX_GROWTH * most, _LITTLE_WORK)]
    return *smaller[:_MAX_SMALLER_CASES], *larger[-1:]


def _check_tunable(
    function: ir.Operation, kind: str, roots: Sequence[ir.Operation], target: Target
) -> None:
    if kind == OTHER:
        op = roots[-1].name if roots else "a copy"
        raise UntunableError(f"there is no search space for {op}")
    if kind in PRODUCTS and len(roots) > 1:
        raise UntunableError("it fuses several contractions")
    if kind not in PRODUCTS and isinstance(target, CpuTarget):
        raise UntunableError(f"{kind} dispatches are tuned only for GPUs")
    check_interpretable(function)


def _ranges(executable: str | None) -> dict[int, Range]:
    module = ir.Module.parse(executable or "")
    return {position: Range.of(size) for position, size in workload_of(module.operation).items()}


def _readable_problems(roots: Sequence[ir.Operation]) -> Iterator[Problem]:
    for root in roots:
        with suppress(UntunableError):
            yield recognize(root)


def _with_problem(
    found: Found, problem: Problem | UntunableError, target: Target
) -> Dispatch | Skipped:
    if isinstance(problem, UntunableError):
        return Skipped(**vars(found), reason=str(problem))
    dispatch = Dispatch(**vars(replace(found, description=problem.description)), problem=problem)
    try:
        check_supported(problem, target)
    except UntunableError as reason:
        return Skipped.of(dispatch, str(reason))
    return dispatch
