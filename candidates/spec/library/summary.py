"""Puts a spec's entries into words, as values that outlast its IR."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir
from candidates.mlir import attributes
from candidates.mlir.sequences import BODY_GUARD, INPUTS_GUARD
from candidates.spec.library import ANNOTATE, COMPILATION_INFO, CONSTANT, SETTINGS, Library, Rule

_MATCH = "transform.iree.match."
_PRODUCT_TESTS = f"{_MATCH}contraction", f"{_MATCH}convolution"


@dataclass(frozen=True)
class Config:
    text: str  # an `#iree_codegen.compilation_info`
    pipeline: str
    lowering: str  # its lowering config, as MLIR prints that on an op
    settings: str  # the same in short
    is_recipe: bool


@dataclass(frozen=True)
class Summary:
    position: int
    name: str
    line: int
    is_rewrite: bool
    matches: str
    config: Config | None  # None unless it holds exactly one
    comment: str
    unread: tuple[str, ...] | None  # what it sets, if IREE reads none of that
    is_mistyped: bool  # whether what it sets as a compilation_info is another kind of attribute
    is_guarded: bool  # whether it checks a product's body, and for a recipe the inputs' memory


@mlir.context()
def summarize(spec: str) -> list[Summary]:
    library, seen, found = Library.parse(spec), Counter[str](), []
    for position, rule in enumerate(library.rules):
        seen[rule.name] += 1
        config = _config(rule)
        found.append(
            Summary(
                position,
                rule.name if seen[rule.name] == 1 else f"{rule.name} ({seen[rule.name]})",
                rule.line,
                rule.is_rewrite,
                " ".join(dict.fromkeys(word for op in rule.tests for word in _words(op))),
                config,
                library.comment_on(rule.matcher or rule.step),
                _unread(rule),
                _is_mistyped(rule),
                _is_guarded(rule, config),
            )
        )
    return found


def _is_guarded(rule: Rule, config: Config | None) -> bool:
    is_product = any(op.name in _PRODUCT_TESTS for op in rule.tests)
    needs = {BODY_GUARD: is_product, INPUTS_GUARD: config and config.is_recipe}
    return rule.guards.issuperset(kind for kind, is_needed in needs.items() if is_needed)


def _words(test: ir.Operation) -> Iterator[str]:
    name, given = test.name.removeprefix(_MATCH), test.attributes
    if name in ("contraction", "convolution", "attention", "online_attention"):
        operands = ("lhs", "rhs", "query", "output")
        types = (
            str(given[f"{operand}_type"]) for operand in operands if f"{operand}_type" in given
        )
        yield f"{name} {'x'.join(types)}"
    elif name == "dims_equal" and (sizes := list(given["expected_values"])):
        label = test.operands[0].get_name(use_local_scope=True).strip("%").removesuffix("_dims")
        yield f"{label}={'x'.join(map(_size, sizes))}"
    elif name == "cast_compatible_type":
        yield str(given["target_type"])
    elif name == "cast_compatible_dag_from_root":
        *_, root, _ = mlir.body_ops(test)
        yield f"{root.name}({', '.join(str(operand.type) for operand in root.operands)})"
    elif name == "transform.match.operation_name":
        yield from (name.value for name in given["op_names"] if name.value != "func.return")
    elif name == "transform.structured.match" and "ops" in given:
        first = f"({given['filter_operand_types'][0]})" if "filter_operand_types" in given else ""
        yield from (f"{op.value}{first}" for op in given["ops"])


def _size(size: int) -> str:
    return "any" if size == -1 else "?" if size < 0 else str(size)


def _constants(rule: Rule) -> list[ir.Attribute]:
    ops = [*rule.tests, *rule.effects]
    if not rule.matcher:
        ops = list(filter(None, map(mlir.defining_op, rule.step.operands)))
    return [op.attributes["value"] for op in ops if op.name == CONSTANT]


def _is_mistyped(rule: Rule) -> bool:
    kinds = set(map(iree_codegen.CompilationInfoAttr.isinstance, _constants(rule)))
    return COMPILATION_INFO in rule.annotations and kinds == {False}


def _config(rule: Rule) -> Config | None:
    infos = list(filter(iree_codegen.CompilationInfoAttr.isinstance, _constants(rule)))
    if len(infos) != 1:
        return None
    info, knobs = iree_codegen.CompilationInfoAttr(infos[0]), attributes.recipe_knobs(infos[0])
    pipeline = str(iree_codegen.TranslationInfoAttr(info.translation_info).pass_pipeline)
    lowering = str(info.lowering_config)
    if knobs is not None:
        settings = " ".join(f"{name}={value}" for name, value in knobs.items())
        return Config(str(info), "recipe", lowering, settings, is_recipe=True)
    return Config(str(info), _inside(pipeline), lowering, _inside(lowering), is_recipe=False)


def _inside(attribute: str) -> str:
    """Without its dialect's wrapping."""
    name, bracket, inner = attribute.partition("<")
    return inner.removesuffix(">").strip("{}") if bracket else name.rpartition(".")[2]


def _unread(rule: Rule) -> tuple[str, ...] | None:
    only_annotates = all(op.name in (ANNOTATE, CONSTANT) for op in rule.effects)
    is_read = rule.is_rewrite or not set(rule.annotations).isdisjoint(SETTINGS)
    return tuple(rule.annotations) if only_annotates and not is_read else None
