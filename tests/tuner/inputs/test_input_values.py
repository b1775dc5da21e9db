"""The values of --input."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tuner.errors import InputError
from tuner.inputs.model_data import read_input


@given(st.lists(st.integers(-99, 99), min_size=2, max_size=6), st.sampled_from([" ", ",", ", "]))
def test_an_input_reads_as_iree_run_module_takes_it(values, separator):
    listed = separator.join(map(str, values))
    assert read_input(f"1x{len(values)}xi32=[{listed}]").tolist() == [values]
    assert read_input(f'"2xF16={values[0]}"').tolist() == values[:1] * 2


@given(st.text("0129xfi=[] ,.-e", max_size=12))
def test_any_input_gives_a_value_or_a_clear_error(text):
    try:
        assert isinstance(read_input(text), int | float | np.ndarray)
    except InputError as error:
        assert "--input" in str(error)
