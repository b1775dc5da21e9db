"""Builds IREE's codegen attributes. No other module spells their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, iree_gpu

Entry: TypeAlias = "ir.Attribute | Sequence[Entry] | int | str"

_RECIPE = "recipe"
# A config is one attribute, so what an entry sets beside it travels inside it, under these keys.
DECOMPOSITION = "decomposition_config"
OTHER_OPS = "other_ops"


@dataclass(frozen=True)
class GpuLaunch:
    """Everything about a GPU lowering that is not a tile size."""

    pipeline: str
    threads: int
    subgroup_size: int
    implicit_gemm: bool
    pad_shared_memory: bool
    prefetch_stages: int | None = None
    transpose_workgroups: bool = False
    function_attributes: Mapping[str, str] = field(default_factory=dict)
    flush_denormals: bool = False


def gpu_compilation_info(config: Mapping[str, Entry], launch: GpuLaunch) -> ir.Attribute:
    transpose = iree_gpu.ReorderWorkgroupsStrategy.Transpose
    options = {
        "gpu_pipeline_options": iree_gpu.PipelineOptionsAttr.get(
            prefetch_num_stages=launch.prefetch_stages,
            no_reduce_shared_memory_bank_conflicts=not launch.pad_shared_memory,
            use_igemm_convolution=launch.implicit_gemm,
            reorder_workgroups_strategy=(
                iree_gpu.ReorderWorkgroupsStrategyAttr.get(transpose)
                if launch.transpose_workgroups
                else None
            ),
        )
    }
    if launch.function_attributes:
        options["llvm_func_attrs"] = ir.DictAttr.get(
            {name: ir.StringAttr.get(value) for name, value in launch.function_attributes.items()}
        )
    if launch.flush_denormals:
        mode = _without_binding("iree_codegen.denormal_fp_math", '"preserve-sign"')
        options["iree_codegen.denormal_fp_math_f32"] = mode
    translation = iree_codegen.TranslationInfoAttr.get(
        iree_gpu.PipelineAttr.get(iree_gpu.LoweringPipeline[launch.pipeline]),
        workgroup_size=[launch.threads, 1, 1],
        subgroup_size=launch.subgroup_size,
        configuration=ir.DictAttr.get(options),
    )
    return iree_codegen.CompilationInfoAttr.get(gpu_lowering_config(config), translation)


def gpu_lowering_config(config: Mapping[str, Entry]) -> ir.Attribute:
    return iree_gpu.LoweringConfigAttr.get(_dictionary(config))


def attention_decomposition(qk: Mapping[str, Entry], pv: Mapping[str, Entry]) -> ir.Attribute:
    """The configs of the two products that IREE splits an attention into."""
    qk_attrs, pv_attrs = ({"lowering_config": gpu_lowering_config(each)} for each in (qk, pv))
    return _dictionary({"qk_attrs": _dictionary(qk_attrs), "pv_attrs": _dictionary(pv_attrs)})


def config_entry(compilation_info: ir.Attribute, name: str) -> ir.Attribute | None:
    lowering = iree_codegen.CompilationInfoAttr(compilation_info).lowering_config
    is_gpu = iree_gpu.LoweringConfigAttr.isinstance(lowering)
    entries = iree_gpu.LoweringConfigAttr(lowering).attributes if is_gpu else {}
    return entries[name] if name in entries else None  # noqa: SIM401 - a DictAttr has no `get`


def cpu_compilation_info(
    pipeline: str, tiles: Mapping[str, Sequence[int]], peel_loops: bool
) -> ir.Attribute:
    levels = (f"{level} = {_attribute(sizes)}" for level, sizes in tiles.items())
    translation = iree_codegen.TranslationInfoAttr.get(
        _without_binding("iree_cpu.pipeline", pipeline),
        configuration=ir.DictAttr.get({"enable_loop_peeling": flag()}) if peel_loops else None,
    )
    lowering = _without_binding("iree_cpu.lowering_config", *levels)
    return iree_codegen.CompilationInfoAttr.get(lowering, translation)


def recipe_compilation_info(
    name: str, knobs: Mapping[str, int | str], threads: int, subgroup_size: int
) -> ir.Attribute:
    """A config that hands the lowering to a sequence of the spec, and says what that does."""
    translation = iree_codegen.TranslationInfoAttr.get(
        _without_binding("iree_codegen.transform_dialect_codegen"),
        ir.FlatSymbolRefAttr.get(name),
        workgroup_size=[threads, 1, 1],
        subgroup_size=subgroup_size,
    )
    lowering = iree_gpu.LoweringConfigAttr.get(_dictionary({_RECIPE: _dictionary(knobs)}))
    return iree_codegen.CompilationInfoAttr.get(lowering, translation)


def recipe_knobs(compilation_info: ir.Attribute) -> dict[str, int | str] | None:
    knobs = config_entry(compilation_info, _RECIPE)
    return None if knobs is None else {each.name: each.attr.value for each in knobs}


def workgroup_tiling(tile: Sequence[int]) -> ir.Attribute:
    """An op that updates a buffer in place is split into a product and a sum."""
    entries = _dictionary({"workgroup": tile, "convert_acc_gemm": flag()})
    return iree_gpu.LoweringConfigAttr.get(entries)


def lowered(threads: int, subgroup_size: int) -> ir.Attribute:
    """The translation info of a function that needs no pipeline any more."""
    return iree_codegen.TranslationInfoAttr.get(
        _without_binding("iree_codegen.no_pipeline"),
        workgroup_size=[threads, 1, 1],
        subgroup_size=subgroup_size,
    )


def shared_memory() -> ir.Attribute:
    return _without_binding("gpu.address_space", "workgroup")


def binding_memory() -> ir.Attribute:
    return _without_binding("hal.descriptor_type", "storage_buffer")


def mma_shape(m: int, n: int, k: int) -> ir.Attribute:
    return _without_binding("nvvm.shape", f"m = {m}", f"n = {n}", f"k = {k}")


def unrolled_fully() -> ir.Attribute:
    return _without_binding("llvm.loop_annotation", "unroll = <full = true>")


def unrolled_by(count: int) -> ir.Attribute:
    return _without_binding("llvm.loop_annotation", f"unroll = <count = {count} : i32>")


def integer(value: int, width: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(width), value)


def flag() -> ir.Attribute:
    return ir.UnitAttr.get()


def plain_copy() -> ir.Attribute:
    """Promotion by a copy that IREE spreads over the workgroup's threads."""
    return _without_binding("iree_gpu.derived_thread_config")


