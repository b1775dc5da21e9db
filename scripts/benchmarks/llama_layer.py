"""Writes a LLaMA decoder layer as PyTorch would export it, with a dynamic number of tokens."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layer:
    """The default sizes are those of LLaMA 3 8B."""

    heads: int = 32
    key_heads: int = 8
    head_size: int = 128
    hidden: int = 14336
    max_tokens: int = 8192
    # Servers pad a prompt to whole pages of their cache, and tell IREE so.
    token_multiple: int = 32

    @property
    def width(self) -> int:
        return self.heads * self.head_size


@dataclass(frozen=True)
class _Value:
    name: str
    shape: tuple[int, ...] = ()  # -1 stands for the tokens
    kind: str = "f16"  # an element type, or a whole type that starts with `!`

    @property
    def type(self) -> str:
        sizes = ",".join("?" if size < 0 else str(size) for size in self.shape)
        return self.kind if self.kind[0] == "!" else f"!torch.vtensor<[{sizes}],{self.kind}>"


_Operand = _Value | bool | int | float | list[int] | None
_TORCH_TYPES = {"f16": 5, "f32": 6}


class _Graph:
    """Each method appends ops of the torch dialect."""

    def __init__(self) -> None:
        self.globals: list[str] = []
        self.lines: list[str] = []

    def weight(self, name: str, *shape: int) -> _Value:
        tensor = f"tensor<{'x'.join(map(str, shape))}xf16>"
        self.globals.append(
            f'util.global private @{name} = #flow.parameter.named<"model"::"{name}"> : {tensor}'
        )
        loaded = self._emit(f"util.global.load @{name} : {tensor}", _Value(""))
        result = _Value("", shape)
        cast = f"torch_c.from_builtin_tensor {loaded.name} : {tensor} -> {result.type}"
        return self._emit(cast, result)

    def aten(self, op: str, *operands: _Operand, like: _Value) -> _Value:
        values = list(map(self._operand, operands))
        names, types = (", ".join(getattr(v, part) for v in values) for part in ("name", "type"))
        return self._emit(f"torch.aten.{op} {names} : {types} -> {like.type}", like)

    def cast(self, x: _Value, kind: str) -> _Value:
        like = _Value("", x.shape, kind)
        return self.aten("to.dtype", x, _TORCH_TYPES[kind], False, False, None, like=like)

    def view(self, x: _Value, *shape: int) -> _Value:
        return self.aten("view", x, list(shape), like=_Value("", shape, x.kind))

    def swap_heads_and_tokens(self, x: _Value) -> _Value:
        batch, first, second, size = x.shape
        like = _Value("", (batch, second, first, size))
        return self.aten("transpose.int", x, 1, 2, like=like)

    def linear(self, name: str, x: _Value, width: int) -> _Value:
        weight = self.weight(name, width, x.shape[-1])
        return self.aten("linear", x, weight, None, like=_Value("", (1, -1, width)))

    def rms_norm(self, name: str, x: _Value) -> _Value:
        wide, row = self.cast(x, "f32"), _Value("", (1, -1, 1), "f32")
        squares = self.aten("mul.Tensor", wide, wide, like=wide)
        mean = self.aten("mean.dim", squares, [-1], True, None, like=row)
        scale = self.aten("rsqrt", self.aten("add.Scalar", mean, 1e-5, 1, like=row), like=row)
        normal = self.cast(self.aten("mul.Tensor", wide, scale, like=wide), "f16")
        return self.aten("mul.Tensor", normal, self.weight(name, x.shape[-1]), like=x)

    def rotate(self, x: _Value, cosines: _Value, sines: _Value) -> _Value:
        size = x.shape[-1]
        half = _Value("", (*x.shape[:-1], size // 2))
        low = self.aten("slice.Tensor", x, 3, 0, size // 2, 1, like=half)
        high = self.aten("slice.Tensor", x, 3, size // 2, size, 1, like=half)
        halves = self._list([self.aten("neg", high, like=half), low], "vtensor")
        turned = self.aten("mul.Tensor", self.aten("cat", halves, 3, like=x), sines, like=x)
        kept = self.aten("mul.Tensor", x, cosines, like=x)
        return self.aten("add.Tensor", kept, turned, 1, like=x)

    def _operand(self, operand: _Operand) -> _Value:
        if isinstance(operand, _Value):
            return operand
        if isinstance(operand, list):
            return self._list(list(map(self._operand, operand)), "int")
        kind = "none" if operand is None else type(operand).__name__
        literal = {"none": "", "float": f"{operand or 0:e}"}.get(kind, str(operand).lower())
        return self._emit(f"torch.constant.{kind} {literal}", _Value("", kind=f"!torch.{kind}"))

    def _list(self, items: list[_Value], kind: str) -> _Value:
        names, types = (", ".join(getattr(v, part) for v in items) for part in ("name", "type"))
        result = _Value("", kind=f"!torch.list<{kind}>")
        return self._emit(f"torch.prim.ListConstruct {names} : ({types}) -> {result.type}", result)

    def _emit(self, text: str, like: _Value) -> _Value:
        result = _Value(f"%{len(self.lines)}", like.shape, like.kind)
        self.lines.append(f"{result.name} = {text}")
        return result


def llama_layer() -> None:
    """Prints a decoder layer of LLaMA 3 8B as MLIR, with a dynamic number of tokens."""
    print(layer_module(Layer()), end="")


def layer_module(layer: Layer) -> str:
    """`prefill` takes the tokens' states, and the cosines and sines of their positions."""
    graph = _Graph()
    x = _Value("%x", (1, -1, layer.width))
    angles = [_Value(name, (1, -1, 1, layer.head_size)) for name in ("%cos", "%sin")]
    attended = _attention(graph, layer, graph.rms_norm("attention_norm", x), angles)
    middle = graph.aten("add.Tensor", x, attended, 1, like=x)
    fed = _feed_forward(graph, layer, graph.rms_norm("ffn_norm", middle))
    result = graph.aten("add.Tensor", middle, fed, 1, like=x)

    most = layer.max_tokens // layer.token_multiple
    body = [
        f'%pages = torch.symbolic_int "s0" {{min_val = 1, max_val = {most}}} : !torch.int',
        *(_bind_tokens(value, layer.token_multiple) for value in (x, *angles)),
        *graph.lines,
        f"return {result.name} : {result.type}",
    ]
    arguments = ", ".join(f"{value.name}: {value.type}" for value in (x, *angles))
    return "\n".join(
        [
            *graph.globals,
            f"func.func @prefill({arguments}) -> {result.type}",
            "    attributes {torch.assume_strict_symbolic_shapes} {",
            *(f"  {line}" for line in body),
            "}\n",
        ]
    )


