"""Finds the inputs' dispatches, and ranks them by their estimated cost or their measured time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tuner.extraction.shortlist import Shortlist, estimate
from tuner.measure.profile import Profile, Rates, measure_profile
from tuner.options import Options
from tuner.program.dispatch import Found, Inventory, Model
from tuner.results.progress import Progress
from tuner.workspace.plan import make_plan


@dataclass(frozen=True)
class Listing:
    target: str
    inventory: Inventory
    tunable: Sequence[Found]  # ranked, if they were measured or there is a --top
    top: int | None
    rates: Mapping[Found, Rates]  # the largest share first
    failures: Mapping[Found, str]  # to measure


def list_dispatches(
    inputs: Sequence[str],
    options: Options,
    to_measure: bool,
    progress: Progress,
    should_stop: Callable[[], bool] = lambda: False,
) -> Listing:
    # Only a measurement needs a program for each shape of a file.
    shortlist = Shortlist(None if to_measure else 0)
    with make_plan(inputs, options, to_measure, shortlist=shortlist) as plan:
        inventory, profile = plan.inventory, Profile(plan.target)
        everything = inventory.everything
        if to_measure:
            progress.stage(f"Measuring {len(everything)} dispatches on {plan.devices[0].label}.")
            with plan.open_measurer(options, progress.stage) as measurer:
                measurer.runner.open()
                profile = measure_profile(
                    measurer, everything, plan.target, options.seed, should_stop
                )
    rates = dict(sorted(profile.rates(everything).items(), key=lambda pair: -pair[1].share))
    tunable = [*inventory.dispatches, *map(estimate, plan.deferred)]
    if to_measure:
        tunable.sort(key=lambda found: -rates[found].share if found in rates else 0)
    elif options.top:
        tunable.sort(key=lambda found: -found.cost)
    return Listing(plan.toolchain.target, inventory, tunable, options.top, rates, profile.failures)


def describe_models(models: Sequence[Model]) -> Iterator[str]:
    """What the user should know of how their inputs were read."""
    for model in models:
        if model.source.note:
            yield model.source.note
        for invocation in model.invocations:
            if invocation.dims:
                yield f"{model.source.name}: sizes for {invocation.label}"
    if any(model.uses_default_sizes for model in models):
        yield "These are default sizes. Name those that matter to you with --dim."
