"""Writes a spec from stored wins, keeping those that still compile to their verified binaries."""

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from candidates.problem import Problem
from candidates.recipes.geometry import share_geometry
from candidates.recipes.lowering import recipe_knobs
from candidates.spec.soundness import why_unsound
from tuner.commands.export.environment import Setup
from tuner.commands.export.rewrites import Reasons, choose_rewrites
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler, iree_version
from tuner.compiler.kernels import KernelBuilder
from tuner.extraction.stages import Stages
from tuner.failures import Cause
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.results.entry import Choice, Entry, RewriteEntry, entries_of, spec_of
from tuner.specs.file import spec_digest
from tuner.specs.header import spec_header
from tuner.store import Store, StoredDispatch, StoredRewrite, Win
from tuner.store.restore import restore_dispatches, why_not_allowed
from tuner.store.untrusted.programs import why_unsafe_config
from tuner.validation.proof import Faults, check_kernels, faults_of

# The others may be a busy machine's doing, or matter only to --exact.
_DISQUALIFYING = Cause.COMPILE_ERROR, Cause.WRONG_RESULT, Cause.DEVICE_FAULT, Cause.HANG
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
    rewrites: tuple[RewriteEntry, ...]
    left_out: tuple[LeftOut, ...]

    @property
    def entry_count(self) -> int:
        return len(entries_of([*self.entries, *self.rewrites]))

    @property
    def spec(self) -> str:
        header = spec_header(self.setup.toolchain, self.setup.device, bool(self.rewrites))
        lines = [header, *(each.comment for each in self.rewrites)]
        choices: list[Choice] = [*self.entries, *self.rewrites]
        return spec_of(choices, None, "\n".join(lines))


def export(store: Store, setup: Setup, options: Options) -> Export:
    wins = [each for each in store.wins() if Setup.of(each.dispatch) == setup]
    with Compiler() as compiler:
        stages = Stages(setup.toolchain, compiler)
        readable, left_out = _restore(_one_for_each_dispatch(wins, options.exact), options, stages)
        for dispatch, reason in _reaching_failures(readable, store, stages).items():
            left_out.append(LeftOut(dispatch.name, reason))
            del readable[dispatch]
        for dispatch in _recipes_reaching_other_layouts(readable):
            left_out.append(LeftOut(dispatch.name, _OTHER_LAYOUT))
            del readable[dispatch]
        entries, displaced = _one_for_each_matcher(readable)
        wanted, reasons = _wanted_rewrites(store, setup, list(readable.values()), options)
        taken = {each.problem for each in readable}
        rewrites, refusals = choose_rewrites(wanted, taken, options.allowed, stages)
    faults = _prove([*entries, *rewrites.values()], setup, options.jobs)
    for entry in filter(faults.__contains__, entries):
        left_out += (_stale(readable[each], faults[entry].reason) for each in entry.scores)
    reasons |= refusals | {d: faults[each].reason for d, each in rewrites.items() if each in faults}
    displaced += (LeftOut(f"the rewrite of {each.name}", why) for each, why in reasons.items())
    return Export(
        setup,
        tuple(each for each in entries if each not in faults),
        tuple(each for each in rewrites.values() if each not in faults),
        (*left_out, *displaced),
    )


def _one_for_each_dispatch(wins: Sequence[Win], exact: bool) -> list[Win]:
    """Wins under the installed IREE come first, however late the others are."""
    chosen: dict[str, Win] = {}
    by_version = sorted(wins, key=lambda each: _version(each) != iree_version())
    for win in sorted(by_version, key=lambda each: exact and not _is_exact(each)):
        chosen.setdefault(win.dispatch.conditions.ir, win)
    return list(chosen.values())


def _is_exact(win: Win) -> bool:
    return win.dispatch.conditions.exactly_as == spec_digest(None)


