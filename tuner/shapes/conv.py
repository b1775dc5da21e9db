"""`conv:` shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from candidates.problem import Description
from tuner.shapes.base import Operand, Sizes, joined, shown, spell, unless, volume
from tuner.shapes.precision import INPUT_TYPES
from tuner.shapes.product import EPILOGUES, TYPE_SETTINGS, ProductShape, read_product
from tuner.shapes.words import Words, read_sizes

FORWARD, BACKWARD_DATA, BACKWARD_WEIGHT = DIRECTIONS = "fwd", "bwd-data", "bwd-weight"

_LAYOUTS = ("nhwc", "nchw")
_FILTER_LAYOUTS = ("hwcf", "fhwc", "fchw")
_USUAL_FILTER = {"nhwc": "hwcf", "nchw": "fchw"}
_SETTINGS = ("filters", "kernel", "pad", "pad-end", "stride", "dilation", "groups", "result")


class Window(NamedTuple):
    """How the filter moves along one axis of the image."""

    name: str  # d, h or w
    size: int
    taps: int
    pad: int
    pad_end: int
    stride: int
    dilation: int

    @property
    def reach(self) -> int:
        """From the first tap to the last."""
        return (self.taps - 1) * self.dilation

    @property
    def steps(self) -> int:
        return (self.pad + self.size + self.pad_end - self.reach - 1) // self.stride + 1


@dataclass(frozen=True, kw_only=True)
class ConvShape(ProductShape):
    """Its sizes and layouts are those of the forward pass, whatever its direction.

    The image's axes are `n`, `g`, `c` and such as `h`; the filter's taps are such as `kh`; and the
    forward result has `f` and such as `oh`. `c` and `f` count within a group.
    """

    kind = "conv"

    n: int
    image: Sizes
    c: int
    filters: int
    kernel: Sizes
    pad: Sizes
    pad_end: Sizes
    stride: Sizes
    dilation: Sizes
    groups: int
    layout: str
    filter_layout: str
    result_layout: str
    direction: str

    def __str__(self) -> str:
        rank = len(self.image)
        settings = (
            ("pad", self.pad, (0,) * rank),
            ("pad-end", self.pad_end, self.pad),
            ("stride", self.stride, (1,) * rank),
            ("dilation", self.dilation, (1,) * rank),
            ("groups", (self.groups,), (1,)),
        )
        return spell(
            self.kind,
            (shown(self.n), *self.image, self.c),
            f"filters={self.filters},kernel={joined(self.kernel)}",
            *(f"{name}={_short(sizes)}" for name, sizes, usual in settings if sizes != usual),
            *(self.dtype, self.layout, unless(self.filter_layout, _USUAL_FILTER[self.layout])),
            unless(f"result={self.result_layout}", f"result={self.layout}"),
            *(unless(self.direction, FORWARD), *self._type_settings(), *self.epilogue),
        )

    @property
    def windows(self) -> list[Window]:
        names = "dhw"[-len(self.image) :]
        columns = self.image, self.kernel, self.pad, self.pad_end, self.stride, self.dilation
        return list(map(Window, names, *columns))

    @property
    def roles(self) -> tuple[str, str, str]:
        """Which of the forward pass's tensors are the lhs, the rhs and the result."""
        return {
            FORWARD: ("image", "filter", "output"),
            BACKWARD_DATA: ("output", "filter", "image"),
            BACKWARD_WEIGHT: ("image", "output", "filter"),
        }[self.direction]

    @property
    def arguments(self) -> dict[str, Operand]:
        lhs, rhs, _ = self.roles
        factors = {"lhs": self._tensor(lhs, self.dtype), "rhs": self._tensor(rhs, self.rhs_dtype)}
        return factors | self._epilogue_arguments(self.result, ["n"], ["g", "f"])

    @property
    def result(self) -> Operand:
        return self._tensor(self.roles[2], self.out)

    @property
    def padded_lhs(self) -> Operand:
        """With the zeros that the windows move over."""
        lhs = self.arguments["lhs"]
        sizes = lhs.size_of
        for window in self.windows:
            sizes[window.name] = window.pad + window.size + window.pad_end
            sizes[f"o{window.name}"] = window.size + window.reach
        return Operand.over(lhs.dtype, lhs.axes, sizes)

    @property
    def tensors(self) -> tuple[Operand, ...]:
        return *super().tensors, self.padded_lhs

    @property
    def flops(self) -> int:
        steps = (window.steps for window in self.windows)
        return 2 * volume([self.n, *steps, *self.kernel, self.c // self.groups, self.filters])

    def describe(self) -> Description:
        sizes: Description = {"n": shown(self.n), "h": 1, "w": 1, "c": self.c, "f": self.filters}
        sizes |= {"kh": 1, "kw": 1}
        for window in self.windows:
            sizes |= {window.name: window.size, f"k{window.name}": window.taps}
        words = {"layout": self.layout, "direction": self.direction, "dtype": self.dtype}
        return {**sizes, "groups": self.groups, **words}

    def _tensor(self, name: str, dtype: str) -> Operand:
        layout, pixel, channel = {
            "image": (self.layout, "", "c"),
            "filter": (self.filter_layout, "k", "c"),
            "output": (self.result_layout, "o", "f"),
        }[name]
        axes = [channel if letter == "c" else letter for letter in layout.replace("w", "")]
        axes.insert(axes.index("f" if name == "filter" else channel), "g")
        at = axes.index("h")
        axes[at : at + 1] = [pixel + window.name for window in self.windows]
        return Operand.over(dtype, axes, self._axis_sizes())

    def _axis_sizes(self) -> dict[str, int]:
        sizes = {"n": self.n, "c": self.c // self.groups, "f": self.filters // self.groups}
        if self.groups > 1:
            is_depthwise = self.groups == self.c == self.filters
            sizes = ({"n": self.n} if is_depthwise else sizes) | {"g": self.groups}
        for axis in self.windows:
            sizes |= {axis.name: axis.size, f"k{axis.name}": axis.taps, f"o{axis.name}": axis.steps}
        return sizes


def parse_conv(sizes: str, options: Sequence[str]) -> ConvShape:
    n, *image, c = read_sizes(sizes, (3, 4, 5), "NxWxC, NxHxWxC or NxDxHxWxC", dynamic=1)
    known = [*INPUT_TYPES, *_LAYOUTS, *_FILTER_LAYOUTS, *DIRECTIONS, *EPILOGUES]
    words = Words(options, known, [*_SETTINGS, *TYPE_SETTINGS])
    if missing := [f"{name}=" for name in ("filters", "kernel") if not words.has(name)]:
        raise ValueError(f"it needs {' and '.join(missing)}, as in filters=64,kernel=3x3.")
    ones, layout = (1,) * len(image), words.one_of(_LAYOUTS)
    pad = words.per_axis("pad", (0,) * len(image), smallest=0)
    shape = ConvShape(
        **read_product(words),
        n=n,
        image=tuple(image),
        c=c,
        filters=words.number("filters", 1),
        kernel=words.per_axis("kernel", ones),
        pad=pad,
        pad_end=words.per_axis("pad-end", pad, smallest=0),
        stride=words.per_axis("stride", ones),
        dilation=words.per_axis("dilation", ones),
        groups=words.number("groups", 1),
        layout=layout,
        filter_layout=words.one_of(_FILTER_LAYOUTS, _USUAL_FILTER[layout]),
        result_layout=words.choice("result", _LAYOUTS, layout),
        direction=words.one_of(DIRECTIONS),
    )
    _check(shape)
    return shape


def _check(shape: ConvShape) -> None:
    if any(window.steps < 1 for window in shape.windows):
        raise ValueError("the kernel is larger than the padded input.")
    for name, count in ("channels", shape.c), ("filters", shape.filters):
        if count % shape.groups:
            raise ValueError(f"its {count} {name} do not split into {shape.groups} groups.")
    if shape.direction != FORWARD and shape.epilogue:
        raise ValueError(f"{shape.direction} has no epilogue. Remove {shape.epilogue[0]}.")
    overhangs = (max(window.pad, window.pad_end) > window.reach for window in shape.windows)
    if shape.direction == BACKWARD_DATA and any(overhangs):
        raise ValueError("for bwd-data, the padding must be smaller than the dilated kernel.")


def _short(sizes: Sizes) -> str:
    return joined(sizes[:1] if len(set(sizes)) == 1 else sizes)
