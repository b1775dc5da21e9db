"""Remembers what pieces of text came to, in a bounded amount of memory."""

from typing import TypeVar

_Value = TypeVar("_Value")

_MAX_CHARACTERS = 24 * 2**20
_ENTRY_OVERHEAD = 256


class Memo(dict[str, _Value]):
    """It forgets everything when it is full, so that a look-up costs no more than a dict's."""

    _used = 0

    def keep(self, text: str, value: _Value, size: int = _ENTRY_OVERHEAD) -> _Value:
        self._used += len(text) + size
        if self._used > _MAX_CHARACTERS:
            self.clear()
            self._used = len(text) + size
        self[text] = value
        return value
