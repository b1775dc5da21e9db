"""Stores and specs hold recipes' names and configs, so neither may change by accident."""

from dataclasses import dataclass, fields, is_dataclass, make_dataclass, replace
from enum import Enum, IntEnum
from pathlib import Path

import pytest

from candidates import mlir
from candidates.errors import UntunableError
from candidates.recipes.lowering import Lowering, is_written_for, recipe_in
from candidates.recipes.mma_sync.attention.recipe import AttentionRecipe
from candidates.recipes.mma_sync.product.recipe import ProductRecipe
from candidates.space import Knob
from tests.support.programs import dispatch_of, replaced

PRODUCT, ATTENTION = "gemm:512x640x1280,bias", "attention:8x1x?x64,masked,group=4"
CONFIGS = {
    PRODUCT: "#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe = "
    '{cache = "l2", misaligned = "gathered", order = "default", precision = "native", '
    'schedule = "sequential", shared_layout = "swizzled", stages = 8 : i64, subgroups_k = 1 : i64, '
    'subgroups_m = 2 : i64, subgroups_n = 5 : i64, tail = "unpeeled", tile_k = 16 : i64, '
    "tile_m = 64 : i64, tile_n = 40 : i64}}>, translation_info = <pipeline = "
    "#iree_codegen.transform_dialect_codegen codegen_spec = @recipe_64x40x16_cda26332 "
    "workgroup_size = [320, 1, 1] subgroup_size = 32>>",
    ATTENTION: "#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{recipe"
    ' = {queries = "registers", shared_layout = "swizzled", stages = 2 : i64, '
    "subgroups_k = 2 : i64, subgroups_m = 1 : i64, tile_k = 32 : i64, tile_m = 16 : i64}}>, "
    "translation_info = <pipeline = #iree_codegen.transform_dialect_codegen codegen_spec = "
    "@recipe_attention_16x32_560b1f61 workgroup_size = [64, 1, 1] subgroup_size = 32>>",
}


def released_names():
    by_shape = {}
    for line in Path(__file__).with_name("released_names.txt").read_text().splitlines()[1:]:
        if line.startswith(" "):
            by_shape[next(reversed(by_shape))].append(line.split())
        else:
            by_shape[line] = []
    return by_shape


RELEASED = released_names()


def problem_of(shape):
    return dispatch_of(shape, "sm_89").problem


def recipe_of(shape, values):
    kind = AttentionRecipe if shape.startswith("attention") else ProductRecipe
    return kind.of(dict(zip((field.name for field in fields(kind)), values, strict=False)))


@mlir.context()
def config_of(lowering):
    return str(lowering.config())


@pytest.fixture(params=CONFIGS)
def lowering(request):
    return Lowering.of(problem_of(request.param), recipe_in(CONFIGS[request.param]))


@pytest.mark.parametrize("shape", RELEASED)
def test_released_recipes_keep_their_names(shape):
    for name, *values in RELEASED[shape]:
        assert Lowering.of(problem_of(shape), recipe_of(shape, values)).name == name


@pytest.mark.parametrize("signs", ["u8s8", "s8u8", "u8u8"])
def test_unsigned_inputs_keep_their_names(signs):
    shape, unsigned = "gemm:128x128x256,i8", (signs[0] == "u", signs[2] == "u")
    problem = replace(problem_of(shape), body=replace(problem_of(shape).body, unsigned=unsigned))
    values = 16, 8, 64, 1, 1, 2, 1, "sequential", "unpeeled", "padded", "transposed", "native"
    assert Lowering.of(problem, recipe_of(shape, values)).name == f"recipe_16x8x64_{signs}_2b76dca8"


def test_a_released_config_is_written_again_as_it_was(lowering):
    assert config_of(lowering) in CONFIGS.values()


def in_renamed_classes(value):
    if isinstance(value, IntEnum):
        return IntEnum("Renamed", {value.name: value.value})[value.name]
    if not is_dataclass(value):
        return value
    renamed = make_dataclass("Renamed", [], bases=(type(value),), frozen=True)
    return renamed(**{name: in_renamed_classes(part) for name, part in vars(value).items()})


def test_renamed_classes_change_nothing(lowering):
    recipe, geometry = map(in_renamed_classes, (lowering.recipe, lowering.geometry))
    assert repr(recipe).startswith("Renamed(") and "<Renamed." in repr(recipe)
    assert config_of(Lowering(lowering.family, recipe, geometry)) == config_of(lowering)


def test_a_new_knob_shows_only_where_it_leaves_its_default(lowering):
    @dataclass(frozen=True)
    class Later(type(lowering.recipe)):
        clusters: int = 1

    same, other = (
        replace(lowering, recipe=Later(**vars(lowering.recipe), clusters=n)) for n in (1, 2)
    )
    assert config_of(same) == config_of(lowering)
    assert other.name != lowering.name and "clusters = 2" in config_of(other)
    assert Later.space_knobs()[-1] == Knob("clusters", [], absent=1)
    assert Later.of(other.recipe.knobs) == other.recipe


def with_one_change(value):
    if is_dataclass(value):
        for name, part in vars(value).items():
            yield from (replace(value, **{name: other}) for other in with_one_change(part))
    elif isinstance(value, Enum):
        yield from (member for member in type(value) if member is not value)
    else:
        yield not value if isinstance(value, int | None) else value * 2 + value[:1]


def test_every_knob_and_all_of_the_geometry_is_in_the_name(lowering):
    others = [replace(lowering, recipe=other) for other in with_one_change(lowering.recipe)]
    others += [replace(lowering, geometry=other) for other in with_one_change(lowering.geometry)]
    assert len({other.name for other in others} - {lowering.name}) == len(others) > 25


def test_a_new_revision_gives_new_configs_so_that_old_trials_are_not_reused(lowering):
    revised = replace(lowering.family, revision=lowering.family.revision + 1)
    assert config_of(replace(lowering, family=revised)) != config_of(lowering)


@pytest.mark.parametrize("own", CONFIGS)
@pytest.mark.parametrize("met", CONFIGS)
def test_a_config_is_written_for_its_own_kind_of_op_alone(own, met):
    assert is_written_for(problem_of(met), CONFIGS[own]) == (own == met)


def test_a_config_of_an_unknown_family_is_not_taken_for_a_known_one():
    config = replaced(CONFIGS[PRODUCT], "@recipe_", "@recipe_future_")
    assert not is_written_for(problem_of(PRODUCT), config)
    with pytest.raises(UntunableError, match="family"):
        recipe_in(config)
