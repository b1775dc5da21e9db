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
from tuner.commands.export.environment import Environment
from tuner.commands.export.rewrites import TOGETHER, Reasons, choose_rewrites
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler, iree_version
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.toolchain import Toolchain
from tuner.extraction.stages import Stages
from tuner.failures import Cause
from tuner.options import Options
from tuner.program.dispatch import Dispatch
from tuner.results.entry import Choice, Entry, RewriteEntry, entries_of, spec_of
from tuner.results.trial import Score
from tuner.specs.file import spec_digest
from tuner.specs.header import spec_header
from tuner.store import Store, StoredDispatch, StoredRewrite, Win
from tuner.store.restore import restore_dispatches, why_not_allowed
from tuner.store.untrusted.programs import why_unsafe_config
from tuner.validation.proof import Faults, check_kernels, faults_of

# The others may be a busy machine's doing, or matter only to --exact.
_DISQUALIFYING = Cause.COMPILE_ERROR, Cause.WRONG_RESULT, Cause.DEVICE_FAULT, Cause.HANG

_Wins = Mapping[Dispatch, Win]
_LeftOut = list[tuple[str, str]]  # names, with their reasons


@dataclass(frozen=True)
class Export:
    environment: Environment
    entries: Sequence[Entry]
    rewrites: Sequence[RewriteEntry]
    left_out: _LeftOut

    @property
    def choices(self) -> list[Choice]:
        return [*self.entries, *self.rewrites]

    @property
    def spec(self) -> str:
        toolchain, device = self.environment.toolchain, self.environment.device
        header = [spec_header(toolchain, device, bool(self.rewrites))]
        header += (rewrite.comment for rewrite in self.rewrites)
        return spec_of(self.choices, None, "\n".join(header))


def export(store: Store, environment: Environment, options: Options) -> Export:
    own = [win for win in store.wins() if Environment.of(win.dispatch) == environment]
    with Compiler() as compiler:
        stages = Stages(environment.toolchain, compiler)
        wins, left_out = _restore(_one_per_dispatch(own, options.exact), options, stages)

        def leave_out(reasons: Mapping[Dispatch, str]) -> None:
            for dispatch, reason in reasons.items():
                left_out.append((dispatch.name, reason))
                del wins[dispatch]

        leave_out(_reaching_failures(wins, store, stages))
        leave_out(_reaching_other_layouts(wins))
        entries, displaced = _one_per_matcher(wins)
        wanted, reasons = _wanted_rewrites(store, environment, wins, options)
        taken = {dispatch.problem for dispatch in wins}
        rewrites, refusals = choose_rewrites(wanted, taken, options.allowed, stages)
    faults = _prove([*entries, *rewrites.values()], environment.toolchain, options.jobs)
    for entry in (entry for entry in entries if entry in faults):
        reason = faults[entry].reason
        leave_out({dispatch: _stale(wins[dispatch], reason) for dispatch in entry.scores})
    reasons |= refusals
    reasons |= {whole: faults[made].reason for whole, made in rewrites.items() if made in faults}
    displaced += ((f"the rewrite of {whole.name}", why) for whole, why in reasons.items())
    return Export(
        environment,
        [entry for entry in entries if entry not in faults],
        [rewrite for rewrite in rewrites.values() if rewrite not in faults],
        left_out + displaced,
    )


def _one_per_dispatch(wins: Sequence[Win], exact: bool) -> list[Win]:
    """Wins under the installed IREE come first, however late the others are."""

    def preference(win: Win) -> tuple[bool, bool]:
        return exact and not _is_exact(win), _version(win) != iree_version()

    chosen: dict[str, Win] = {}
    for win in sorted(wins, key=preference):
        chosen.setdefault(win.dispatch.conditions.ir, win)
    return list(chosen.values())


def _is_exact(win: Win) -> bool:
    return win.dispatch.conditions.exactly_as == spec_digest(None)


def _restore(
    wins: Sequence[Win], options: Options, stages: Stages
) -> tuple[dict[Dispatch, Win], _LeftOut]:
    """Their syntax may have changed since, as it does between releases of IREE."""
    restored = restore_dispatches([win.dispatch for win in wins], stages)
    readable, left_out = {}, []
    for win in wins:
        name, config = win.dispatch.name, win.trial.config
        if options.exact and not _is_exact(win):
            left_out.append((name, "its win was not tuned with --exact, against the default"))
        elif isinstance(dispatch := restored[win.dispatch], str):
            left_out.append((name, _stale(win, dispatch)))
        elif refusal := why_unsafe_config(config):
            left_out.append((name, _stale(win, refusal)))
        elif refusal := why_not_allowed(config, options.allowed):
            left_out.append((name, refusal))
        elif fault := why_unsound(dispatch.problem, config):
            advice = "run `iree-tune tune` again, and rebuild whatever used it"
            left_out.append((name, f"its win gives wrong results: {fault}; {advice}"))
        else:
            readable[dispatch] = win
    return readable, left_out


