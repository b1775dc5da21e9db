"""Ends a run: files its times in the store's log, and writes its spec."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tuner.commands.run import Run
from tuner.compiler.iree_compile import iree_version
from tuner.program.dispatch import Dispatch, Found
from tuner.results.entry import RewriteEntry, entries_of, spec_of
from tuner.results.run import DispatchResult, Review, RunResult, Verdict
from tuner.results.timings import Timings
from tuner.specs.header import spec_header
from tuner.workspace.run_log import log_times


def log_run(run: Run, command: str, unsettled: Collection[Dispatch] = ()) -> None:
    """All that it timed, in the finals or else in the profile, but for wins that are unsettled."""
    results, records = run.results(), run.workspace.records
    times: dict[Found, Timings] = {}
    for dispatch, result in results.items():
        if result.timings is None or result.is_recalled:
            continue
        if result.verdict is not Verdict.TUNED:
            times[dispatch] = Timings(result.timings.default_us)
        elif dispatch not in unsettled:
            times[dispatch] = result.timings
    timed = {dispatch for dispatch, result in results.items() if result.timings}
    profiled = run.survey.profile.rates(run.workspace.plan.inventory.everything).items()
    times |= {found: Timings(rates.time_us) for found, rates in profiled if found not in timed}
    log_times(records.store, records.plan, records.timer, command, times, run.validation.models)
    records.save_verdicts()


def result_of(run: Run, reviews: Mapping[Dispatch, Review] | None = None) -> RunResult:
    workspace, validation, results = run.workspace, run.validation, run.results()
    plan, options, budget = workspace.plan, workspace.options, workspace.budget
    for dispatch, review in (reviews or {}).items():
        if dispatch in results:  # unless the run ended as it began to repair that default
            results[dispatch] = replace(results[dispatch], review=review)
    selected = [
        results.pop(dispatch, DispatchResult.of(dispatch, Verdict.SKIPPED, budget.why_spent))
        for dispatch in run.selected
    ]
    skipped = plan.inventory.skipped_beside(options.top)
    selected += [DispatchResult.of(found, Verdict.SKIPPED, found.reason) for found in skipped]
    kept, wrong = validation.kept, _left_wrong(run)
    rewrites = [choice for choice in kept if isinstance(choice, RewriteEntry)]
    return RunResult(
        iree_version=iree_version(),
        target=plan.toolchain.target,
        device=plan.devices[0].label,
        timer=workspace.records.timer,
        apply_flags=(*plan.toolchain.flags_with_spec(options.output.absolute(), bool(rewrites)),),
        dispatches=tuple(selected),
        also_reached=tuple(other for other in results.values() if other.verdict is Verdict.TUNED),
        models=tuple(validation.models),
        spec=spec_of(kept, plan.start_spec, _header(run, rewrites, wrong)),
        entries=len(entries_of(kept)),
        rewrites=len(rewrites),
        proven=validation.is_proven,
        interrupted=budget.interrupted,
        seconds=budget.elapsed_s,
        wrong_results=tuple(wrong),
    )


def _left_wrong(run: Run) -> list[str]:
    """The names of the dispatches that keep a default which is wrong."""
    replaced = {dispatch for choice in run.validation.kept for dispatch in choice.scores}
    wrong = filter(run.workspace.records.has_wrong_default, run.workspace.plan.inventory.dispatches)
    return [dispatch.name for dispatch in wrong if dispatch not in replaced]


def _header(run: Run, rewrites: Sequence[RewriteEntry], wrong: Sequence[str]) -> str:
    plan = run.workspace.plan
    lines = [spec_header(plan.toolchain, plan.devices[0].label, bool(rewrites))]
    lines += (rewrite.comment for rewrite in rewrites)
    lines += filter(None, (model.source.note for model in plan.inventory.models))
    lines += (f"Wrong results: {name} keeps a default that is wrong." for name in wrong)
    if run.validation.kept and not run.validation.is_proven:
        lines.append("Not proven: the run was stopped before it compiled the input with this.")
    return "\n".join(lines)