def direct_to_lds_copy() -> ir.Attribute:
    return _without_binding("iree_gpu.use_global_load_dma")


def cache_swizzled_copy() -> ir.Attribute:
    return _without_binding("iree_gpu.promote_with_cache_swizzle", plain_copy())


def swizzled_copy(copy: ir.Attribute, row_width: int, access_width: int) -> ir.Attribute:
    swizzle = _without_binding("iree_codegen.xor_shuffle", row_width, access_width)
    return _without_binding(
        "iree_gpu.swizzle_operand", f"copy_config = {copy}", f"swizzle = {swizzle}"
    )


def transposed_order_if_better(units: int) -> ir.Attribute:
    return _without_binding("iree_gpu.conditional_transpose", 1, units)


def _without_binding(mnemonic: str, *parameters: object) -> ir.Attribute:
    """IREE has no Python constructor for these few attributes, so its parser builds them."""
    listed = f"<{', '.join(map(str, parameters))}>" if parameters else ""
    return ir.Attribute.parse(f"#{mnemonic}{listed}")


def _attribute(entry: Entry) -> ir.Attribute:
    if isinstance(entry, int):
        return integer(entry)
    if isinstance(entry, str):
        return ir.StringAttr.get(entry)
    if isinstance(entry, list | tuple):
        return ir.ArrayAttr.get([_attribute(item) for item in entry])
    return entry


def _dictionary(entries: Mapping[str, Entry]) -> ir.DictAttr:
    return ir.DictAttr.get({name: _attribute(entry) for name, entry in entries.items()})