def _bind_tokens(x: _Value, multiple: int) -> str:
    sizes = ", ".join(f"s0 * {multiple}" if size < 0 else str(size) for size in x.shape)
    shape = f"affine_map<()[s0] -> ({sizes})>"
    return f"torch.bind_symbolic_shape {x.name}, [%pages], {shape} : {x.type}"


def _attention(graph: _Graph, layer: Layer, x: _Value, angles: list[_Value]) -> _Value:
    def heads(name: str, count: int, rotated: bool) -> _Value:
        flat = graph.linear(name, x, count * layer.head_size)
        split = graph.view(flat, 1, -1, count, layer.head_size)
        return graph.swap_heads_and_tokens(graph.rotate(split, *angles) if rotated else split)

    q = heads("wq", layer.heads, rotated=True)
    k = heads("wk", layer.key_heads, rotated=True)
    v = heads("wv", layer.key_heads, rotated=False)
    mask, dropout, is_causal, scale, is_grouped = None, 0.0, True, None, True
    mixed = graph.aten(
        "scaled_dot_product_attention", q, k, v, mask, dropout, is_causal, scale, is_grouped, like=q
    )
    merged = graph.view(graph.swap_heads_and_tokens(mixed), 1, -1, layer.width)
    return graph.linear("wo", merged, layer.width)


def _feed_forward(graph: _Graph, layer: Layer, x: _Value) -> _Value:
    gate, up = (graph.linear(name, x, layer.hidden) for name in ("gate", "up"))
    gated = graph.aten("mul.Tensor", graph.aten("silu", gate, like=gate), up, like=up)
    return graph.linear("down", gated, layer.width)
