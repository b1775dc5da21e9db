"""What the readers share: reading a line's flags and fields, and saying what is wrong with them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

TORCH_TYPES = {"half": "f16", "bfloat16": "bf16", "float": "f32"} | {
    f"float8_{form}": f"f8{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
}
_FLAG = re.compile(r"-(?![0-9.]|inf)")
OFF = ("0", "false")

Pair = tuple[str, str]


class LineError(Exception):
    """One line cannot be tuned. The message is a clause, and the rest of the file is still read."""

    def __init__(self, reason: str, calls: int = 1) -> None:
        super().__init__(reason)
        self.calls = calls


class Spelled(NamedTuple):
    shape: str
    times: int = 1
    remarks: Sequence[str] = ()  # on what the line asks for, and the shape does otherwise


Reader = Callable[[str], list[Spelled]]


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
        *others, last = map(str, table)
        listed = f"{', '.join(others)} or {last}"
        raise LineError(f"{name} is {described(str(key))}, and only {listed} can be tuned")
    return table[key]


def described(value: str) -> str:
    if "$" in value or "`" in value:
        return f"'{value}', which only a shell can work out"
    return f"'{value}'" if value else "missing"


def check_packed(name: str, stride: int, packed: int) -> None:
    if stride != packed:
        raise LineError(f"{name} is {stride}, not {packed}; only packed matrices can be tuned")


class Vocabulary(NamedTuple):
    """A tool's flags, by their long names in lower case. Any other might change the problem."""

    defaults: Mapping[str, str]  # those that describe the problem
    harmless: Collection[str]  # those that say only how to run it
    aliases: Mapping[str, str]
    # Those that ask for what no shape has, unless they have one of these values.
    fixed: Mapping[str, Collection[str]]


class Flags:
    def __init__(self, pairs: Iterable[Pair], known: Vocabulary) -> None:
        self._defaults = known.defaults
        self._given: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        for flag, value in pairs:
            name = _long_name(flag, known.aliases)
            value = value if "$" in value else value.lower()  # a message quotes a variable
            if name in known.defaults:
                self._spellings[name] = flag
                if self._given.setdefault(name, value) != value:
                    raise LineError(f"{flag} is given twice, with different values")
            elif name in known.fixed:
                if value not in known.fixed[name]:
                    raise LineError(f"no shape has what '{f'{flag} {value}'.strip()}' asks for")
            elif name not in known.harmless:
                raise LineError(f"{flag} is an unknown flag, which might change the problem")

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def __getitem__(self, name: str) -> str:
        return self._given.get(name, self._defaults[name])

    def spelling(self, name: str) -> str:
        """As the line has it, for a message."""
        return self._spellings.get(name, f"--{name}")

    def choice(self, name: str, meanings: Mapping[str, _Value]) -> _Value:
        return look_up(meanings, self[name], self.spelling(name))

    def number(self, name: str) -> int:
        return whole_number(self[name], self.spelling(name))

    def real(self, name: str) -> float:
        try:
            return float(self[name])
        except ValueError:
            reason = f"{self.spelling(name)} must be a number, but is {described(self[name])}"
            raise LineError(reason) from None

    def is_on(self, name: str) -> bool:
        """A switch is on with no value at all."""
        return self[name] not in OFF


def flag_pairs(words: Sequence[str]) -> Iterator[Pair]:
    """Each flag with its value, which is empty if it has none."""
    flag = ""
    for word in words:
        if _FLAG.match(word):
            if flag:
                yield flag, ""
            flag, equals, value = word.partition("=")
            if not equals:
                continue
        elif flag:
            value = word
        else:
            raise LineError(f"a flag was expected in place of {described(word)}")
        yield flag, value
        flag = ""
    if flag:
        yield flag, ""


def _long_name(flag: str, aliases: Mapping[str, str]) -> str:
    """Letter case matters in a name of one letter, and in no other."""
    name = flag.lstrip("-")
    name = name if len(name) == 1 else name.lower()
    return aliases.get(name, name)
