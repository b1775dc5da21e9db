"""Writes a spec from stored wins, keeping those that still compile to their verified binaries."""

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from iree.compiler import ir

from candidates import mlir
from candidates.allowed import Allowed
from candidates.problem import Problem
from candidates.recipes.geometry import share_geometry
from candidates.recipes.lowering import recipe_in
from candidates.spec import render_spec
from tuner.compiler import Compiler, iree_version
from tuner.dispatch import Dispatch
from tuner.entry import Entry
from tuner.extraction.problems import read_problems
from tuner.extraction.stages import Stages
from tuner.harness import build_harness
from tuner.kernels import KernelBuilder
from tuner.permission import why_not_allowed
from tuner.proof import Faults, check_kernel
from tuner.setups import Setup
from tuner.spec_header import spec_header
from tuner.store import StoredDispatch, StoredRewrite, Win
from tuner.toolchain import Toolchain

_OTHER_LAYOUT = (
    "its recipe would also reach a stored dispatch whose inputs lie otherwise in memory; "
    "tune the two in one command"
)


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


@dataclass(frozen=True)
class Export:
    setup: Setup
    entries: tuple[Entry, ...]
    left_out: tuple[LeftOut, ...]

    @property
    def spec(self) -> str:
        return _render(self.entries, spec_header(self.setup.toolchain, self.setup.device))


def export(
    wins: Sequence[Win], setup: Setup, allowed: Allowed, jobs: int, exact: bool = False
) -> Export:
    """`wins` come latest first."""
    readable: dict[Dispatch, Win] = {}
    left_out: list[LeftOut] = []
    chosen = _one_for_each_dispatch([each for each in wins if Setup.of(each) == setup], exact)
    restored = _restore(chosen, setup.toolchain)
    for win in chosen:
        if exact and not win.dispatch.conditions.exactly_as:
            left_out.append(LeftOut(win.dispatch.name, "its win was not tuned with --exact"))
        elif not (dispatch := restored.get(win)):
            left_out.append(_stale(win, "its IR or its config cannot be read"))
        elif refusal := why_not_allowed(win.trial.config, allowed):
            left_out.append(LeftOut(dispatch.name, refusal))
        else:
            readable[dispatch] = win
    for dispatch in _recipes_reaching_other_layouts(readable):
        left_out.append(LeftOut(dispatch.name, _OTHER_LAYOUT))
        del readable[dispatch]
    entries, displaced = _one_for_each_matcher(readable)
    faults = _prove(entries, setup, jobs)
    left_out += [
        _stale(readable[d], why.reason) for entry, why in faults.items() for d in entry.standings
    ]
    kept = tuple(entry for entry in entries if entry not in faults)
    return Export(setup, kept, (*left_out, *displaced))


def noting_rewrites(result: Export, rewrites: Mapping[StoredDispatch, StoredRewrite]) -> Export:
    """Says which rewrites an export lacks. Only its input can show that a rewrite harms nothing."""
    toolchain, device = result.setup.toolchain, result.setup.device
    left_out = (
        LeftOut(
            f"the rewrite of {dispatch.name}",
            f"{rewrite.label} can be proven only on its input; tune that again",
        )
        for dispatch, rewrite in rewrites.items()
        if (dispatch.conditions.target, dispatch.conditions.flags, dispatch.conditions.device)
        == (toolchain.target, toolchain.user_flags, device)
    )
    return replace(result, left_out=(*result.left_out, *left_out))


def _one_for_each_dispatch(wins: Sequence[Win], exact: bool) -> list[Win]:
    """Wins under the installed IREE come first, however late the others are."""
    chosen: dict[str, Win] = {}
    by_version = sorted(wins, key=lambda each: _version(each) != iree_version())
    for win in sorted(
        by_version, key=lambda each: exact and not each.dispatch.conditions.exactly_as
    ):
        chosen.setdefault(win.dispatch.conditions.ir, win)
    return list(chosen.values())


def _restore(wins: Sequence[Win], toolchain: Toolchain) -> dict[Win, Dispatch]:
    """Leaves out those whose syntax has changed since, as it may between releases of IREE."""
    readable = list(filter(_is_readable, wins))
    with Compiler() as compiler:
        programs = [(each.dispatch.conditions.ir, None) for each in readable]
        problems = read_problems(programs, Stages(toolchain, compiler))
    return {
        win: Dispatch(
            name=win.dispatch.name, kind=problem.kind, calls=1, ir=program, problem=problem
        )
        for win, (program, _), problem in zip(readable, programs, problems, strict=True)
        if isinstance(problem, Problem)
    }


@mlir.context()
def _is_readable(win: Win) -> bool:
    try:
        ir.Attribute.parse(win.trial.config)
        ir.Module.parse(win.dispatch.conditions.ir)
    except ir.MLIRError:
        return False
    return True


def _recipes_reaching_other_layouts(wins: dict[Dispatch, Win]) -> list[Dispatch]:
    return [
        dispatch
        for dispatch, win in wins.items()
        if recipe_in(win.trial.config)
        and not share_geometry([each.problem for each in wins if each.problem == dispatch.problem])
    ]


def _one_for_each_matcher(wins: dict[Dispatch, Win]) -> tuple[list[Entry], list[LeftOut]]:
    """A matcher cannot tell the dispatches of one problem apart, so the first win takes it."""
    groups: dict[Problem, dict[Dispatch, Win]] = {}
    displaced = []
    for dispatch, win in wins.items():
        group = groups.setdefault(dispatch.problem, {})
        first = next(iter(group.values()), win)
        if (win.trial.config, _version(win)) == (first.trial.config, _version(first)):
            group[dispatch] = win
        else:
            reason = (
                f"the win of {first.dispatch.name} takes its matcher, and was not confirmed on it; "
                "tune the two in one command"
            )
            displaced.append(LeftOut(dispatch.name, reason))
    return list(map(_entry, groups.values())), displaced


def _entry(group: dict[Dispatch, Win]) -> Entry:
    trial = next(iter(group.values())).trial
    return Entry(trial, {dispatch: win.standing for dispatch, win in group.items()})


def _prove(entries: Sequence[Entry], setup: Setup, jobs: int) -> Faults:
    """Checks again after dropping entries, so that the last check is of the spec as written."""
    with (
        tempfile.TemporaryDirectory(prefix="iree-tune-") as scratch,
        ThreadPoolExecutor(jobs) as pool,
        Compiler() as compiler,
    ):
        builder = KernelBuilder(setup.toolchain, compiler, Path(scratch))
        faults: Faults = {}
        while found := _check(builder, pool, [each for each in entries if each not in faults]):
            faults |= found
        return faults


def _check(builder: KernelBuilder, pool: Executor, entries: Sequence[Entry]) -> Faults:
    spec = _render(entries)

    def check(entry: Entry, dispatch: Dispatch) -> Faults:
        harness = build_harness(dispatch.ir, builder.toolchain, builder.compiler)
        return check_kernel(builder, spec, entry, dispatch, harness)

    checks = [pool.submit(check, e, d) for e in entries for d in e.standings]
    return dict(fault for check in checks for fault in check.result().items())


def _render(entries: Sequence[Entry], header: str = "") -> str:
    return render_spec([entry.for_spec() for entry in entries], header)


def _stale(win: Win, symptom: str) -> LeftOut:
    if _version(win) != iree_version():
        symptom = f"it was measured under IREE {_version(win)}, and {iree_version()} is installed"
    return LeftOut(win.dispatch.name, f"{symptom}; run `iree-tune tune` again")


def _version(win: Win) -> str:
    return win.dispatch.conditions.iree_version
