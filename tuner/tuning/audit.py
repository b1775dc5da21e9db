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
from tuner.results.progress import Progress
from tuner.tuning.group_tuning import GroupTuner


def wrong_among(tuner: GroupTuner, rest: Sequence[Dispatch], progress: Progress) -> list[Dispatch]:
    """`rest` are the dispatches that have no verdict. Only those of models count."""
    rest = [each for each in rest if any(site.source.is_model for site in each.sites)]
    if not (rest and any(map(tuner.has_wrong_default, tuner.plan.inventory.dispatches))):
        return []
    progress.stage(f"a default is wrong, so checking those of {len(rest)} more dispatches")

    def check(dispatch: Dispatch) -> None:
        with (
            suppress(UntunableError, DispatchError),
            tuner.measurer.prepare(dispatch, tuner.checks),
        ):
            pass  # the witness keeps its verdict

    unknown = (each for each in rest if not tuner.has_wrong_default(each))
    for chore in [tuner.measurer.submit(functools.partial(check, each)) for each in unknown]:
        chore.result()
    return list(filter(tuner.has_wrong_default, rest))
