"""Checks the defaults that a run has left unchecked, once IREE has got any of them wrong.

A miscompile spoils a whole kind of op, and one wrong kernel spoils the model. So this goes on
beyond `--time` and outside `--top`.
"""

import functools
from collections.abc import Sequence
from contextlib import suppress

from candidates.errors import UntunableError
from tuner.errors import DispatchError
from tuner.program.dispatch import Dispatch
from tuner.workspace.workspace import Workspace


def wrong_among(workspace: Workspace, unchecked: Sequence[Dispatch]) -> list[Dispatch]:
    """Only the dispatches of models count."""
    plan, measurer = workspace.plan, workspace.measurer
    is_wrong = workspace.records.has_wrong_default
    rest = [dispatch for dispatch in unchecked if dispatch.is_in_model]
    if not (rest and any(map(is_wrong, plan.inventory.dispatches))):
        return []
    workspace.progress.stage(f"a default is wrong, so checking {len(rest)} more dispatches")

    def check(dispatch: Dispatch) -> None:
        with suppress(UntunableError, DispatchError), measurer.prepare(dispatch, plan.checks):
            pass  # the witness keeps its verdict

    unknown = (dispatch for dispatch in rest if not is_wrong(dispatch))
    for job in [measurer.submit(functools.partial(check, dispatch)) for dispatch in unknown]:
        job.result()
    return list(filter(is_wrong, rest))
