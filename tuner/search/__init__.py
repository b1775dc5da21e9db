"""Batched ask and tell over an Optuna study."""

import optuna
from optuna.trial import TrialState

from candidates.space import Candidate, Knobs, Space
from tuner.search.sampler import RANK, SurrogateSampler, knob_distributions


class Search:
    """Proposes each point of a space at most once."""

    def __init__(self, space: Space, batch_size: int, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space = space
        self._distributions = knob_distributions(space)
        self._sampler = SurrogateSampler(space, batch_size, seed)
        self._study = optuna.create_study(sampler=self._sampler)
        self._tried: set[int] = set()
        self._in_flight: dict[int, optuna.Trial] = {}

    def remember(self, rank: int, time_us: float | None) -> None:
        """Adds the result of an earlier run."""
        trial = optuna.trial.create_trial(
            state=_state(time_us),
            value=time_us,
            params=dict(self._space.knobs_at(rank)),
            distributions=self._distributions,
            user_attrs={RANK: rank},
        )
        self._study.add_trial(trial)
        self._tried.add(rank)

    def suggest(self, knobs: Knobs) -> bool:
        """Makes this point the next, if the space has it and it is untried."""
        rank = self._space.rank_of(knobs)
        if rank is None or rank in self._tried:
            return False
        self._sampler.put_first(rank)
        return True

    def ask(self) -> Candidate:
        """The next candidate. The space must have an untried point."""
        trial = self._study.ask(self._distributions)
        rank = self._space.rank_of(trial.params)
        assert rank is not None, "the sampler left the space"
        trial.set_user_attr(RANK, rank)
        self._in_flight[rank] = trial
        self._tried.add(rank)
        return self._space.candidate(rank)

    def tell(self, candidate: Candidate, time_us: float | None) -> None:
        """A time of None is a failure."""
        self._study.tell(self._in_flight.pop(candidate.rank), time_us, _state(time_us))


def _state(time_us: float | None) -> TrialState:
    return TrialState.FAIL if time_us is None else TrialState.COMPLETE
