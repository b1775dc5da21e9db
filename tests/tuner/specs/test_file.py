from pathlib import Path

import pytest

from tests.support.programs import layers, saved
from tuner.errors import InputError
from tuner.specs.file import UnreadableSpecError, read_spec


@pytest.mark.parametrize(
    ("location", "line"),
    [("", 2), ('loc("other.mlir":500:3)', None), ('loc("other.mlir":1:1)', None)],
)
def test_an_error_is_given_a_line_only_of_the_spec_itself(location, line):
    Path("spec.mlir").write_text(f"func.func @f() -> i32 {{\n  return {location}\n}}")
    with pytest.raises(UnreadableSpecError, match="has 0 operands") as raised:
        read_spec(Path("spec.mlir"))
    assert raised.value.diagnostic.line == line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("module {", "can read: line 1: expected"),
        (layers(8), "not a tuning spec"),
        ("", "not a tuning"),
    ],
    ids=["cut short", "a model", "empty"],
)
def test_a_file_that_is_no_spec_is_bad_input(text, cause):
    with pytest.raises(InputError, match=cause):
        read_spec(Path(saved(text)))
