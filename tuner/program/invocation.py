"""One way of calling a model: an entry point, and the sizes of its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tuner.program.source import Source


@dataclass(frozen=True)
class InputForm:
    shape: tuple[int, ...] | None  # None for a scalar
    element_type: str  # empty for an input that the function never reads
    value: int = 1  # of a scalar
    index_limit: int | None = None  # if its elements index memory, they must be below this


@dataclass(frozen=True)
class OutputForm:
    position: int  # among the results, or among the inputs
    is_input: bool = False  # that the function writes into
    is_integral: bool = False  # whether no float plays a part in it
    is_computed: bool = True  # by some dispatch
    reads_inputs: bool = True

    @property
    def label(self) -> str:
        return f"{'updated input' if self.is_input else 'output'} {self.position + 1}"


@dataclass(frozen=True)
class Invocation:
    source: Source
    function: str
    dims: tuple[tuple[str, int], ...]  # the name and the size of each dynamic dimension
    inputs: tuple[InputForm, ...] | None = field(compare=False)  # None if it cannot be called
    outputs: tuple[OutputForm, ...] = field(default=(), compare=False)

    @property
    def label(self) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in self.dims)
        return f"{self.function} ({sizes})" if sizes else self.function


@dataclass(frozen=True)
class Weight:
    """A tensor that a model loads from a parameter file."""

    scope: str
    key: str
    shape: tuple[int, ...]
    element_type: str


Calls = Mapping[Invocation, int]
