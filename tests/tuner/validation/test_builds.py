"""Whole inputs, compiled with some of the entries."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.programs import layers, saved
from tuner.compiler.harness import STAGE
from tuner.validation.builds import first_culprit


@pytest.mark.slow
def test_a_model_that_is_built_in_two_steps_has_the_binary_of_one_step(open_measurer):
    plan, measurer = open_measurer(saved(layers(16)))
    source = plan.inventory.models[0].source
    staged = measurer.builder.kernels.compile(
        measurer.builder.lowered(source).result(), None, [f"--compile-from={STAGE}"]
    )
    assert isinstance(staged, bytes) and staged == measurer.builder.kernels.compile(
        source.program, None, ()
    )


@given(st.integers(1, 70).flatmap(lambda n: st.tuples(st.just(n), st.integers(0, n - 1))))
def test_a_culprit_is_found_in_few_builds(case):
    (count, culprit), tried = case, []
    assert (
        first_culprit(range(count), lambda kept: tried.append(kept) or culprit in kept) == culprit
    )
    assert len(tried) <= count.bit_length()
