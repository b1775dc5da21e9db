"""A target's name, the `iree-compile` flags that select it, and the flag that applies a spec."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from candidates import mlir
from candidates.mlir import opaque
from candidates.target import CpuTarget, Target, read_gpu_target
from tuner.compiler.iree_compile import ONE_THREAD, Compiler
from tuner.errors import InputError
from tuner.failures import Failure
from tuner.system import host

HOST = "host"
TESTED_TARGETS = ("sm_80", "sm_89", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", HOST)

STACK_USAGE_FLAG = "--stack-usage-file"  # LLVM's. It does not change the binary
_SPEC_FLAG = "--iree-codegen-tuning-spec-path"
_LIBRARY_FLAG = "--iree-codegen-transform-dialect-library"
_PREPROCESSING_FLAG = "--iree-preprocessing-transform-spec-filename"
_PIPELINE_FLAG = "--iree-preprocessing-pass-pipeline"
_HOST_CPU_FLAG = "--iree-llvmcpu-target-cpu"
_TARGET_FLAGS = {
    "--iree-hal-target-device",
    "--iree-hal-target-backends",
    "--iree-hal-local-target-device-backends",
    "--iree-cuda-target",
    "--iree-rocm-target",
    "--iree-hip-target",
}
_RESERVED_FLAGS = {
    _SPEC_FLAG,
    _LIBRARY_FLAG,
    STACK_USAGE_FLAG,
    "--o",
    "--compile-to",
    "--compile-from",
    "--compile-mode",
    "--output-format",
    "--help",
    "--version",
}
# Runs on the main thread, and leaves the spec in the cache that both of IREE's spec flags read.
_LOAD_SPEC = 'iree-codegen-materialize-tuning-specs{{tuning-spec-path="{}"}}'
_PROGRAM = """
func.func @probe(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.negf %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""
_EXECUTABLE = """
stream.executable public @probe {
  stream.executable.export public @probe
  builtin.module { func.func @probe() { return } }
}"""


@dataclass(frozen=True)
class Toolchain:
    target: str
    user_flags: tuple[str, ...] = ()
    takes_library: bool = False  # for a spec that only the library flag applies, on any target

    @staticmethod
    def create(target: str, user_flags: Sequence[str] = ()) -> "Toolchain":
        """Checks a user's target and flags. Flags that repeat the target's own are dropped."""
        bare = Toolchain(canonical_target(target))
        flags = tuple(flag for flag in user_flags if flag not in bare.flags)
        for flag in flags:
            if not flag.startswith("-"):
                raise InputError(f"'{flag}' is not a flag. Write each flag as --name=value.")
            if _flag_name(flag) in _RESERVED_FLAGS:
                raise InputError(f"The tuner sets {flag.split('=')[0]} itself. Remove that flag.")
            if _flag_name(flag) in _TARGET_FLAGS:
                raise InputError(
                    f"{flag} is not among the flags of target {bare.target}. "
                    "Remove it, and choose the target with --target."
                )
        return Toolchain(bare.target, flags)

    @property
    def driver(self) -> str:
        """The family of IREE runtime drivers that runs this target's code."""
        if self.target == HOST:
            return "local"
        return "cuda" if self.target.startswith("sm_") else "hip"

    @property
    def flags(self) -> list[str]:
        flags = [f"--iree-hal-target-device={self.driver}"]
        if self.target != HOST:
            backend = "cuda" if self.driver == "cuda" else "rocm"
            flags.append(f"--iree-{backend}-target={self.target}")
        else:
            flags.append("--iree-hal-local-target-device-backends=llvm-cpu")
            if not self._given(_HOST_CPU_FLAG):
                flags.append(f"{_HOST_CPU_FLAG}=host")
        return [*flags, *self.user_flags]

    @property
    def apply_flag(self) -> str:
        # CUDA accepts the tuning spec flag and silently ignores it.
        return _LIBRARY_FLAG if self.driver == "cuda" or self.takes_library else _SPEC_FLAG

    @property
    def why_no_rewrites(self) -> str | None:
        if self._given(_PREPROCESSING_FLAG):
            return f"a rewrite needs {_PREPROCESSING_FLAG}, and IREE takes only yours"
        return None

    def spec_flags(self, spec: Path | str, has_rewrites: bool = False) -> list[str]:
        names = [self.apply_flag, _PREPROCESSING_FLAG] if has_rewrites else [self.apply_flag]
        return [f"{name}={spec}" for name in names]

    def flags_with_spec(self, spec: Path, has_rewrites: bool = False) -> list[str]:
        self.check_spec_path(spec)
        return [*self.flags, self._early_load_flag(spec), *self.spec_flags(spec, has_rewrites)]

    def _early_load_flag(self, spec: Path) -> str:
        """Makes IREE load the spec before its workers need it, as one that loads it can deadlock.

        A worker verifies the spec under a lock, and helps with other tasks while it waits for that.
        If one of those is another executable's, it asks for the lock again.
        """
        if re.search('["{}]', os.fspath(spec)):  # a pass's option cannot hold these
            return ONE_THREAD
        # IREE takes only the last pipeline, so this one repeats the user's.
        own = self._given(_PIPELINE_FLAG)
        passes = own[-1].partition("(")[2].removesuffix(")").strip() if own else ""
        pipeline = ",".join(filter(None, (passes, _LOAD_SPEC.format(spec))))
        return f"{_PIPELINE_FLAG}=builtin.module({pipeline})"

    def _given(self, name: str) -> list[str]:
        return [flag for flag in self.user_flags if _flag_name(flag) == name]

    def check_spec_path(self, spec: Path) -> None:
        if self.apply_flag == _LIBRARY_FLAG and "@" in os.fspath(spec):
            raise InputError(
                f"IREE cuts the path in {_LIBRARY_FLAG} at '@', so {spec} would never apply. "
                "Use a path without it."
            )


def canonical_target(name: str) -> str:
    """The target to compile for. IREE has no `sm_90`; the driver compiles older PTX on load."""
    name = name.strip().lower()
    if capability := re.fullmatch(r"sm_([0-9]{2,3})[af]?", name):
        number = int(capability[1])
        if number in (90, 100, 103):
            return "sm_80"
        # These chips have sm_89's 99 KiB of shared memory, not sm_80's 163.
        return "sm_89" if number in (110, 120, 121) else f"sm_{number}"
    if name == HOST or re.fullmatch(r"gfx[0-9a-f]{3,4}", name):
        return name
    raise _unknown_target(name)


@mlir.context()
def describe_target(
    toolchain: Toolchain, compiler: Compiler, units: int | None = None, arch: str | None = None
) -> Target:
    """Asks the compiler about the target, which also proves that it takes the user's flags.

    `units` and `arch` are the device's, where there is one.
    """
    output = _probe(toolchain, compiler)
    if isinstance(output, Failure):
        if isinstance(_probe(Toolchain(toolchain.target), compiler), Failure):
            raise _unknown_target(toolchain.target)
        raise InputError(f"iree-compile does not accept the given flags: {output.detail}")
    module = ir.Module.parse(output)
    if not (variants := iree_codegen.get_executable_variant_ops(module)):
        raise InputError("With the given flags, iree-compile makes no kernels to tune.")
    attribute = variants[0].attributes["target"]
    configuration = opaque.target_configuration(attribute)
    if toolchain.target == HOST:
        return _cpu_target(configuration, units or host.core_count())
    if "iree_codegen.target_info" not in configuration:
        raise _unknown_target(toolchain.target)
    return read_gpu_target(attribute, arch or toolchain.target, units)


def _probe(toolchain: Toolchain, compiler: Compiler) -> bytes | Failure:
    """The early stages take most of the time, and only the user's flags can make them fail."""
    flags = [*toolchain.flags, "--compile-to=executable-sources"]
    if toolchain.user_flags:
        return compiler.run(_PROGRAM, flags)
    return compiler.run(_EXECUTABLE, [*flags, "--compile-from=stream"])


def _cpu_target(configuration: ir.DictAttr, cores: int) -> CpuTarget:
    vector_bytes = configuration["native_vector_size"].value
    machine = configuration["target_triple"].value.partition("-")[0]
    if machine != platform.machine():
        raise InputError(
            f"The given flags compile for {machine}, and this CPU is {platform.machine()}. "
            "Tune on the machine that will run the code."
        )
    is_narrow_x86 = machine.startswith("x86") and vector_bytes < 64
    return CpuTarget(vector_bytes, vector_registers=16 if is_narrow_x86 else 32, cores=cores)


def _flag_name(flag: str) -> str:
    return "--" + flag.lstrip("-").partition("=")[0]


def _unknown_target(name: str) -> InputError:
    return InputError(f"Unknown target '{name}'. Choose from {', '.join(TESTED_TARGETS)}.")
