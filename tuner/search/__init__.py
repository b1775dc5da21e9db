"""Ask and tell over an Optuna study, with several trials in flight."""

import math
import threading

import optuna
from optuna.trial import TrialState

from candidates.space import Knobs, Space
from tuner.search.sampler import RANK, SurrogateSampler
from tuner.search.warm_start import WarmStart

_FIRST_IN_FLIGHT = 4
_RESULTS_PER_PENDING = 2
_MIN_GAIN = 2.0  # over the square of the trials: a gain that no surrogate can yet rule out
_LOOKAHEAD = 4  # what all further trials gain, over what the next may be expected to
_VERBOSITY = threading.Lock()  # Optuna's is the whole process's


class Search:
    """Proposes each point of a space at most once, by its rank."""

    def __init__(self, space: Space, seed: int, warm_start: WarmStart = list) -> None:
        self._space = space
        self._sampler = SurrogateSampler(space, seed, warm_start)
        with _VERBOSITY:
            verbosity = optuna.logging.get_verbosity()  # the calling program's
            optuna.logging.set_verbosity(optuna.logging.ERROR)
            self._study = optuna.create_study(sampler=self._sampler)
            optuna.logging.set_verbosity(verbosity)
        self._tried: set[int] = set()
        self._in_flight: dict[int, optuna.Trial] = {}
        self._bests_us: list[float] = []  # after each result
        self._has_planned = False

    @property
    def has_room(self) -> bool:
        """Trials that start together cannot learn from one another, so at first few do."""
        most = max(_FIRST_IN_FLIGHT, len(self._bests_us) // _RESULTS_PER_PENDING)
        return len(self._in_flight) < most

    @property
    def further_gain(self) -> float:
        """The share of the best time that more trials may be expected to save.

        The surrogate can be too sure of itself, so it is at least what the later half have saved.
        """
        if not (count := len(self._bests_us)) or math.isinf(self._bests_us[-1]):
            return 1
        if not self._has_planned and len(self._tried) < len(self._space):
            self._sampler.plan(self._study)
            self._has_planned = True
        lately = 1 - self._bests_us[-1] / self._bests_us[(count - 1) // 2]
        predicted = _LOOKAHEAD * self._sampler.expected_gain
        return min(max(predicted, lately, _MIN_GAIN / count**2), 1)

    def remember(self, rank: int, time_us: float | None) -> None:
        """Adds the result of an earlier run."""
        trial = optuna.trial.create_trial(
            state=trial_state(time_us),
            value=time_us,
            params=dict(self._space.knobs_at(rank)),
            distributions=self._sampler.distributions,
            user_attrs={RANK: rank},
        )
        self._study.add_trial(trial)
        self._tried.add(rank)
        self._note(time_us)

    def suggest(self, knobs: Knobs) -> bool:
        """Makes this point the next, if the space has it and it is untried."""
        rank = self._space.rank_of(knobs)
        if rank is None or rank in self._tried:
            return False
        self._sampler.put_first(rank)
        self._has_planned = True
        return True

    def ask(self) -> int:
        """The space must have an untried point."""
        trial = self._study.ask(self._sampler.distributions)
        rank = self._space.rank_of(trial.params)
        assert rank is not None, "the sampler left the space"
        trial.set_user_attr(RANK, rank)
        self._in_flight[rank] = trial
        self._tried.add(rank)
        self._has_planned = True
        return rank

    def tell(self, rank: int, time_us: float | None) -> None:
        """A time of None is a failure."""
        self._study.tell(self._in_flight.pop(rank), time_us, trial_state(time_us))
        self._note(time_us)

    def _note(self, time_us: float | None) -> None:
        self._bests_us.append(min([time_us or math.inf, *self._bests_us[-1:]]))


def trial_state(time_us: float | None) -> TrialState:
    return TrialState.FAIL if time_us is None else TrialState.COMPLETE
