"""The options that several commands share. None means "not given", so a config file may set it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT",
        help="A model (.mlir, .mlirbc, .onnx), an executable that IREE dumped, suite:NAME, or a "
        "shape such as gemm:512x1536x384,f32,nn, conv:2x32x32x640,filters=640,kernel=3x3,pad=1 "
        "or attention:20x4096x4096x64,causal.",
    ),
]
Output = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="SPEC", help="The spec to write.", show_default="tuning_spec.mlir"
    ),
]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write the results as JSON.")]
Trials = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Trials per dispatch, stored ones included.",
        show_default="256 on a GPU, 128 on the CPU, unlimited with --time",
    ),
]
Time = Annotated[float | None, Option(metavar="SECONDS", help="Time for the whole run.")]
MinGain = Annotated[
    str | None,
    Option(
        metavar="SHARE",
        help="Stop once more trials are unlikely to save this share of an input's time.",
        show_default="0.2%, or 0 with --trials",
    ),
]
Top = Annotated[int | None, Option(metavar="N", help="Only the N costliest dispatches.")]
Devices = Annotated[
    list[str] | None,
    Option(
        metavar="URI",
        help="cuda://0, hip://1, local-task or local-sync. Repeats.",
        show_default="every GPU of one model, else the CPU",
    ),
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Compile and measure on the Ray cluster at HOST:PORT, or auto."),
]
Target = Annotated[
    str | None,
    Option(metavar="T", help="sm_80, gfx942, host and so on.", show_default="the device's"),
]
Flags = Annotated[
    list[str] | None,
    Option(metavar="FLAG", help="One of your iree-compile flags, as --flag=--name=value. Repeats."),
]
FlagsFile = Annotated[Path | None, Option(metavar="FILE", help="A file of iree-compile flags.")]
Db = Annotated[
    Path | None,
    Option(metavar="FILE", help="The results store.", show_default="~/.cache/iree-tune/results.db"),
]
Seed = Annotated[
    int | None, Option(metavar="N", help="Seeds the test inputs and the search.", show_default="0")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Compile workers.", show_default="all cores")]
CompileTimeout = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Limit on compiling one candidate.", show_default="60"),
]
RetryFailed = Annotated[
    bool | None,
    Option("--retry-failed", help="Forget stored timeouts, hangs, faults and crashes."),
]
NoRecipes = Annotated[
    bool | None, Option("--no-recipes", help="Only plain configs, for IREE's own pipelines.")
]
AllowTf32 = Annotated[
    bool | None,
    Option("--allow-tf32", help="Let NVIDIA's tensor cores round f32 inputs to 11 bits."),
]
AllowTf32x3 = Annotated[
    bool | None,
    Option("--allow-tf32x3", help="Let them multiply f32 in three TF32 passes, nearly exactly."),
]
Exact = Annotated[
    bool | None, Option("--exact", help="Only winners that give the default's very bits.")
]
SplitK = Annotated[
    bool | None, Option("--split-k", help="Try split-K on every static GEMM and convolution.")
]
Pad = Annotated[
    bool | None, Option("--pad", help="Try padding the inputs of every unaligned static GEMM.")
]
NoRewrites = Annotated[
    bool | None,
    Option("--no-rewrites", help="Never split or pad, so that one flag applies the spec."),
]
Dims = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]SIZES",
        help="The sizes to tune dynamic dimensions for, such as 1,128,2048. Repeats.",
        show_default="32,128,512",
    ),
]
Function = Annotated[
    str | None, Option(metavar="NAME", help="The model's entry point.", show_default="all")
]
ModelInputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="VALUE",
        help="An input of the model, as iree-run-module takes it. Repeats.",
        show_default="seeded",
    ),
]
Parameters = Annotated[
    list[str] | None,
    Option(metavar="[SCOPE=]FILE", help="The model's weights. Repeats.", show_default="seeded"),
]
StartSpec = Annotated[
    Path | None, Option(metavar="SPEC", help="A spec to beat, whose other entries are kept.")
]
NoModelRun = Annotated[
    bool | None,
    Option(
        "--no-model-run/--model-run",
        help="Compile the model with the spec, but do not run it.",
        show_default=False,
    ),
]
NoCache = Annotated[
    bool | None, Option("--no-cache", help="Find the dispatches afresh, and keep nothing of that.")
]
# Scripts pass one set of options to every command, so those with no use for these take them too.
UnusedDb = Annotated[Path | None, Option(hidden=True)]
UnusedSeed = Annotated[int | None, Option(hidden=True)]
UnusedTrials = Annotated[int | None, Option(hidden=True)]
UnusedTime = Annotated[float | None, Option(hidden=True)]
Config = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="These options from a TOML file, or a preset: quick, default or thorough.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show a traceback on errors.")]
