"""Writes out everything needed to study or reproduce one stored trial."""

import shlex
from collections.abc import Collection
from pathlib import Path

from candidates.spec.writer import SpecEntry, render_spec
from tuner.compiler.harness import build_harness
from tuner.compiler.iree_compile import Compiler, executable, iree_version
from tuner.compiler.kernels import trial_flags
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.extraction.stages import Stages
from tuner.failures import Failure
from tuner.results.trial import Trial
from tuner.store import StoredDispatch
from tuner.store.restore import restore_dispatches
from tuner.store.untrusted.flags import require_harmless
from tuner.store.untrusted.programs import why_unsafe_config, why_unsafe_dispatch
from tuner.system.files import make_folder, write_atomically


def dump_trial(
    dispatch: StoredDispatch,
    trial: Trial,
    folder: Path,
    timeout_s: float,
    given_flags: Collection[str],
) -> Failure | None:
    """Compiles the trial again, and returns how that failed, if it did."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder with -o.")
    conditions = dispatch.conditions
    if conditions.iree_version != iree_version():
        raise InputError(
            f"Trial {trial.id} ran on IREE {conditions.iree_version}, and {iree_version()} is "
            "installed. Install the first to reproduce it."
        )
    toolchain = Toolchain(conditions.target, conditions.flags)
    require_harmless(toolchain, given_flags)
    if refusal := why_unsafe_dispatch(conditions.ir) or why_unsafe_config(trial.config):
        raise InputError(f"Trial {trial.id} was not compiled, because {refusal}.")
    spec, harness_file = folder.absolute() / "spec.mlir", folder.absolute() / "harness.mlir"
    flags = [
        *trial_flags(toolchain, spec),
        f"--iree-hal-dump-executable-files-to={folder.absolute() / 'compiled'}",
        f"-o={folder.absolute() / 'kernel.vmfb'}",
    ]
    make_folder(folder)
    write_atomically(folder / "dispatch.mlir", conditions.ir)
    command = shlex.join([str(executable()), str(harness_file), *flags])
    write_atomically(folder / "reproduce.sh", f"#!/bin/sh\n{command}\n")
    with Compiler() as compiler:
        write_atomically(spec, _spec(dispatch, trial, Stages(toolchain, compiler)))
        harness = build_harness(conditions.ir, toolchain, compiler)
        if isinstance(harness, Failure):
            return harness
        write_atomically(harness_file, harness)
        result = compiler.run(harness_file, flags, timeout_s)
    return result if isinstance(result, Failure) else None


def _spec(dispatch: StoredDispatch, trial: Trial, stages: Stages) -> str:
    restored = restore_dispatches([dispatch], stages)[dispatch]
    if isinstance(restored, str):
        raise InputError(f"Cannot write the spec of trial {trial.id}: {restored}.")
    comment = f"Trial {trial.id} of {dispatch.name}: {trial.status}"
    return render_spec([SpecEntry(restored.problem, trial.config, comment)])
