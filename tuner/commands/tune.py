"""A whole tuning run: the profile, the searches, and then the spec and its proof."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from candidates.problem import Elementwise, Problem, Reduction
from tuner.compiler.in_model import failure_in_model
from tuner.compiler.iree_compile import iree_version
from tuner.device.timers import timer_warning
from tuner.measure.measurer import Measurer
from tuner.measure.profile import Profile, Weights, measure_profile, weights_of
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Found, groups_reached
from tuner.results.entry import Choice, RewriteEntry, spec_of
from tuner.results.progress import Progress
from tuner.results.run import DispatchResult, RunResult, TaskResult, Verdict
from tuner.results.timings import Timings
from tuner.rewrites.rewriter import RewriteOutcome, Rewriter
from tuner.specs.header import spec_header
from tuner.store import Store
from tuner.tuning.audit import wrong_among
from tuner.tuning.budget import Budget
from tuner.tuning.campaign import FIRST_TRIALS
from tuner.tuning.group_tuning import GroupTuner
from tuner.tuning.preparation import Preparer
from tuner.tuning.prospect import Prospect
from tuner.tuning.scheduler import Scheduler
from tuner.validation.stage import Validation, validate, validation_s
from tuner.workspace.front_end import FrontEnd
from tuner.workspace.plan import Plan
from tuner.workspace.run_log import RunLog

_LEAST_SHARE = 0.001  # of a model's time that a memory-bound dispatch must promise


class Run:
    _command = "tune"

    def __init__(self, plan: Plan, options: Options, budget: Budget, progress: Progress) -> None:
        self._plan, self._options, self._budget, self._progress = plan, options, budget, progress
        self._profile = Profile(plan.target)
        self._selected = plan.inventory.top(options.top)
        self._prospects: list[Prospect] = []
        self._outcomes: dict[Problem, TaskResult] = {}
        self._rewrites: list[RewriteOutcome] = []
        self._validation = Validation(())
        self._broken: Mapping[Dispatch, str] = {}
        self._timer = ""

    def execute(self, store: Store) -> RunResult:
        """A `KeyboardInterrupt` ends the run at once, with the wins that are confirmed so far."""
        plan, options, tuner, validation = self._plan, self._options, None, None
        self._budget.reserve(validation_s(plan, options))
        try:
            # Idle BLAS threads spin, taking cores from the compilers and from CPU kernels.
            with (
                plan.open_measurer(options, self._progress.stage) as measurer,
                threadpool_limits(1),
            ):
                self._timer = measurer.runner.open()
                if warning := timer_warning(plan.devices[0].uri, self._timer):
                    self._progress.stage(warning)
                tuner = GroupTuner(plan, options, measurer, plan.checks, self._timer, store)
                front_end = FrontEnd(plan, options, measurer.builder.kernels.compiler)
                self._tune(tuner, front_end, self._choose(tuner))
                self._repair_the_rest(tuner)
                self._recall_rewrites(Rewriter(tuner, front_end, self._budget, self._progress))
                validation = self._validate(tuner, front_end)
        except KeyboardInterrupt:
            self._budget.interrupted = True
        self._validation = validation or Validation.interrupted(plan, options, self._gather())
        kept, results = self._validation.kept, self._results()
        RunLog(store, plan, self._timer).add(
            self._command, self._times(results), self._validation.models
        )
        return self._result(kept, results, self._left_wrong(tuner, kept) if tuner else [])

    def _left_wrong(self, tuner: GroupTuner, kept: Sequence[Choice]) -> list[Dispatch]:
        tuner.note_verdicts(self._plan.inventory.tunable)
        replaced = {dispatch for each in kept for dispatch in each.scores}
        wrong = filter(tuner.has_wrong_default, self._plan.inventory.dispatches)
        return [each for each in wrong if each not in replaced]

    def _choose(self, tuner: GroupTuner) -> list[Prospect]:
        self._recall(tuner)  # first, so that a run that stops early loses no earlier win
        self._broken = self._survey(tuner.measurer)
        broken = {*self._broken, *filter(tuner.has_wrong_default, self._plan.inventory.dispatches)}
        self._selected = self._select(broken)
        self._recall(tuner)
        prospects, weights = [], weights_of(self._profile.spent_us(self._everything))
        for problem, group in self._groups().items():
            prospect = Prospect.of(group, self._profile, any(each in broken for each in group))
            if reason := self._why_not_tuned(prospect, weights):
                skipped = TaskResult.without_entry(group, Verdict.SKIPPED, reason)
                self._outcomes.setdefault(problem, skipped)
            else:
                prospects.append(prospect)
        return prospects

    def _why_not_tuned(self, prospect: Prospect, weights: Weights) -> str | None:
        is_minor = prospect.recoverable_share(weights) < _LEAST_SHARE and not prospect.is_urgent
        if (
            isinstance(prospect.problem, Elementwise | Reduction)
            and is_minor
            and not self._options.top
        ):
            return f"it could save less than {_LEAST_SHARE:.1%} of the time"
        return None

    def _tune(self, tuner: GroupTuner, front_end: FrontEnd, prospects: Sequence[Prospect]) -> None:
        weights = weights_of(self._profile.spent_us(self._everything))
        rewriter = Rewriter(tuner, front_end, self._budget, self._progress)
        with self._budget.holding_back(rewriter.choose(prospects, weights)):
            self._search(tuner, prospects)
        for outcome in rewriter.tune():  # one by one, in case the run is interrupted
            self._rewrites.append(outcome)

    def _search(self, tuner: GroupTuner, prospects: Sequence[Prospect]) -> None:
        self._prospects += prospects
        totals_us = self._profile.spent_us(self._everything)
        preparer = Preparer(
            self._plan, tuner.measurer, self._plan.checks, self._progress, self._broken
        )
        Scheduler(prospects, totals_us, tuner, preparer, self._budget, self._progress).run()

    def _repair_the_rest(self, tuner: GroupTuner) -> None:
        self._gather()
        settled = {problem for problem, each in self._outcomes.items() if not each.is_skipped}
        rest = [each for each in self._plan.inventory.dispatches if each.problem not in settled]
        if not self._budget.interrupted and (wrong := wrong_among(tuner, rest, self._progress)):
            self._selected = [*{*self._selected, *wrong}]
            groups = groups_reached(wrong, self._by_time(self._plan.inventory.tunable)).values()
            briefly = replace(tuner, options=replace(self._options, trials=FIRST_TRIALS))
            with self._budget.overtime():
                self._search(briefly, [Prospect.of(each, self._profile, True) for each in groups])

    def _recall(self, tuner: GroupTuner) -> None:
        recalled = {problem: tuner.recall(group) for problem, group in self._groups().items()}
        self._outcomes = {problem: each for problem, each in recalled.items() if each}

    def _recall_rewrites(self, rewriter: Rewriter) -> None:
        """For the groups that have won no race of rewrites in this run."""
        self._gather()
        rewritten = {dispatch for each in self._rewrites if each.entry for dispatch in each.group}
        for problem, group in self._groups().items():
            unreached = TaskResult.without_entry(group, Verdict.SKIPPED, self._budget.why_spent)
            whole = self._outcomes.get(problem, unreached)
            if group[0] not in rewritten and (outcome := rewriter.recall(whole)):
                self._outcomes[problem] = whole
                self._rewrites = [*(e for e in self._rewrites if group[0] not in e.group), outcome]

    def _survey(self, measurer: Measurer) -> dict[Dispatch, str]:
        """Profiles the models, and returns the dispatches whose default does not compile there."""
        plan = self._plan
        models = [each for each in plan.inventory.models if each.source.is_model]
        own = [each for each in self._everything if any(s.source.is_model for s in each.sites)]
        if not own:
            return {}
        self._progress.stage(f"measuring {len(own)} dispatches")
        found = [measurer.builder.pool.submit(each.executables) for each in models]

        def should_stop() -> bool:
            return self._budget.is_spent

        self._profile = measure_profile(measurer, own, plan.target, self._options.seed, should_stop)
        for each in found:
            each.result()

        def fault(dispatch: Dispatch) -> str:
            failure = (
                None
                if should_stop()
                else failure_in_model(
                    measurer.builder.kernels, models, dispatch, measurer.builder.start_spec
                )
            )
            return str(failure or "")

        dispatches = plan.inventory.dispatches
        faults = zip(dispatches, measurer.builder.pool.map(fault, dispatches), strict=True)
        for model in (
            models if measurer.runner.policy.overlaps else []
        ):  # for the proof, beside the searches
            measurer.builder.lowered(model.source)
        return {dispatch: reason for dispatch, reason in faults if reason}

    def _select(self, broken: Iterable[Dispatch]) -> Sequence[Dispatch]:
        dispatches, top = self._plan.inventory.dispatches, self._options.top
        return dispatches if top is None else [*{*self._by_time(dispatches)[:top], *broken}]

    def _groups(self) -> dict[Problem, list[Dispatch]]:
        """Each selected dispatch with all that its entry would reach, costliest first."""
        tunable = self._plan.inventory.tunable
        return groups_reached(self._by_time(self._selected), self._by_time(tunable))

    def _by_time(self, dispatches: Sequence[Dispatch]) -> list[Dispatch]:
        return sorted(
            dispatches, key=lambda each: -each.calls * each.typical(self._profile.time_us)
        )

    @property
    def _everything(self) -> list[Found]:
        return [*self._plan.inventory.dispatches, *self._plan.inventory.skipped]

    def _gather(self) -> list[Choice]:
        """Takes in what the searches have found, and returns every entry."""
        for each in self._prospects:
            if each.result and not (each.result.is_skipped and each.problem in self._outcomes):
                self._outcomes[each.problem] = each.result
        outcomes = (self._outcomes.get(problem) for problem in self._groups())
        entries = [each.entry for each in outcomes if each and each.entry]
        return [*entries, *(each.entry for each in self._rewrites if each.entry)]

    def _validate(self, tuner: GroupTuner, front_end: FrontEnd) -> Validation:
        choices, run = self._gather(), (tuner, front_end, self._budget, self._progress)
        recalled = [each.entry for each in self._outcomes.values() if each.is_recalled]
        return validate(*run, choices, recalled=recalled, broken=self._broken)

    def _results(self) -> dict[Dispatch, DispatchResult]:
        outcomes = (
            each.withdrawn(fault.reason, fault.is_defect)
            if each.entry and (fault := self._validation.dropped.get(each.entry))
            else each
            for each in self._outcomes.values()
        )
        results = {k: v for each in outcomes for k, v in each.results.items()}
        for rewrite in self._rewrites:
            results |= rewrite.over(results, self._validation.dropped)
        return results

    def _times(self, results: Mapping[Dispatch, DispatchResult]) -> dict[Found, Timings]:
        """Of all that this run timed, in the finals or else in the profile."""
        times: dict[Found, Timings] = {}
        for dispatch, result in results.items():
            if result.timings and not result.is_recalled:
                is_tuned = result.verdict is Verdict.TUNED
                times[dispatch] = result.timings if is_tuned else Timings(result.timings.default_us)
        timed = {dispatch for dispatch, result in results.items() if result.timings}
        profiled = self._profile.rates(self._everything).items()
        return times | {d: Timings(rates.time_us) for d, rates in profiled if d not in timed}

    def _result(
        self, kept: Sequence[Choice], results: dict[Dispatch, DispatchResult], wrong: list[Dispatch]
    ) -> RunResult:
        plan, unreached = self._plan, self._budget.why_spent
        in_order = (
            plan.inventory.dispatches
            if self._options.top is None
            else self._by_time(self._selected)
        )
        selected = [
            results.pop(each, DispatchResult.of(each, Verdict.SKIPPED, unreached))
            for each in in_order
        ]
        skipped = plan.inventory.skipped_beside(self._options.top)
        selected += [DispatchResult.of(each, Verdict.SKIPPED, each.reason) for each in skipped]
        rewrites = [each for each in kept if isinstance(each, RewriteEntry)]
        of_pieces = {entry for each in rewrites for entry in each.entries}
        flags = plan.toolchain.flags_with_spec(self._options.output.absolute(), bool(rewrites))
        return RunResult(
            iree_version=iree_version(),
            target=plan.toolchain.target,
            device=plan.devices[0].label,
            timer=self._timer,
            apply_flags=tuple(flags),
            dispatches=tuple(selected),
            also_reached=tuple(each for each in results.values() if each.verdict is Verdict.TUNED),
            models=tuple(self._validation.models),
            spec=spec_of(kept, kept, plan.start_spec, self._header(kept, wrong)),
            entries=len(kept) - len(rewrites) + len(of_pieces),
            rewrites=len(rewrites),
            proven=self._validation.is_proven,
            interrupted=self._budget.interrupted,
            seconds=self._budget.elapsed_s,
            wrong_results=tuple(each.name for each in wrong),
        )

    def _header(self, kept: Sequence[Choice], wrong: Sequence[Dispatch]) -> str:
        rewrites = [each for each in kept if isinstance(each, RewriteEntry)]
        lines = [spec_header(self._plan.toolchain, self._plan.devices[0].label, bool(rewrites))]
        lines += (each.comment for each in rewrites)
        lines += filter(None, (each.source.note for each in self._plan.inventory.models))
        lines += (f"Wrong results: {each.name} keeps a default that is wrong." for each in wrong)
        if kept and not self._validation.is_proven:
            lines.append("Not proven: the run was stopped before it compiled the input with this.")
        return "\n".join(lines)
