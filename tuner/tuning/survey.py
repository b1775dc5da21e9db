"""Looks over the models before any search: where their time goes, and what does not compile."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tuner.compiler.applied_configs import failure_in_model
from tuner.measure.profile import Profile, measure_profile
from tuner.program.dispatch import Dispatch
from tuner.workspace.workspace import Workspace


@dataclass(frozen=True)
class Survey:
    profile: Profile
    # Why a default does not compile within its model.
    compile_faults: Mapping[Dispatch, str] = field(default_factory=dict)


def survey_models(workspace: Workspace) -> Survey:
    plan, budget, measurer = workspace.plan, workspace.budget, workspace.measurer
    builder, dispatches = measurer.builder, plan.inventory.dispatches
    models = [model for model in plan.inventory.models if model.source.is_model]
    own = [found for found in plan.inventory.everything if found.is_in_model]
    if not own:
        return Survey(Profile(plan.target))
    workspace.progress.stage(f"measuring {len(own)} dispatches")
    splits = [builder.pool.submit(model.executables) for model in models]
    seed = workspace.options.seed
    profile = measure_profile(measurer, own, plan.target, seed, lambda: budget.is_spent)
    for split in splits:
        split.result()

    def fault_of(dispatch: Dispatch) -> str | None:
        if budget.is_spent:
            return None
        failure = failure_in_model(builder.kernels, models, dispatch, plan.start_spec)
        return None if failure is None else f"{builder.baseline} does not compile ({failure})"

    faults = zip(dispatches, builder.pool.map(fault_of, dispatches), strict=True)
    if measurer.runner.policy.overlaps:
        for model in models:  # for the proof, beside the searches
            builder.lowered(model.source)
    return Survey(profile, {dispatch: fault for dispatch, fault in faults if fault})
