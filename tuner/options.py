"""The options of a run, from the command line and from `--config` and `--flags-file`."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from candidates.allowed import Allowed, Precision
from tuner.errors import InputError, suggestion
from tuner.system import host
from tuner.system.files import read_text
from tuner.system.shipped import read_toml, shipped_files

MAX_JOBS = 1024
DEFAULT_MIN_GAIN = 0.002
_MAX_NUMBER = 2**32 - 1
# A comment starts at a # that begins an unquoted word. shlex would also cut `--flag=#attribute`.
_BEFORE_COMMENT = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<=\S)#|[^#])*+""")


@dataclass(frozen=True)
class Options:
    """Field names are the command line's, and the keys of a config file."""

    device: tuple[str, ...] = ()
    cluster: str | None = None
    target: str | None = None
    trials: int | None = None
    time: float | None = None
    min_gain: float | None = None
    top: int | None = None
    db: Path = field(default_factory=lambda: host.cache_folder() / "results.db")
    seed: int = 0
    jobs: int = field(default_factory=host.core_count)
    flag: tuple[str, ...] = ()
    flags_file: Path | None = None
    compile_timeout: float = 60.0
    retry_failed: bool = False
    no_recipes: bool = False
    allow_tf32: bool = False
    allow_tf32x3: bool = False
    exact: bool = False
    split_k: bool = False
    pad: bool = False
    no_rewrites: bool = False
    dim: tuple[str, ...] = ()
    function: str | None = None
    input: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    start_spec: Path | None = None
    no_model_run: bool = False
    no_cache: bool = False
    output: Path = Path("tuning_spec.mlir")
    report: Path | None = None
    baseline: Path | None = None
    tolerance: float | None = None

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


_NAMES = [each.name for each in fields(Options)]
_SWITCHES = [each.name for each in fields(Options) if each.type is bool]
_PLURALS = {f"{name}s": name for name in ("device", "flag", "dim", "input")}


def load_options(config: Path | None, given: Mapping[str, Any]) -> Options:
    """Options given on the command line win over the config file's, except that flags add up."""
    values = _read_config(config) if config else {}
    for name in _NAMES:
        value = given.get(name)
        if value not in (None, [], ()):
            checked = _checked(name, value, f"--{name.replace('_', '-')}")
            values[name] = (*values.get(name, ()), *checked) if name == "flag" else checked
    options = Options(**values)
    if options.no_recipes and (options.allow_tf32 or options.allow_tf32x3):
        raise InputError("Only a recipe can use TF32. Remove --no-recipes, or the TF32 option.")
    if (options.split_k or options.pad) and (options.no_rewrites or options.exact):
        asked = "--split-k" if options.split_k else "--pad"
        other = "--exact, as a rewrite sums in another order" if options.exact else "--no-rewrites"
        raise InputError(f"{asked} contradicts {other}. Remove one of them.")
    return options


def read_flags(path: Path) -> list[str]:
    """Flags as a shell would split them: any number to a line, with quotes and # comments."""
    flags: list[str] = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        code = _BEFORE_COMMENT.match(line.strip().removesuffix("\\"))
        try:
            flags += shlex.split(code[0] if code else "")
        except ValueError as error:
            raise InputError(f"Cannot read line {number} of {path}: {error}.") from error
    return flags


def _read_config(path: Path) -> dict[str, Any]:
    if not path.is_file():
        path = shipped_files("presets").get(str(path).lower(), path)
    values: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        name = key.strip().lower().replace("-", "_")
        name = _PLURALS.get(name, name)
        if name not in _NAMES:
            raise InputError(f"{path} has an unknown option '{key}'. {suggestion(name, _NAMES)}")
        if name in values:
            raise InputError(f"{path} sets '{name}' twice.")
        checked = _checked(name, value, f"'{key}' in {path}")
        values[name] = path.parent / checked if isinstance(checked, Path) else checked
    return values


def _checked(name: str, value: Any, where: str) -> Any:
    if name == "dim" and (
        type(value) is int or (isinstance(value, list) and {*map(type, value)} == {int})
    ):
        return (str(value).strip("[]"),)
    if name in ("device", "flag", "dim", "input", "parameters"):
        items = [value] if isinstance(value, str) else value
        is_valid = isinstance(items, list | tuple) and all(map(_is_text, items))
        _require(is_valid, where, "text or a list of texts", value)
        return tuple(items)
    if name in _SWITCHES:
        _require(isinstance(value, bool), where, "true or false", value)
        return value
    if name in ("target", "function", "cluster"):
        _require(_is_text(value), where, "text", value)
        return value
    if name in ("db", "flags_file", "output", "report", "start_spec", "baseline"):
        _require(isinstance(value, Path) or _is_text(value), where, "a path", value)
        return Path(value).expanduser()
    if name in ("tolerance", "min_gain"):
        return _share(value, where, may_be_zero=name == "min_gain")
    if name in ("time", "compile_timeout"):
        is_valid = type(value) in (int, float) and math.isfinite(value) and 0 < value <= 1e6
        _require(is_valid, where, "a number of seconds above 0, and at most 1,000,000", value)
        return float(value)
    least, most = {"seed": (0, _MAX_NUMBER), "jobs": (1, MAX_JOBS)}.get(name, (1, _MAX_NUMBER))
    is_valid = type(value) is int and least <= value <= most
    _require(is_valid, where, f"a whole number from {least} to {most:,}", value)
    return value


def _share(value: object, where: str, may_be_zero: bool) -> float:
    """5%, 5 and 0.05 are all the same. A bare 1 could be either 1% or 100%."""
    found = re.fullmatch(r"([0-9]*[.]?[0-9]+) ?(%?)", str(value).strip())
    number, is_percent = (float(found[1]), bool(found[2])) if found else (math.nan, False)
    share = number / 100 if is_percent or number > 1 else number
    is_valid = share <= 10 and (may_be_zero or share > 0) and (is_percent or number != 1)
    least = "from 0" if may_be_zero else "above 0 and"
    _require(is_valid, where, f"a share {least} up to 1000%, such as 5% or 0.05", value)
    return share


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _require(is_valid: bool, where: str, expected: str, value: object) -> None:
    if not is_valid:
        raise InputError(f"{where} must be {expected}, not {value!r}.")
