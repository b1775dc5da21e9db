"""The steps of tuning one group of dispatches that touch the store: before and after its search."""

import functools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from candidates.errors import UntunableError
from candidates.spec.writer import render_spec
from tuner.compiler.in_model import failure_in_model
from tuner.errors import DefaultError, DispatchError
from tuner.failures import TRANSIENT_CAUSES, Failure
from tuner.measure.benchmark import Benchmark
from tuner.measure.measurer import Measurer
from tuner.measure.reference import Checks
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Found
from tuner.results.entry import Choice, Entry, RewriteEntry, spec_of
from tuner.results.run import SearchStats, TaskResult
from tuner.results.timings import Timings
from tuner.results.trial import Score, Trial, count_failures
from tuner.search import Search
from tuner.search.history import History, standing_trials
from tuner.search.warm_start import features_of, similar_results
from tuner.store import Piece, Store, StoredRewrite
from tuner.store.restore import why_refused, why_refused_for
from tuner.tuning.campaign import Campaign, Prepared
from tuner.tuning.finals import Finals, NoWin
from tuner.tuning.other_sizes import OtherSizes
from tuner.tuning.over_default import NotStored, Scores, over_default
from tuner.tuning.previous_best import PreviousBest
from tuner.workspace.plan import Plan
from tuner.workspace.run_log import RunLog


@dataclass(frozen=True)
class Decision:
    outcome: Entry | NoWin | UntunableError | DispatchError
    disqualified: list[tuple[Trial, Failure]] = field(default_factory=list)
    seconds: float = 0.0
    over_default: Scores | NotStored | None = None  # of a win over a start spec


