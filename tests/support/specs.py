"""Specs as people and other tuners write them."""

import re

from candidates.spec.writer import SpecEntry, render_spec
from tests.support.programs import dispatch_of, space_of
from tuner.compiler.toolchain import Toolchain
from tuner.specs.header import Origin

OP, PARAM = "!transform.any_op", "!transform.any_param"
READ = "{transform.readonly}"
MARKED = "attributes {iree_codegen.tuning_spec_entrypoint}"
GUARD = f"transform.iree.match.has_no_lowering_config %op : {OP}"
EARLIER_SPEC = "// precious\nmodule attributes {transform.with_named_sequence} {}\n"


def config_of(shape, rank=0, target="host"):
    return space_of(shape, target).candidate(rank).config


def ours(*shapes, rank=0, target="host", header=""):
    problems = (dispatch_of(shape, target).problem for shape in shapes)
    configs = (config_of(shape, rank, target) for shape in shapes)
    return render_spec(list(map(SpecEntry, problems, configs, shapes)), header)


def sized(**sizes):
    """The tests of an f32 `nn` GEMM, in the order given."""
    maps = ("(i, k)", "(k, j)", "(i, j)")
    listed = ", ".join(f"affine_map<(i, j, k) -> {map_}>" for map_ in maps)
    head = f"""%b, %m, %n, %k = transform.iree.match.contraction %op, lhs_type = f32,
        rhs_type = f32, output_type = f32,
        indexing_maps = [{listed}] : {OP} -> !transform.param<i64>"""
    test = "transform.iree.match.dims_equal %{}, [{}] : !transform.param<i64>"
    return "\n    ".join([head, *(test.format(*item) for item in sizes.items())])


def matcher(name, tests, config):
    return f"""  transform.named_sequence @{name}(%op: {OP} {READ}) -> ({OP}, {PARAM}) {{
    {tests}
    %config = transform.param.constant {config} -> {PARAM}
    transform.yield %op, %config : {OP}, {PARAM}
  }}
"""


def theirs(entries, entry_point="__kernel_config", is_marked=True, sets="compilation_info"):
    """`entries` has each name's tests and config."""
    pairs = ", ".join(f"@{name} -> @apply" for name in entries)
    matchers = "".join(matcher(name, *entry) for name, entry in entries.items())
    return f"""module @theirs attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @apply(%op: {OP} {READ}, %config: {PARAM} {READ}) {{
    transform.annotate %op "{sets}" = %config : {OP}, {PARAM}
    transform.annotate %op "__applied__" : {OP}
    transform.yield
  }}
{matchers}
  transform.named_sequence @{entry_point}(%root: {OP} {{transform.consumed}}) -> {OP}
      {MARKED if is_marked else ""} {{
    %done = transform.foreach_match in %root {pairs} : ({OP}) -> {OP}
    transform.yield %done : {OP}
  }}
}}
"""


def nested(*specs):
    """As IREE's own linker leaves specs that are not in its default form."""
    modules = (spec.replace("@theirs", f"@part{i}") for i, spec in enumerate(specs))
    include = "%r{1} = transform.include @part{0}::@main failures(suppress) (%r{0}) : ({2}) -> {2}"
    steps = "\n    ".join(include.format(i, i + 1, OP) for i in range(len(specs)))
    return f"""module @linked attributes {{transform.with_named_sequence}} {{
{"".join(modules)}
  transform.named_sequence @__kernel_config(%r0: {OP} {{transform.consumed}}) -> {OP} {MARKED} {{
    {steps}
    transform.yield %r{len(specs)} : {OP}
  }}
}}
"""


def without_matchers(config):
    return f"""module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__kernel_config(%root: {OP} {READ}) {{
    %op = transform.structured.match ops{{["linalg.matmul"]}} in %root : ({OP}) -> {OP}
    %config = transform.param.constant {config} -> {PARAM}
    transform.annotate %op "compilation_info" = %config : {OP}, {PARAM}
    transform.yield
  }}
}}
"""


def without_guards(spec):
    """As earlier releases wrote it: no matcher looks at a body, or at memory."""
    return re.sub(r" *transform\.include @match_\w+_(body|inputs) .*\n", "", spec)


def header(target="host", device="a CPU", version="3.14", flags=()):
    return Origin(Toolchain.create(target, flags), device, version).header(has_rewrites=False)


def foreign(rank=0, **sizes):
    return theirs({"mine": (sized(**sizes or {"m": 32}), config_of("gemm:32x64x16,f32,nn", rank))})
