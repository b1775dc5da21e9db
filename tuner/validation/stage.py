"""Drops a run's entries until its spec holds. Dropping one must not bring back a broken default."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from candidates.errors import UntunableError
from tuner.errors import DefaultError, DispatchError
from tuner.program.dispatch import Dispatch
from tuner.results.entry import Choice, Entry, spec_of
from tuner.results.run import ModelResult
from tuner.validation.builds import Builds, Kept
from tuner.validation.end_to_end import EndToEnd, without_result
from tuner.validation.proof import Fault, Faults, Proof
from tuner.workspace.workspace import Workspace

# How many times as long as its front end a model takes to lower, to compile from there, and to run.
_LOWERING, _COMPILING, _RUNNING = 2, 1.2, 3


def validation_s(workspace: Workspace) -> float:
    """About how long `validate` will take."""
    plan, options = workspace.plan, workspace.options
    front_ends_s = [model.front_end_s for model in plan.inventory.models]
    lowering = 0 if workspace.measurer.runner.policy.overlaps else _LOWERING
    running = 0 if options.no_model_run else _RUNNING
    front_end_s = max(*front_ends_s, sum(front_ends_s) / options.jobs)
    return 1 + front_end_s * (lowering + _COMPILING + running)


def validate(
    workspace: Workspace,
    choices: Sequence[Choice],
    *,
    recalled: Collection[Choice | None],
    broken: Collection[Dispatch],
) -> "Validation":
    """Proves the spec, runs the models with it, and drops what fails, from the store too.

    The `recalled` choices are an earlier run's, and the `broken` dispatches' defaults do not
    compile in their models. A `KeyboardInterrupt` interrupts the budget and ends it at once.
    """
    validation = Validation(workspace, choices)
    with workspace.budget.catching_interrupts():
        validation.screen(broken)
        while not validation.is_proven:
            validation.is_proven = validation.prove(recalled)
    return validation


class Validation:
    """What is known of a spec so far. It starts with every choice kept, and nothing proven."""

    def __init__(self, workspace: Workspace, choices: Sequence[Choice]) -> None:
        self._workspace, self._progress = workspace, workspace.progress
        self._models = [model for model in workspace.plan.inventory.models if model.source.is_model]
        self._to_run = [] if workspace.options.no_model_run else self._models
        self._results: Sequence[ModelResult] = ()
        # What the spec holds for each choice: itself, its fallback, or nothing.
        self._in_spec: dict[Choice, Choice | None] = {choice: choice for choice in choices}
        self.dropped: Faults = {}
        self.is_proven = False

    @property
    def kept(self) -> Kept:
        return tuple(filter(None, self._in_spec.values()))

    @property
    def models(self) -> Sequence[ModelResult]:
        if self._workspace.budget.interrupted and not self._results:
            return without_result(self._to_run, "not run: the run was interrupted")
        return self._results

    def screen(self, broken: Collection[Dispatch]) -> None:
        """Drops what passed a reference in doubt, and makes fallbacks for broken defaults."""
        records = self._workspace.records
        for choice in self.kept:
            doubts = map(records.witness.doubted_references.get, choice.scores)
            is_wrong = any(map(records.has_wrong_default, choice.scores))
            is_broken = is_wrong or any(dispatch in broken for dispatch in choice.scores)
            if doubt := next(filter(None, doubts), None):
                self._drop(choice, Fault(doubt))
            elif isinstance(choice, Entry) and is_broken and not choice.fallback:
                self._in_spec[choice] = choice.as_fallback()

    def prove(self, recalled: Collection[Choice | None]) -> bool:
        """False if the fallbacks have changed, and with them the baseline of every build."""
        if not self.kept:
            return True
        self._progress.stage("compiling the input with the spec, to prove that it applies")
        workspace, models = self._workspace, self._models
        to_run = [] if workspace.budget.interrupted else self._to_run
        builds = Builds(workspace.measurer.builder, self.kept, [model.source for model in to_run])
        for model in models:  # the longest compiles go first
            builds.start(model.source, self.kept)
        proof = Proof(builds, workspace.front_end, [model.source for model in models])
        with ExitStack() as stack:
            setting = workspace.plan, workspace.measurer.runner, builds
            runs = [stack.enter_context(closing(EndToEnd(*setting, model))) for model in to_run]
            while (kept := self.kept) and (faults := proof.faults(kept) or self._run(runs, kept)):
                changes = [
                    (choice in recalled and self._keep(choice)) or self._drop(choice, fault)
                    for choice, fault in faults.items()
                ]
                if any(changes):
                    return False
        if not kept:
            note = "every entry was dropped, so there is nothing to compare"
            self._results = without_result(to_run, note)
        return True

    def _run(self, runs: Sequence[EndToEnd], kept: Kept) -> Faults:
        results: list[ModelResult] = []
        for run in runs:
            self._progress.stage("running the model with and without the spec")
            found, faults = run.check(kept)
            if faults := _sparing_fallbacks(faults):
                return faults
            results += found
        self._results = [replace(result, saved_ms=_saved_ms(result, kept)) for result in results]
        return {}

    def _keep(self, choice: Choice) -> bool:
        """A recalled entry that is right becomes a fallback, if its default proves broken."""
        if not (isinstance(choice, Entry) and _is_needed(self._workspace, choice)):
            return False
        self._progress.stage(f"keeping {choice.name}: it is right, and its default is not")
        self._in_spec[choice] = choice.as_fallback()
        return True

    def _drop(self, choice: Choice, fault: Fault) -> bool:
        """Whether that changes the fallbacks."""
        original = next(old for old, new in self._in_spec.items() if new is choice)
        successor = None
        if choice.fallback and not choice.is_own_fallback:
            successor = choice.fallback.as_fallback()
            fault = replace(fault, reason=f"{fault.reason}; its fallback stays")
        self._progress.stage(f"dropping {choice.name}: {fault.reason}")
        self._workspace.records.drop(choice, successor)
        self._in_spec[original], self.dropped[original] = successor, fault
        return bool(choice.fallback)


def _saved_ms(result: ModelResult, kept: Kept) -> float:
    """By the dispatches' own times."""
    # A rewrite comes after its dispatches' own entry, and takes its place.
    scores = dict(pair for choice in kept for pair in choice.scores.items())
    return sum(won.saved_us(dispatch, result.invocation) for dispatch, won in scores.items()) / 1000


def _sparing_fallbacks(faults: Faults) -> Faults:
    """The model's baseline has the fallbacks too, so they are the last to be suspected."""
    others = {choice: fault for choice, fault in faults.items() if not choice.is_own_fallback}
    return others or {choice: fault for choice, fault in faults.items() if fault.is_defect}


def _is_needed(workspace: Workspace, entry: Entry) -> bool:
    """Whether it is right on all its dispatches, and the default of one of them is broken."""
    measurer, spec, is_needed = workspace.measurer, spec_of([entry]), False
    try:
        for dispatch in entry.scores:
            with measurer.draw(dispatch, workspace.plan.checks) as drawn:
                try:
                    with measurer.benchmark(drawn):
                        pass
                except DefaultError:
                    is_needed = True
                with measurer.benchmark(drawn, spec):
                    pass
    except (UntunableError, DispatchError):
        return False
    return is_needed
