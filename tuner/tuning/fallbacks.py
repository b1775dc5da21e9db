"""The order in which configs are tried in place of a default that is broken."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from candidates.space import PIPELINE, Candidate, Knobs, Space
from candidates.space.points import Column
from candidates.spaces import direct, simt
from candidates.spaces.recipes import is_recipe

Item = TypeVar("Item")

_TRIES = 10  # in each pipeline
# The knobs that send a config down another path through its pipeline.
_FORM = ("convolution", "intrinsic", "promote", "misaligned", "edges")


def fallbacks(space: Space, failed: Collection[str] = ()) -> Iterator[Candidate]:
    """Pipelines take turns, and so do the forms within each, as a bug tends to spoil a whole one.

    A gain is measured against the fallback, so those that are most like the default go first.
    """
    pipelines = _split(space, np.arange(len(space)), [PIPELINE])
    pipelines.sort(key=lambda ranks: _unlikeness(space.knobs_at(ranks[0])))

    def tries(ranks: Column) -> Iterator[Candidate]:
        found = map(space.candidate, _in_turn(map(_spread, _split(space, ranks, _FORM))))
        return itertools.islice(
            (candidate for candidate in found if candidate.config not in failed), _TRIES
        )

    return _in_turn(map(tries, pipelines))


def _unlikeness(knobs: Knobs) -> tuple[bool, bool]:
    """A recipe is apt to be faster than the default, and these scalar pipelines far slower."""
    return knobs.get(PIPELINE) in (simt.NAME, direct.NAME), is_recipe(knobs)


def _split(space: Space, ranks: Column, knobs: Sequence[str]) -> list[Column]:
    """Into those that agree on these knobs, the best part first."""
    parts = [ranks]
    for column in (space.points[name] for name in knobs if name in space.points.columns):
        parts = [part[column[part] == code] for part in parts for code in np.unique(column[part])]
    return sorted(parts, key=min)


def _spread(ranks: Column) -> list[int]:
    """Neighbours in a ranking tend to fail alike, so the steps grow."""
    return [int(ranks[2**power - 1]) for power in range(len(ranks).bit_length())]


def _in_turn(queues: Iterable[Iterable[Item]]) -> Iterator[Item]:
    turns = itertools.zip_longest(*queues)
    return (item for turn in turns for item in turn if item is not None)
