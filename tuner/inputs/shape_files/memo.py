"""Remembers what pieces of text came to, in a bounded amount of memory."""

from typing import TypeVar

_Text = TypeVar("_Text", str, bytes)
_Value = TypeVar("_Value")

_MAX_CHARACTERS = 16 * 2**20
_ENTRY_OVERHEAD = 256


class Memo(dict[_Text, _Value]):
    """It forgets everything when it is full, so that a look-up costs no more than a dict's."""

    _used = 0

    def keep(self, text: _Text, value: _Value, size: int = _ENTRY_OVERHEAD) -> _Value:
        self._used += len(text) + size
        if self._used > _MAX_CHARACTERS:
            self.clear()
            self._used = len(text) + size
        self[text] = value
        return value
