"""Builds IREE's codegen attributes."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, iree_gpu

Entry: TypeAlias = "ir.Attribute | Mapping[str, Entry] | Sequence[Entry] | int | str"

_RECIPE = "recipe"
# A config is one attribute, so what an entry sets beside it travels inside it, under these keys.
DECOMPOSITION = "decomposition_config"
OTHER_OPS = "other_ops"


def gpu_compilation_info(
    pipeline: str,
    config: Mapping[str, Entry],
    threads: int,
    subgroup_size: int,
    *,
    implicit_gemm: bool = False,
    pad_shared_memory: bool = True,
    prefetch_stages: int | None = None,
    transpose_workgroups: bool = False,
    waves_per_eu: int | str | None = None,
    flush_denormals: bool = False,
) -> ir.Attribute:
    """`threads` is rounded up to whole subgroups."""
    order = iree_gpu.ReorderWorkgroupsStrategyAttr.get(iree_gpu.ReorderWorkgroupsStrategy.Transpose)
    options = {
        "gpu_pipeline_options": iree_gpu.PipelineOptionsAttr.get(
            prefetch_num_stages=prefetch_stages,
            no_reduce_shared_memory_bank_conflicts=not pad_shared_memory,
            use_igemm_convolution=implicit_gemm,
            reorder_workgroups_strategy=order if transpose_workgroups else None,
        )
    }
    if waves_per_eu:
        options["llvm_func_attrs"] = {"amdgpu-waves-per-eu": str(waves_per_eu)}
    if flush_denormals:
        mode = parsed("iree_codegen.denormal_fp_math", '"preserve-sign"')
        options["iree_codegen.denormal_fp_math_f32"] = mode
    translation = iree_codegen.TranslationInfoAttr.get(
        iree_gpu.PipelineAttr.get(iree_gpu.LoweringPipeline[pipeline]),
        workgroup_size=[threads + -threads % subgroup_size, 1, 1],
        subgroup_size=subgroup_size,
        configuration=_dictionary(options),
    )
    return iree_codegen.CompilationInfoAttr.get(gpu_lowering_config(config), translation)


def gpu_lowering_config(config: Mapping[str, Entry]) -> ir.Attribute:
    return iree_gpu.LoweringConfigAttr.get(_dictionary(config))


def attention_decomposition(qk: Mapping[str, Entry], pv: Mapping[str, Entry]) -> ir.Attribute:
    """The configs of the two products that IREE splits an attention into."""
    qk_attrs, pv_attrs = ({"lowering_config": gpu_lowering_config(config)} for config in (qk, pv))
    return _dictionary({"qk_attrs": qk_attrs, "pv_attrs": pv_attrs})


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
        parsed("iree_cpu.pipeline", pipeline),
        configuration=ir.DictAttr.get({"enable_loop_peeling": flag()}) if peel_loops else None,
    )
    lowering = parsed("iree_cpu.lowering_config", *levels)
    return iree_codegen.CompilationInfoAttr.get(lowering, translation)


def recipe_compilation_info(
    name: str, knobs: Mapping[str, int | str], threads: int, subgroup_size: int
) -> ir.Attribute:
    """A config that hands the lowering to a sequence of the spec, and says what that does."""
    translation = iree_codegen.TranslationInfoAttr.get(
        parsed("iree_codegen.transform_dialect_codegen"),
        ir.FlatSymbolRefAttr.get(name),
        workgroup_size=[threads, 1, 1],
        subgroup_size=subgroup_size,
    )
    return iree_codegen.CompilationInfoAttr.get(gpu_lowering_config({_RECIPE: knobs}), translation)


def recipe_knobs(compilation_info: ir.Attribute) -> dict[str, int | str] | None:
    knobs = config_entry(compilation_info, _RECIPE)
    return None if knobs is None else {knob.name: knob.attr.value for knob in knobs}


def lowered(threads: int, subgroup_size: int) -> ir.Attribute:
    """The translation info of a function that needs no pipeline any more."""
    return iree_codegen.TranslationInfoAttr.get(
        parsed("iree_codegen.no_pipeline"),
        workgroup_size=[threads, 1, 1],
        subgroup_size=subgroup_size,
    )


def binding_memory() -> ir.Attribute:
    return parsed("hal.descriptor_type", "storage_buffer")


def unrolling(count: int | None) -> ir.Attribute:
    """None unrolls a loop fully."""
    how = f"count = {count} : i32" if count else "full = true"
    return parsed("llvm.loop_annotation", f"unroll = <{how}>")


def integer(value: int, width: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(width), value)


def flag() -> ir.Attribute:
    return ir.UnitAttr.get()


def plain_copy() -> ir.Attribute:
    """Promotion by a copy that IREE spreads over the workgroup's threads."""
    return parsed("iree_gpu.derived_thread_config")


def parsed(mnemonic: str, *parameters: object) -> ir.Attribute:
    """For the attributes that have no Python constructor."""
    listed = f"<{', '.join(map(str, parameters))}>" if parameters else ""
    return ir.Attribute.parse(f"#{mnemonic}{listed}")


def _attribute(entry: Entry) -> ir.Attribute:
    if isinstance(entry, int):
        return integer(entry)
    if isinstance(entry, str):
        return ir.StringAttr.get(entry)
    if isinstance(entry, list | tuple):
        return ir.ArrayAttr.get([_attribute(item) for item in entry])
    return _dictionary(entry) if isinstance(entry, Mapping) else entry


def _dictionary(entries: Mapping[str, Entry]) -> ir.DictAttr:
    return ir.DictAttr.get({name: _attribute(entry) for name, entry in entries.items()})
