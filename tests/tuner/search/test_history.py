"""Which stored trials a search reuses."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.paths import DATA
from tests.support.programs import space_of
from tests.support.stores import CONDITIONS, DB, TRIAL, execute
from tuner.failures import Cause, Failure
from tuner.results.timings import Timings
from tuner.results.trial import Score
from tuner.search.history import History
from tuner.store import Store

pytestmark = pytest.mark.slow


def test_a_trial_whose_knobs_have_changed_meaning_is_not_reused():
    space = space_of("gemm:32x64x16,f32,nn")
    current, other = space.candidate(4), space.candidate(5)
    with Store(DB) as store:
        dispatch_id = store.register("x", CONDITIONS)
        store.save(dispatch_id, replace(TRIAL, knobs=current.knobs, config=current.config))
        store.save(dispatch_id, replace(TRIAL, knobs=other.knobs, config="an older lowering"))
        store.save(dispatch_id, TRIAL)
        assert list(History(store, dispatch_id, space).reused) == [4]


@pytest.mark.parametrize("cause", Cause)
def test_only_failures_that_may_pass_are_retried(cause):
    space = space_of("gemm:32x64x16,f32,nn")
    sound = replace(TRIAL, knobs=space.knobs_at(0), config=space.candidate(0).config)
    with Store(DB) as store:
        dispatch_id = store.register("x", CONDITIONS)
        history = History(store, dispatch_id, space)
        history.add(sound)
        store.save_win(dispatch_id, history.trials[0], Score(Timings(2, 1), "ab"))
        history.disqualify(history.trials[0], Failure(cause, "in the finals"))
        assert (history.fastest(8), store.win(dispatch_id)) == ([], None)

        assert len(History(store, dispatch_id, space)) == 1
        retrying = History(store, dispatch_id, space, retry_failed=True)
        assert len(retrying) == (cause in (Cause.COMPILE_ERROR, Cause.WRONG_RESULT, Cause.INEXACT))
        retrying.add(sound)
        assert bool(retrying.fastest(8)) == (cause is not Cause.WRONG_RESULT)


@pytest.mark.parametrize(
    ("detail", "is_doubted"),
    [
        ("1 elements differ from the reference", True),
        ("as trial 7", True),
        ("in the finals, on x: 3 elements differ between runs 1 and 9 on the same inputs", False),
    ],
)
def test_what_the_reference_of_format_5_called_wrong_is_kept_and_tried_again(detail, is_doubted):
    space = space_of("gemm:32x64x16,f32,nn")
    sound = replace(TRIAL, knobs=space.knobs_at(0), config=space.candidate(0).config)
    execute((DATA / "store_format_5.sql").read_text())
    with closing(sqlite3.connect(DB)) as connection, connection:
        connection.execute(
            "UPDATE trials SET status = 'wrong-result', knobs = ?, config = ?, detail = ? "
            "WHERE time_us IS NULL",
            [json.dumps(sound.knobs), sound.config, detail],
        )
    with Store(DB) as store:
        assert (store.trials(1)[1].status, store.trials(1)[1].detail) == ("wrong-result", detail)
        assert not store.has_wrong_default(store.dispatch(1).conditions)
        history = History(store, 1, space)
        assert (0 in history.reused) != is_doubted
        history.add(sound)
        assert len(history.fastest(8)) == is_doubted
        history.disqualify(sound, Failure(Cause.WRONG_RESULT, detail))  # by today's reference
        history.add(sound)
        assert 0 in History(store, 1, space).reused and not history.fastest(8)
