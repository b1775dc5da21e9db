"""Text reads alike however it was saved."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.errors import InputError
from tuner.system.files import read_text

FILE, MARK = Path("file"), "\N{BYTE ORDER MARK}"
texts = st.text(st.characters(codec="utf-8", exclude_characters=f"\0\r{MARK}"))


@given(texts)
def test_plain_utf_8_is_never_misread(text):
    FILE.write_bytes(text.encode())
    assert read_text(FILE) == text


@given(
    texts,
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_byte_order_mark_and_line_endings_change_nothing(text, encoding, newline):
    FILE.write_text(MARK + text, encoding, newline=newline)
    assert read_text(FILE) == text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("db = 'für'".encode("cp1252"), "Save it as UTF-8"),
        (b"\x7fELF\0", "binary"),
        (b"x" * 99, "limit"),
    ],
)
def test_what_cannot_be_read_as_it_was_meant_is_refused(data, cause):
    FILE.write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(FILE, limit=98)
