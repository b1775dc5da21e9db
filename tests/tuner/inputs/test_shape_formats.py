"""What each tool's lines mean."""

from pathlib import Path

import pytest

from tests.support.shape_lines import FAULTS, MEANINGS, REMARKS
from tuner.inputs.shape_files import read_shape_file
from tuner.inputs.wanted import BadLine, WantedShape
from tuner.shapes import parse_shape


def read(text):
    Path("shapes").write_text(text)
    return read_shape_file(Path("shapes"))


@pytest.mark.parametrize(("text", "shapes"), MEANINGS.items())
def test_a_line_means_what_its_tool_would_run(text, shapes):
    where = f"shapes:{len(text.splitlines())}"
    assert read(text) == [
        WantedShape(parse_shape(shape), 1, where, "shapes") for shape in shapes.split()
    ]


@pytest.mark.parametrize(("text", "remark"), REMARKS.items())
def test_where_the_shape_differs_from_the_line_it_is_tuned_and_that_is_said(text, remark):
    shape, note = read(f"{text}\n{text}\n")
    assert (shape.calls, note.where, note.calls) == (2, "shapes:1", 0) and remark in note.reason


@pytest.mark.parametrize(("text", "reason"), FAULTS.items())
def test_a_line_that_no_shape_stands_for_is_reported(text, reason):
    _, bad = read(f"gemm:8x8x8\n{text}\n")
    assert isinstance(bad, BadLine) and reason in bad.reason
    assert bad.where == f"shapes:{1 + len(text.splitlines())}"
