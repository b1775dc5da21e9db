"""The share of shape files' lines that have a candidate which compiles. It needs no device."""

import functools
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from candidates.errors import UntunableError
from candidates.spaces import build_space
from candidates.target import Target
from tuner.commands.candidates import compile_candidates
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain, canonical_target, describe_target
from tuner.errors import InputError
from tuner.inputs.shape_files import read_shape_file
from tuner.inputs.wanted import BadLine, WantedShape
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.shapes import for_target, why_unsupported
from tuner.workspace.plan import Plan, make_plan

Line = WantedShape | BadLine

_ATTEMPTS = 4  # from the head of the ranking


class Status(StrEnum):
    FIRST = "the best-ranked candidate compiles and applies"
    LATER = "only a later candidate does"
    FAILED = "no candidate does"
    REFUSED = "the readers refuse the line"
    UNSUPPORTED = "IREE cannot compile it for the target"


class Outcome(NamedTuple):
    status: Status
    reason: str = ""


def coverage(
    files: list[Path], targets: str = "sm_80,gfx942", samples: int = 200, seed: int = 0
) -> None:
    """The share of a sample of shape files' lines that have a candidate which compiles.

    A line counts once for each call that it stands for. A folder stands for its files.
    """
    lines = _read(file for path in files for file in sorted(path.glob("*")) or [path])
    total = sum(each.calls for each in lines)
    counts, size = [each.calls for each in lines], min(samples, total)
    sample = random.Random(seed).sample(lines, size, counts=counts)
    refused = sum(each.calls for each in lines if isinstance(each, BadLine))
    print(f"A sample of {size} from {total:,} lines, of which the readers refuse {refused:,}")
    for name in map(canonical_target, targets.split(",")):
        with Compiler() as compiler, ThreadPoolExecutor(Options().jobs) as pool:
            target = describe_target(Toolchain(name), compiler)
            try_line, distinct = functools.partial(_try_line, name, target), dict.fromkeys(sample)
            outcomes = dict(zip(distinct, pool.map(try_line, distinct), strict=True))
        _report(name, [outcomes[line] for line in sample])


def _read(files: Iterable[Path]) -> list[Line]:
    lines: list[Line] = []
    for file in files:
        try:
            lines += read_shape_file(file)
        except InputError as error:
            print(f"Not counted: {error}")
    return lines


def _try_line(target_name: str, target: Target, line: Line) -> Outcome:
    """A shape of several dispatches does as well as the worst of them."""
    if isinstance(line, BadLine):
        return Outcome(Status.REFUSED, line.reason)
    if reason := why_unsupported(for_target(line.shape, target), target):
        return Outcome(Status.UNSUPPORTED, reason)
    options = Options(target=target_name, jobs=1)
    try:
        with make_plan([line.name], options, to_measure=False) as plan:
            outcomes = [Outcome(Status.FAILED, each.reason) for each in plan.inventory.skipped]
            outcomes += [_try_dispatch(plan, options, each) for each in plan.inventory.dispatches]
    except (InputError, UntunableError) as error:
        outcomes = [Outcome(Status.FAILED, str(error))]
    status, reason = max(outcomes, key=lambda each: [*Status].index(each.status))
    return Outcome(status, reason and f"{line.name}: {reason}")


def _try_dispatch(plan: Plan, options: Options, dispatch: Dispatch) -> Outcome:
    space, first_failure = build_space(dispatch.problem, plan.target, plan.allowed), ""
    for rank in range(min(_ATTEMPTS, len(space))):
        (failure,) = compile_candidates(plan, options, dispatch, [space.candidate(rank)])
        if failure is None:
            return Outcome(Status.LATER if rank else Status.FIRST, first_failure)
        first_failure = first_failure or str(failure)
    return Outcome(Status.FAILED, first_failure)


def _report(target_name: str, outcomes: Sequence[Outcome]) -> None:
    counts = Counter(each.status for each in outcomes)
    covered = counts[Status.FIRST] + counts[Status.LATER]
    tried = covered + counts[Status.FAILED]
    print(f"\n{target_name}: {_share(covered, len(outcomes))} of the sample")
    print(f"{target_name}: {_share(covered, tried)} without refused and unsupported lines")
    for status in Status:
        print(f"{counts[status]:6}  {status}")
        reasons = Counter(each.reason for each in outcomes if each.status is status and each.reason)
        for reason, count in reasons.most_common():
            print(f"{count:12}  {reason}", flush=True)


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"