def _restore(
    wins: Sequence[Win], options: Options, stages: Stages
) -> tuple[dict[Dispatch, Win], list[LeftOut]]:
    """Their syntax may have changed since, as it does between releases of IREE."""
    restored = restore_dispatches([each.dispatch for each in wins], stages)
    readable, left_out = {}, []
    for win in wins:
        name, config = win.dispatch.name, win.trial.config
        if options.exact and not _is_exact(win):
            left_out.append(
                LeftOut(name, "its win was not tuned with --exact, against the default")
            )
        elif isinstance(dispatch := restored[win.dispatch], str):
            left_out.append(_stale(win, dispatch))
        elif refusal := why_unsafe_config(config):
            left_out.append(_stale(win, refusal))
        elif refusal := why_not_allowed(config, options.allowed):
            left_out.append(LeftOut(name, refusal))
        elif fault := why_unsound(dispatch.problem, config):
            advice = "run `iree-tune tune` again, and rebuild whatever used it"
            left_out.append(LeftOut(name, f"its win gives wrong results: {fault}; {advice}"))
        else:
            readable[dispatch] = win
    return readable, left_out


def _reaching_failures(
    wins: Mapping[Dispatch, Win], store: Store, stages: Stages
) -> dict[Dispatch, str]:
    """Those whose matcher also takes a dispatch on which their very config has failed."""
    failures = [
        (dispatch, other, trial)
        for dispatch, win in wins.items()
        for other, trial in store.failures_of(win.trial.config)
        if trial.status in _DISQUALIFYING
        and Setup.of(other) == Setup.of(win.dispatch)
        and other.conditions.iree_version == iree_version()
    ]
    restored = restore_dispatches([other for _, other, _ in failures], stages)
    return {
        dispatch: f"its entry would also reach {other.name}, where trial {trial.id} of that config "
        f"failed ({trial.status}); tune the two in one command"
        for dispatch, other, trial in failures
        if isinstance(found := restored[other], Dispatch) and found.problem == dispatch.problem
    }


def _wanted_rewrites(
    store: Store, setup: Setup, wins: Sequence[Win], options: Options
) -> tuple[dict[StoredDispatch, StoredRewrite], Reasons]:
    """One for each dispatch, as for wins, and why any of those is not wanted."""
    own = {d: each for d, each in store.rewrites().items() if Setup.of(d) == setup}
    latest: dict[str, StoredDispatch] = {}
    for each in sorted(own, key=lambda each: each.conditions.iree_version != iree_version()):
        latest.setdefault(each.conditions.ir, each)
    if options.exact or options.no_rewrites:
        option = "--exact" if options.exact else "--no-rewrites"
        return {}, dict.fromkeys(latest.values(), f"{option} takes none")
    reasons = {
        whole: "a single kernel gained more"
        for win in wins
        if (whole := latest.get(win.dispatch.conditions.ir))
        and own[whole].speedup < win.score.timings.speedup
    }
    return {each: own[each] for each in latest.values() if each not in reasons}, reasons


def _recipes_reaching_other_layouts(wins: dict[Dispatch, Win]) -> list[Dispatch]:
    return [
        dispatch
        for dispatch, win in wins.items()
        if recipe_knobs(win.trial.config)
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
    return Entry(trial, {dispatch: win.score for dispatch, win in group.items()})


def _prove(choices: Sequence[Choice], setup: Setup, jobs: int) -> Faults:
    """Checks again after dropping any, so that the last check is of the spec as written."""
    with (
        tempfile.TemporaryDirectory(prefix="iree-tune-") as scratch,
        ThreadPoolExecutor(jobs) as pool,
        Compiler() as compiler,
    ):
        builder = KernelBuilder(setup.toolchain, compiler, Path(scratch))
        dispatches = [dispatch for entry in entries_of(choices) for dispatch in entry.scores]
        built = pool.map(
            lambda found: build_harness(found.ir, setup.toolchain, compiler), dispatches
        )
        harnesses, faults = dict(zip(dispatches, built, strict=True)), Faults()
        while True:
            kept = [choice for choice in choices if choice not in faults]
            spec, entries = spec_of(kept), entries_of(kept)
            if not (found := check_kernels(builder, pool, spec, entries, harnesses)):
                return faults
            faults |= faults_of(kept, found)


def _stale(win: Win, symptom: str) -> LeftOut:
    if _version(win) != iree_version():
        symptom = f"it was measured under IREE {_version(win)}, and {iree_version()} is installed"
    return LeftOut(win.dispatch.name, f"{symptom}; run `iree-tune tune` again")


def _version(win: Win) -> str:
    return win.dispatch.conditions.iree_version
