"""Defines each option once, for the command line, for config files and for the API."""

# ruff: noqa: RUF009 - `_option` makes a field

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from candidates.allowed import Allowed, Precision
from tuner.errors import InputError, suggestion
from tuner.options.kinds import SECONDS, SIZES, SWITCH, Kind, path, share, text, texts, whole_number
from tuner.system import host
from tuner.system.files import read_text
from tuner.system.shipped import read_toml, shipped_files

DEFAULT_MIN_GAIN = 0.002
_DEFAULT_SPEC = Path("tuning_spec.mlir")
# What a shell drops, outside quotes. shlex keeps a continued line's end, and cuts `--flag=#map`.
_NOT_FLAGS = re.compile(r"""\\ *$|(?<!\S)#.*|('[^']*'|"(?:\\.|[^"\\])*"|\\.)""", re.MULTILINE)


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    default: str = ""  # in words
    flags: tuple[str, ...] = ()  # where the name does not give them


def _option(
    kind: Kind, help: str, by_default: str = "", *, flags: tuple[str, ...] = (), **default: Any
) -> Any:
    """`default` is as `field` takes it. Without one, an option is off, empty or None."""
    metadata = {"option": Option(kind, help, by_default or str(default.get("default", "")), flags)}
    return field(metadata=metadata, **default or {"default": kind.unset})


@dataclass(frozen=True, kw_only=True)
class Options:
    """A field's name is also its flag, its key in a config file and its keyword in the API."""

    output: Path = _option(
        path("SPEC"), "The spec to write.", flags=("--output", "-o"), default=_DEFAULT_SPEC
    )
    report: Path | None = _option(path(), "Also write the results as JSON.")
    baseline: Path | None = _option(
        path("REPORT"), "Measure, and hold each gain to that in a saved report."
    )
    tolerance: float | None = _option(
        share(may_be_zero=False),
        "The slowdown that still passes, such as 5% or 0.05.",
        "5% on a GPU, 10% on the CPU",
    )
    trials: int | None = _option(
        whole_number(),
        "Trials per dispatch, stored ones included.",
        "256 on a GPU, 128 on the CPU, unlimited with --time",
    )
    time: float | None = _option(SECONDS, "Time for the whole run.")
    min_gain: float | None = _option(
        share(may_be_zero=True),
        "Stop once more trials are unlikely to save this share of an input's time.",
        f"{DEFAULT_MIN_GAIN:.1%}, or 0 with --trials",
    )
    top: int | None = _option(whole_number(), "Only the N costliest dispatches.")
    device: tuple[str, ...] = _option(
        texts("URI"),
        "cuda://0, hip://1, local-task or local-sync. Repeats.",
        "every GPU of one model, else the CPU",
    )
    cluster: str | None = _option(
        text("ADDRESS"), "Compile and measure on the Ray cluster at HOST:PORT, or auto."
    )
    target: str | None = _option(text("T"), "sm_80, gfx942, host and so on.", "the device's")
    flag: tuple[str, ...] = _option(
        texts("FLAG"), "One of your iree-compile flags, as --flag=--name=value. Repeats."
    )
    flags_file: Path | None = _option(path(), "A file of iree-compile flags.")
    db: Path = _option(
        path(),
        "The results store.",
        "~/.cache/iree-tune/results.db",
        default_factory=lambda: host.cache_folder() / "results.db",
    )
    seed: int = _option(whole_number(least=0), "Seeds the test inputs and the search.", default=0)
    jobs: int = _option(
        whole_number(most=1024), "Compile workers.", "all cores", default_factory=host.core_count
    )
    compile_timeout: float = _option(SECONDS, "Limit on compiling one candidate.", default=60)
    retry_failed: bool = _option(SWITCH, "Forget stored timeouts, hangs, faults and crashes.")
    no_recipes: bool = _option(SWITCH, "Only plain configs, for IREE's own pipelines.")
    allow_tf32: bool = _option(SWITCH, "Let NVIDIA's tensor cores round f32 inputs to 11 bits.")
    allow_tf32x3: bool = _option(
        SWITCH, "Let them multiply f32 in three TF32 passes, nearly exactly."
    )
    dim: tuple[str, ...] = _option(
        SIZES,
        "The sizes to tune dynamic dimensions for, such as 1,128,2048. Repeats.",
        "32,128,512",
    )
    function: str | None = _option(text("NAME"), "The model's entry point.", "all")
    input: tuple[str, ...] = _option(
        texts("VALUE"), "An input of the model, as iree-run-module takes it. Repeats.", "seeded"
    )
    no_cache: bool = _option(SWITCH, "Find the dispatches afresh, and keep nothing of that.")
    parameters: tuple[str, ...] = _option(
        texts("[SCOPE=]FILE"), "The model's weights. Repeats.", "seeded"
    )
    no_model_run: bool = _option(
        SWITCH,
        "Compile the model with the spec, but do not run it.",
        flags=("--no-model-run/--model-run",),
    )
    start_spec: Path | None = _option(path("SPEC"), "A spec to beat, whose other entries are kept.")
    exact: bool = _option(SWITCH, "Only winners that give the default's very bits.")
    split_k: bool = _option(SWITCH, "Try split-K on every static GEMM and convolution.")
    pad: bool = _option(SWITCH, "Try padding the inputs of every unaligned static GEMM.")
    no_rewrites: bool = _option(SWITCH, "Never split or pad, so that one flag applies the spec.")

    @property
    def allowed(self) -> Allowed:
        precision = Precision.tf32x3 if self.allow_tf32x3 else Precision.native
        return Allowed(not self.no_recipes, Precision.tf32 if self.allow_tf32 else precision)

    @property
    def worthwhile_gain(self) -> float:
        """Whoever names a number of trials gets them all, unless they also name a gain."""
        if self.min_gain is None:
            return 0 if self.trials else DEFAULT_MIN_GAIN
        return self.min_gain

    def user_flags(self) -> list[str]:
        return [*(read_flags(self.flags_file) if self.flags_file else ()), *self.flag]