@dataclass(frozen=True)
class GroupTuner:
    """Only the thread that opened the store may call it."""

    plan: Plan
    options: Options
    measurer: Measurer
    checks: Checks
    timer: str
    store: Store
    are_pieces: bool = False  # of rewrites, whose wins mean nothing without those
    previous_best: PreviousBest | None = None  # with them, a search tries the earlier winner alone

    def recall(self, group: Sequence[Dispatch]) -> TaskResult | None:
        """The win that an earlier run confirmed on every dispatch of this group, if one did."""
        wins = {each: win for each in group if (win := self.store.win(self._id(each)))}
        if len(wins) < len(group) or len({trial.config for trial, _ in wins.values()}) > 1:
            return None
        winner = wins[group[0]][0]
        refusal = why_refused_for(group[0].problem, winner.config, self.plan.allowed)
        if refusal or not self._races_default:
            return None
        entry = Entry(winner, {each: score for each, (_, score) in wins.items()})
        trials = self.store.trials(self._id(group[0]))
        result = TaskResult.won(entry).recalled()
        return result.with_search(SearchStats(len(trials), len(trials), count_failures(trials)))

    def has_wrong_default(self, dispatch: Dispatch) -> bool:
        """As this run found or, unless it has checked that default itself, an earlier one."""
        return dispatch in self.measurer.reference.witness.condemned or (
            self.measurer.builder.start_spec is None
            and self.store.has_wrong_default(self.plan.conditions(dispatch, self.timer))
        )

    def note_verdicts(self, group: Iterable[Dispatch]) -> None:
        """Stores what the witness found, for a run that does not get as far as these."""
        for dispatch in group:
            if dispatch in self.measurer.reference.witness.condemned:
                self._mark_default(dispatch, is_wrong=True)
            elif (
                dispatch in self.measurer.reference.witness.disputed
            ):  # its wins passed a reference in doubt
                self._mark_default(dispatch, is_wrong=False)
                self.forget([dispatch])
                self.forget_rewrite([dispatch])

    def failed_configs(self, group: Sequence[Dispatch]) -> set[str]:
        trials = standing_trials(self.store, self._id(group[0]), self.options.retry_failed)
        return {each.config for each in trials if each.time_us is None}

    def drop(self, entry: Choice, fallback: Entry | None) -> None:
        """Or `export` would bring the entry back. A fallback takes its place there too."""
        (self.forget if isinstance(entry, Entry) else self.forget_rewrite)(entry.scores)
        if fallback and self._races_default:
            self._save(fallback.trial, fallback.scores)

    def forget(self, group: Iterable[Dispatch]) -> None:
        if not self.are_pieces:
            for dispatch in group:
                self.store.forget_win(self._id(dispatch))

    def recall_rewrites(self, group: Sequence[Dispatch]) -> dict[Dispatch, StoredRewrite]:
        """Those that earlier runs confirmed, and none has undone."""
        found = {each: self.store.rewrite(self._id(each)) for each in group}
        return {d: each for d, each in found.items() if each and self._races_default}

    def save_rewrite(self, rewrite: RewriteEntry, over_default: Scores) -> None:
        spec = spec_of([rewrite], [], None)
        tuned = {
            piece.ir: Piece(self.store.dispatch(self._id(piece)), entry.trial, score)
            for entry in rewrite.entries
            for piece, score in entry.scores.items()
        }
        for dispatch, score in over_default.items():
            launched = rewrite.launched[dispatch].pieces
            pieces = {each.ir: Piece(self.store.dispatch(self._id(each))) for each in launched}
            stored = StoredRewrite(rewrite.method.label, (*(pieces | tuned).values(),), spec, score)
            self.store.save_rewrite(self._id(dispatch), stored)

    def forget_rewrite(self, group: Iterable[Dispatch]) -> None:
        for dispatch in group:
            self.store.forget_rewrite(self._id(dispatch))

    def begin(self, prepared: Prepared) -> Campaign:
        lead, space, options = prepared.benchmarks[0].dispatch, prepared.space, self.options
        key, features = self._id(lead), features_of(lead.problem)
        self.store.set_features(key, features)
        for each in prepared.benchmarks:
            self._mark_default(
                each.dispatch, each.dispatch in self.measurer.reference.witness.condemned
            )
        history = History(self.store, key, space, options.retry_failed)
        search = Search(
            space, options.seed, functools.partial(similar_results, self.store, key, features)
        )
        campaign = Campaign(prepared, history, search, self.trial_limit)
        if self.previous_best:
            knobs = self.previous_best.knobs_of([each.dispatch for each in prepared.benchmarks])
            is_untried = knobs is not None and search.suggest(knobs)
            campaign.limit = max(len(history) + is_untried, 1)
        return campaign

    def finals_for(self, campaign: Campaign) -> Callable[[], Decision]:
        """What it returns may run on any thread."""
        return functools.partial(self._decide, campaign.prepared, campaign.finalists())

    def conclude(self, campaign: Campaign, decision: Decision) -> TaskResult:
        history = campaign.history
        for trial, failure in decision.disqualified:
            history.disqualify(trial, failure)
        if isinstance(decision.outcome, DefaultError) and campaign.fallback:
            history.disqualify(campaign.fallback, decision.outcome.failure)
        failures = count_failures(history.trials)
        effort = SearchStats(len(history), len(history.reused), failures, campaign.seconds)
        return self._result(campaign, decision).with_search(effort)

    @property
    def run_log(self) -> RunLog:
        return RunLog(self.store, self.plan, self.timer)

    @property
    def trial_limit(self) -> int | None:
        if self.options.trials or self.options.time:
            return self.options.trials
        return self.measurer.runner.policy.trials

    @property
    def _races_default(self) -> bool:
        """Whether a group's finals say what a stored win does: how it fares by IREE's default."""
        return self.measurer.builder.start_spec is None and not self.are_pieces

    def _decide(self, prepared: Prepared, finalists: Sequence[Trial]) -> Decision:
        if not finalists:
            return Decision(NoWin())
        start, (lead, *others) = time.monotonic(), prepared.benchmarks
        disqualified: list[tuple[Trial, Failure]] = []
        in_model = functools.partial(
            failure_in_model, self.measurer.builder.kernels, self.plan.inventory.models
        )
        outcome: Entry | NoWin | UntunableError | DispatchError
        try:
            # The finalists have seen the first benchmark's inputs, and no other's.
            with (
                self.measurer.redraw(
                    lead, replace(self.checks, seed=self.checks.seed + 1)
                ) as fresh,
                OtherSizes(self.measurer, self.checks) as sizes,
            ):
                finals = Finals(
                    self.measurer, [fresh, *others], self.checks.seed, in_model, sizes.race
                )
                outcome, disqualified = finals.decide(finalists), finals.disqualified
        except (UntunableError, DispatchError) as error:
            outcome = error
        to_store = None
        if isinstance(outcome, Entry) and self.measurer.builder.start_spec and not self.are_pieces:
            to_store = self._over_default(outcome, prepared.benchmarks)
        return Decision(outcome, disqualified, time.monotonic() - start, to_store)

    def _over_default(self, entry: Entry, benchmarks: Sequence[Benchmark]) -> Scores | NotStored:
        harnesses = {each.dispatch: each.harness for each in benchmarks}
        spec = render_spec([entry.for_spec()])
        return over_default(self.measurer, self.checks, entry.scores, spec, harnesses)

    def _result(self, campaign: Campaign, decision: Decision) -> TaskResult:
        benchmarks, history, outcome = (
            campaign.prepared.benchmarks,
            campaign.history,
            decision.outcome,
        )
        defaults = {benchmark.dispatch: benchmark.default_us for benchmark in benchmarks}
        repair, fallback = campaign.prepared.repair, _fallback_of(campaign)
        verdicts = filter(None, map(self.measurer.reference.witness.condemned.get, defaults))
        fault = repair.fault if repair else next(verdicts, "")
        notes = [f"{fault}; a config that is right stands in for it"] if fault else []
        if isinstance(outcome, Entry):
            entry = replace(outcome, fallback=fallback or outcome) if fault else outcome
            return self._won(entry, decision, notes)
        if fallback:  # whatever became of the finals, the default must not come back
            notes += [f"its finals failed ({outcome})"] * isinstance(outcome, Exception)
            return self._won(fallback.as_fallback(), decision, notes)
        if repair and campaign.fallback:
            failure = f"{campaign.fallback.status}: {campaign.fallback.detail}"
            outcome = DispatchError(f"{fault}, and its fallback failed in the finals ({failure})")
        if isinstance(outcome, Exception):
            return TaskResult.of_error(defaults, outcome)
        if all(trial.time_us is None for trial in history.trials):
            return TaskResult.default_kept(defaults, _why_all_failed(history))
        if self._races_default:
            self.forget(filter(self._could_race_its_win, defaults))
        return TaskResult.default_kept(defaults, outcome.reason)

    def _won(self, entry: Entry, decision: Decision, notes: Sequence[str]) -> TaskResult:
        to_store = entry.scores if self._races_default else decision.over_default
        if isinstance(to_store, NotStored):
            notes = [*notes, to_store.note]
        elif to_store:
            self._save(entry.trial, to_store)
        return TaskResult.won(entry, "; ".join(notes))

    def _save(self, trial: Trial, scores: Scores) -> None:
        for dispatch, score in scores.items():
            self.store.save_win(self._id(dispatch), trial, score)

    def _mark_default(self, dispatch: Dispatch, is_wrong: bool) -> None:
        if self.measurer.builder.start_spec is None:
            self.store.mark_default(self._id(dispatch), is_wrong)

    def _could_race_its_win(self, dispatch: Dispatch) -> bool:
        """A run without recipes, say, tells nothing about a stored one."""
        win = self.store.win(self._id(dispatch))
        return not (win and why_refused(win[0].config, self.plan.allowed))

    def _id(self, dispatch: Found) -> int:
        return self.run_log.id_of(dispatch)


def _fallback_of(campaign: Campaign) -> Entry | None:
    """Unless it has failed since it was chosen."""
    trial, benchmarks = campaign.fallback, campaign.prepared.benchmarks
    if trial is None or trial.time_us is None:
        return None
    times = ((each.dispatch, each.default_us, each.default.digest) for each in benchmarks)
    return Entry(
        trial, {dispatch: Score(Timings(us, us), digest) for dispatch, us, digest in times}
    )


def _why_all_failed(history: History) -> str:
    first = history.trials[0]
    advice = "; --retry-failed tries them again" if first.status in TRANSIENT_CAUSES else ""
    return f"every candidate failed (trial {first.id}, {first.status}: {first.detail}){advice}"