def _reaching_failures(wins: _Wins, store: Store, stages: Stages) -> dict[Dispatch, str]:
    """Those whose matcher also takes a dispatch on which their very config has failed."""
    failures = [
        (dispatch, other, trial)
        for dispatch, win in wins.items()
        for other, trial in store.failures_of(win.trial.config)
        if trial.status in _DISQUALIFYING
        and Environment.of(other) == Environment.of(win.dispatch)
        and other.conditions.iree_version == iree_version()
    ]
    restored = restore_dispatches([other for _, other, _ in failures], stages)
    return {
        dispatch: f"its entry would also reach {other.name}, where trial {trial.id} of that config "
        f"failed ({trial.status}); {TOGETHER}"
        for dispatch, other, trial in failures
        if isinstance(found := restored[other], Dispatch) and found.problem == dispatch.problem
    }


def _reaching_other_layouts(wins: _Wins) -> dict[Dispatch, str]:
    problems = [dispatch.problem for dispatch in wins]
    return {
        dispatch: "its recipe would also reach a stored dispatch whose inputs lie otherwise in "
        f"memory; {TOGETHER}"
        for dispatch, win in wins.items()
        if recipe_knobs(win.trial.config)
        and not share_geometry([problem for problem in problems if problem == dispatch.problem])
    }


def _one_per_matcher(wins: _Wins) -> tuple[list[Entry], _LeftOut]:
    """A matcher cannot tell the dispatches of one problem apart, so the first win takes it."""
    groups: dict[Problem, tuple[Win, dict[Dispatch, Score]]] = {}
    displaced = []
    for dispatch, win in wins.items():
        first, scores = groups.setdefault(dispatch.problem, (win, {}))
        if (win.trial.config, _version(win)) == (first.trial.config, _version(first)):
            scores[dispatch] = win.score
        else:
            cause = f"the win of {first.dispatch.name} takes its matcher"
            displaced.append((dispatch.name, f"{cause}, and was not confirmed on it; {TOGETHER}"))
    return [Entry(first.trial, scores) for first, scores in groups.values()], displaced


def _wanted_rewrites(
    store: Store, environment: Environment, wins: _Wins, options: Options
) -> tuple[dict[StoredDispatch, StoredRewrite], Reasons]:
    """One for each dispatch, as for wins, and why any of those is not wanted."""
    stored = store.rewrites()
    latest: dict[str, StoredDispatch] = {}
    for whole in sorted(stored, key=lambda whole: whole.conditions.iree_version != iree_version()):
        if Environment.of(whole) == environment:
            latest.setdefault(whole.conditions.ir, whole)
    if options.exact or options.no_rewrites:
        option = "--exact" if options.exact else "--no-rewrites"
        return {}, dict.fromkeys(latest.values(), f"{option} takes none")
    reasons = {
        rival: "a single kernel gained more"
        for win in wins.values()
        if (rival := latest.get(win.dispatch.conditions.ir))
        and stored[rival].speedup < win.score.timings.speedup
    }
    return {whole: stored[whole] for whole in latest.values() if whole not in reasons}, reasons


def _prove(choices: Sequence[Choice], toolchain: Toolchain, jobs: int) -> Faults:
    """Checks again after dropping any, so that the last check is of the spec as written."""
    with (
        tempfile.TemporaryDirectory(prefix="iree-tune-") as scratch,
        ThreadPoolExecutor(jobs) as pool,
        Compiler() as compiler,
    ):
        builder = KernelBuilder(toolchain, compiler, Path(scratch))
        dispatches = [dispatch for entry in entries_of(choices) for dispatch in entry.scores]
        built = pool.map(lambda found: build_harness(found.ir, toolchain, compiler), dispatches)
        harnesses, faults = dict(zip(dispatches, built, strict=True)), Faults()
        while True:
            kept = [choice for choice in choices if choice not in faults]
            spec, entries = spec_of(kept), entries_of(kept)
            if not (found := check_kernels(builder, pool, spec, entries, harnesses)):
                return faults
            faults |= faults_of(kept, found)


def _stale(win: Win, symptom: str) -> str:
    if _version(win) != iree_version():
        symptom = f"it was measured under IREE {_version(win)}, and {iree_version()} is installed"
    return f"{symptom}; run `iree-tune tune` again"


def _version(win: Win) -> str:
    return win.dispatch.conditions.iree_version