OPTIONS: dict[str, Option] = {own.name: own.metadata["option"] for own in fields(Options)}
CONFIG = Option(path(), "These options from a TOML file, or a preset: quick, default or thorough.")
_PLURALS = {f"{name}s": name for name in ("device", "flag", "dim", "input")}


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def load_options(
    given: Mapping[str, Any], spell: Callable[[str], str] = flag_of, **defaults: Any
) -> Options:
    """Those given win over those in their `config`, except that flags add up. None is not given."""
    values, config = defaults, given.get("config")
    if config is not None:
        values |= _read_config(CONFIG.kind.read(config, spell("config")))
    for name, option in OPTIONS.items():
        value = given.get(name)
        if value is not None and not (isinstance(value, list | tuple) and not value):
            kept = option.kind.read(value, spell(name))
            values[name] = (*values.get(name, ()), *kept) if name == "flag" else kept
    options = Options(**values)
    if options.no_recipes and (options.allow_tf32 or options.allow_tf32x3):
        raise InputError("Only a recipe can use TF32. Remove --no-recipes, or the TF32 option.")
    if (options.split_k or options.pad) and (options.no_rewrites or options.exact):
        asked = "--split-k" if options.split_k else "--pad"
        other = "--exact, as a rewrite sums in another order" if options.exact else "--no-rewrites"
        raise InputError(f"{asked} contradicts {other}. Remove one of them.")
    return options


def read_flags(file: Path) -> list[str]:
    try:
        return shlex.split(_NOT_FLAGS.sub(r"\1", read_text(file)))
    except ValueError as error:
        raise InputError(f"Cannot read {file}: {error}.") from error


def _read_config(file: Path) -> dict[str, Any]:
    if not file.is_file():
        file = shipped_files("presets").get(str(file).lower(), file)
    values: dict[str, Any] = {}
    for key, value in read_toml(file).items():
        name = key.strip().lower().replace("-", "_")
        name = _PLURALS.get(name, name)
        if name not in OPTIONS:
            raise InputError(f"{file} has an unknown option '{key}'. {suggestion(name, OPTIONS)}")
        if name in values:
            raise InputError(f"{file} sets '{name}' twice.")
        kept = OPTIONS[name].kind.read(value, f"'{key}' in {file}")
        values[name] = file.parent / kept if isinstance(kept, Path) else kept
    return values
