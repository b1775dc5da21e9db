"""Holds a task's finals, and turns what they decide into its result and its stored win."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from candidates.errors import UntunableError
from candidates.spec.writer import render_spec
from tuner.compiler.applied_configs import failure_in_model
from tuner.errors import DefaultError, DispatchError
from tuner.failures import TRANSIENT_CAUSES, Failure
from tuner.measure.benchmark import Benchmark
from tuner.results.entry import Entry
from tuner.results.run import SearchStats, TaskResult
from tuner.results.timings import Timings
from tuner.results.trial import Score, Trial, count_failures
from tuner.tuning.finals import Finals, NoWin
from tuner.tuning.other_sizes import OtherSizes
from tuner.tuning.over_default import NotStored, Scores, over_default
from tuner.tuning.task_search import TaskSearch
from tuner.workspace.records import Records
from tuner.workspace.workspace import Workspace


@dataclass(frozen=True)
class Decision:
    outcome: Entry | NoWin | UntunableError | DispatchError
    disqualified: Sequence[tuple[Trial, Failure]] = ()
    seconds: float = 0.0
    over_default: Scores | NotStored | None = None  # of a win over a start spec


def decide(
    workspace: Workspace, benchmarks: Sequence[Benchmark], finalists: Sequence[Trial]
) -> Decision:
    """Any thread may call it."""
    if not finalists:
        return Decision(NoWin())
    plan, measurer, start = workspace.plan, workspace.measurer, time.monotonic()
    checks, (lead, *others) = plan.checks, benchmarks
    in_model = functools.partial(failure_in_model, measurer.builder.kernels, plan.inventory.models)
    try:
        # The finalists have seen the first benchmark's inputs, and no other's.
        with (
            measurer.redraw(lead, replace(checks, seed=checks.seed + 1)) as fresh,
            OtherSizes(measurer, checks) as sizes,
        ):
            finals = Finals(measurer, [fresh, *others], checks.seed, in_model, sizes.race)
            outcome = finals.decide(finalists)
    except (UntunableError, DispatchError) as error:
        return Decision(error, seconds=time.monotonic() - start)
    to_store = None
    if isinstance(outcome, Entry) and plan.start_spec and not workspace.are_pieces:
        harnesses = {benchmark.dispatch: benchmark.harness for benchmark in benchmarks}
        spec = render_spec([outcome.for_spec()])
        to_store = over_default(measurer, checks, outcome.scores, spec, harnesses)
    return Decision(outcome, finals.disqualified, time.monotonic() - start, to_store)


def conclude(records: Records, search: TaskSearch, decision: Decision) -> TaskResult:
    history = search.history
    for trial, failure in decision.disqualified:
        history.disqualify(trial, failure)
    if isinstance(decision.outcome, DefaultError) and (fallback := _fallback_trial(search)):
        history.disqualify(fallback, decision.outcome.failure)
    failures = count_failures(history.trials)
    stats = SearchStats(len(history), len(history.reused), failures, search.seconds)
    return _result(records, search, decision).with_search(stats)


def _result(records: Records, search: TaskSearch, decision: Decision) -> TaskResult:
    setup, trials, outcome = search.setup, search.history.trials, decision.outcome
    defaults_us = {benchmark.dispatch: benchmark.default_us for benchmark in setup.benchmarks}
    verdicts = filter(None, map(records.witness.wrong_defaults.get, defaults_us))
    fault, trial = setup.fault or next(verdicts, ""), _fallback_trial(search)
    fallback = _as_entry(trial, setup.benchmarks) if trial and trial.time_us else None
    notes = [f"{fault}; a config that is right takes its place"] if fault else []
    if isinstance(outcome, Entry):
        entry = replace(outcome, fallback=fallback or outcome) if fault else outcome
        return _won(records, entry, decision, notes)
    if fallback:  # whatever became of the finals, the default must not come back
        if isinstance(outcome, Exception):
            notes.append(f"its finals failed ({outcome})")
        return _won(records, fallback.as_fallback(), decision, notes)
    if trial:
        failure = f"{trial.status}: {trial.detail}"
        outcome = DispatchError(f"{fault}, and its fallback failed in the finals ({failure})")
    if isinstance(outcome, Exception):
        return TaskResult.of_error(defaults_us, outcome)
    if all(trial.time_us is None for trial in trials):
        return TaskResult.default_kept(defaults_us, _why_all_failed(trials[0]))
    records.forget_beaten_wins(defaults_us)
    return TaskResult.default_kept(defaults_us, outcome.reason)


def _won(records: Records, entry: Entry, decision: Decision, notes: Sequence[str]) -> TaskResult:
    to_store = entry.scores if records.races_default else decision.over_default
    if isinstance(to_store, NotStored):
        notes = [*notes, to_store.note]
    elif to_store:
        records.save_win(entry.trial, to_store)
    return TaskResult.won(entry, "; ".join(notes))


def _fallback_trial(search: TaskSearch) -> Trial | None:
    return search.trial_of(search.setup.fallback) if search.setup.fallback else None


def _as_entry(fallback: Trial, benchmarks: Sequence[Benchmark]) -> Entry:
    """It is these benchmarks' default, and so gains nothing."""
    scores = {}
    for benchmark in benchmarks:
        timings = Timings(benchmark.default_us, benchmark.default_us)
        scores[benchmark.dispatch] = Score(timings, benchmark.default.digest)
    return Entry(fallback, scores)


def _why_all_failed(first: Trial) -> str:
    advice = "; --retry-failed tries them again" if first.status in TRANSIENT_CAUSES else ""
    return f"every candidate failed (trial {first.id}, {first.status}: {first.detail}){advice}"
