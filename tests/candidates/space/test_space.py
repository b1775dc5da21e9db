"""Rankings, unions and tilings."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from candidates.problem import LoopNest
from candidates.space import Knob, Space
from candidates.space.points import Points
from candidates.space.tiling import part_sizes, spread_tile, tile_sizes


@given(st.lists(st.sampled_from([0.5, 2.0]) | st.floats(2**-10, 2**40, width=32)))
def test_points_are_ranked_by_estimate_and_ties_keep_their_order(estimates):
    points = Points({"position": np.arange(len(estimates))})
    space = Space([Knob("position")], points, np.array(estimates), lower=None)
    assert list(space.points["position"]) == list(np.argsort(estimates, kind="stable"))
    assert list(space.estimate_us) == sorted(estimates)


def test_a_union_keeps_every_point_with_its_labels_and_its_lowering():
    def part(pipeline, knob, estimates):
        points = Points({"pipeline": np.zeros(2, int), knob.name: np.arange(2)})
        knobs = [Knob("pipeline", [pipeline]), knob]
        return Space(knobs, points, np.array(estimates), lambda point: f"by {pipeline}")

    space = Space.union(
        [
            part("a", Knob("layout", ["x", "y"]), [1.0, 4.0]),
            part("b", Knob("layout", ["z", "x"]), [2.0, 5.0]),
            part("c", Knob("stages", absent=7), [3.0, 6.0]),
        ]
    )
    candidates = list(map(space.candidate, range(len(space))))
    rows = ["".join(map(str, candidate.knobs.values())) for candidate in candidates]
    assert rows == ["ax7", "bz7", "cx0", "ay7", "bx7", "cx1"]
    assert [candidate.config for candidate in candidates] == ["by a", "by b", "by c"] * 2


@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.sampled_from([1, 8, 16]), st.data())
def test_a_tile_spreads_over_its_loops_without_loss(extents, unit, data):
    nest = LoopNest(tuple(extents), (), tuple(range(len(extents))), (), (), (0, 0, 0))
    tile = data.draw(st.sampled_from(tile_sizes(extents, unit, 256, padded=True)))
    spread = spread_tile(nest, "m", tile, unit)
    assert math.prod(spread.values()) == tile
    assert all(extents[loop] % spread[loop] == 0 for loop in nest.m[:-1])
    parts = data.draw(st.sampled_from([d for d in range(1, tile + 1) if tile % d == 0]))
    assert math.prod(part_sizes(spread, parts).values()) * parts == tile
