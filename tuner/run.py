"""A whole tuning run: every group in turn, then the spec and its proof."""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from candidates.problem import Problem
from candidates.spec import render_spec
from tuner.budget import Budget
from tuner.compiler import iree_version
from tuner.device.timers import timer_warning
from tuner.dispatch import Dispatch, by_cost
from tuner.entry import Entry
from tuner.group_tuning import GroupTuner
from tuner.lab import Lab
from tuner.options import Options
from tuner.plan import Plan
from tuner.progress import Progress
from tuner.proof import prove
from tuner.results import DispatchResult, GroupResult, RunResult, Verdict
from tuner.spec_file import spec_header
from tuner.store import Store

# Compiling an input to the end takes about this many times as long as finding its dispatches.
_PROOF_IN_EXTRACTIONS = 2


class Run:
    def __init__(self, plan: Plan, options: Options, budget: Budget, progress: Progress) -> None:
        self._plan, self._options, self._budget, self._progress = plan, options, budget, progress
        self._selected = plan.inventory.top(options.top)
        self._groups = _group_by_matcher(self._selected, plan.inventory.dispatches)
        self._outcomes: dict[Problem, GroupResult] = {}
        self._timer = ""
        self._proven = False

    def execute(self, store: Store) -> RunResult:
        """A `KeyboardInterrupt` ends the run at once, with the wins that are confirmed so far."""
        plan, options = self._plan, self._options
        self._budget.reserve(_PROOF_IN_EXTRACTIONS * plan.extraction_s + 1)
        lab = Lab(plan.toolchain, plan.devices, plan.scratch, options.jobs, options.compile_timeout)
        try:
            # Idle BLAS threads spin, taking cores from the compilers and from CPU kernels.
            with lab, threadpool_limits(1):
                self._timer = lab.open_devices()
                if warning := timer_warning(plan.devices[0].uri, self._timer):
                    self._progress.stage(warning)
                tuner = GroupTuner(
                    plan, options, lab, self._timer, store, self._budget, self._progress
                )
                self._tune(tuner)
                self._prove(tuner)
        except KeyboardInterrupt:
            self._budget.interrupted = True
        return self._result()

    @property
    def _entries(self) -> list[Entry]:
        outcomes = (self._outcomes.get(problem) for problem in self._groups)
        return [each.entry for each in outcomes if each and each.entry]

    def _tune(self, tuner: GroupTuner) -> None:
        # Earlier wins stand until their turn comes, so a run that stops early loses none.
        for problem, group in self._groups.items():
            if recalled := tuner.recall(group):
                self._outcomes[problem] = recalled
        for position, (problem, group) in enumerate(self._groups.items()):
            if self._budget.is_spent:
                break
            self._progress.stage(f"[{position + 1}/{len(self._groups)}] {group[0].name}")
            outcome = tuner.tune(group, self._budget.next_share(len(self._groups) - position))
            if not (outcome.is_skipped and problem in self._outcomes):
                self._outcomes[problem] = outcome
            for result in self._outcomes[problem].results.values():
                self._progress.finished(result)

    def _prove(self, tuner: GroupTuner) -> None:
        if self._entries:
            self._progress.stage("compiling the input with the spec, to prove that it applies")
            faults = prove(tuner.lab, self._spec(), self._entries)
            # No two entries match the same op, so dropping one leaves the others proven.
            for problem, outcome in self._outcomes.items():
                if outcome.entry in faults:
                    self._outcomes[problem] = outcome.withdrawn(faults[outcome.entry])
                    tuner.forget(outcome.results)  # or `export` would bring the entry back
        self._proven = True

    def _spec(self, header: str = "") -> str:
        return render_spec([entry.for_spec() for entry in self._entries], header)

    def _result(self) -> RunResult:
        plan, unreached = self._plan, self._budget.why_spent
        results = {k: v for each in self._outcomes.values() for k, v in each.results.items()}
        selected = [
            results.pop(each, DispatchResult.of(each, Verdict.SKIPPED, unreached))
            for each in self._selected
        ]
        skipped = plan.inventory.skipped if self._options.top is None else ()
        selected += [DispatchResult.of(each, Verdict.SKIPPED, each.reason) for each in skipped]
        apply_flags = plan.toolchain.flags_with_spec(self._options.output.absolute())
        return RunResult(
            iree_version=iree_version(),
            target=plan.toolchain.target,
            device=plan.devices[0].label,
            timer=self._timer,
            apply_flags=tuple(apply_flags),
            dispatches=tuple(selected),
            also_reached=tuple(each for each in results.values() if each.winner),
            spec=self._spec(self._header()),
            entries=len(self._entries),
            proven=self._proven,
            interrupted=self._budget.interrupted,
            seconds=self._budget.elapsed_s,
        )

    def _header(self) -> str:
        lines = [spec_header(self._plan.toolchain, self._plan.devices[0].label)]
        if self._entries and not self._proven:
            lines.append("Not proven: the run was stopped before it compiled the input with this.")
        return "\n".join(lines)


def _group_by_matcher(
    selected: Sequence[Dispatch], everything: Sequence[Dispatch]
) -> dict[Problem, list[Dispatch]]:
    """Each selected dispatch with all that its entry would reach, costliest first."""
    groups: dict[Problem, list[Dispatch]] = {each.problem: [] for each in by_cost(selected)}
    for dispatch in by_cost(everything):
        if dispatch.problem in groups:
            groups[dispatch.problem].append(dispatch)
    return groups
