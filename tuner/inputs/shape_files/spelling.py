"""What every reader gives: shapes as the command line spells them, or the reason why not."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

TORCH_FP8 = {f"float8_{form}": f"f8{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}


class LineError(Exception):
    """One line cannot be tuned. The message is a clause, and the rest of the file is still read."""

    def __init__(self, reason: str, calls: int = 1) -> None:
        super().__init__(reason)
        self.calls = calls


class Call(NamedTuple):
    shape: str
    times: int = 1
    remarks: Sequence[str] = ()  # on what the line asks for, and the shape does otherwise


Reader = Callable[[str], list[Call]]


def spell(kind: str, sizes: Iterable[int | str], *words: str, **settings: object) -> str:
    """Empty words and settings are left out. A setting may be a list, with a size for each axis."""
    given = (
        f"{name.replace('_', '-')}={_joined(value) if isinstance(value, list) else value}"
        for name, value in settings.items()
        if value != ""
    )
    return ",".join([f"{kind}:{_joined(sizes)}", *filter(None, words), *given])


def whole_number(text: str, name: str) -> int:
    digits = text.removeprefix("-")
    if not (digits.isascii() and digits.isdigit()):
        raise LineError(f"{name} must be a whole number, but is {described(text)}")
    if len(digits) > 18:
        raise LineError(f"{name} is too large")
    return int(text)


def call_count(count: int) -> int:
    if not 1 <= count < 10**18:
        raise LineError(f"a call count must be a positive number below 10^18, but is {count}")
    return count


def look_up(table: Mapping[_Key, _Value], key: _Key, name: str) -> _Value:
    if key not in table:
        raise LineError(f"{name} is {described(str(key))}, and only {_listed(table)} can be tuned")
    return table[key]


def described(value: str) -> str:
    if "$" in value or "`" in value:
        return f"'{value}', which only a shell can work out"
    return f"'{value}'" if value else "missing"


def check_packed(name: str, stride: int, packed: int) -> None:
    if stride != packed:
        raise LineError(f"{name} is {stride}, not {packed}; only packed matrices can be tuned")


def _joined(sizes: Iterable[int | str]) -> str:
    return "x".join(map(str, sizes))


def _listed(choices: Iterable[object]) -> str:
    words: Sequence[str] = list(map(str, choices))
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
