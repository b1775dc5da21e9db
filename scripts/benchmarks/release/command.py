"""The commands: which sections there are, and what each one runs."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from benchmarks.release import tables as blocks
from benchmarks.release.figures import (
    FOLDER,
    ROOT,
    Json,
    checked_out_commit,
    load,
    provenance,
    save,
)
from benchmarks.release.model import measure_model
from benchmarks.release.pages import render_pages
from benchmarks.release.shapes import (
    CPU_SHAPES,
    FAMILIES,
    HEADLINE,
    measure_families,
    measure_shapes,
    shapes_of,
)
from benchmarks.release.triton import measure_triton
from benchmarks.search.compare import score_recordings
from tuner.cli.exits import reporting_errors
from tuner.errors import ExitCode, InputError, TunerError, suggestion
from tuner.system.files import make_folder, write_atomically
from tuner.system.worker import WorkerError

Sections = Mapping[str, Callable[[], Json]]
Value = TypeVar("Value")

_GPU = 0
_URI = f"cuda://{_GPU}"
_DEVICE, _QUICK = f"--device={_URI}", "--config=quick"
_MODEL_LIMIT = "--time=300"  # the preset's own leaves no room for running the model

_CPU_SECTIONS: Sections = {
    "cpu": lambda: measure_shapes(CPU_SHAPES, ["--device=local-task"]),
    "search": lambda: {"devices": score_recordings()},
}


def _gpu_sections(unet: Path) -> Sections:
    return {
        "headline": lambda: measure_shapes([HEADLINE], [_DEVICE]),
        "triton": lambda: measure_triton([HEADLINE], _URI),
        "model": lambda: measure_model(unet, _DEVICE, _QUICK, _MODEL_LIMIT),
    }


def release(
    only: Annotated[list[str] | None, typer.Argument(metavar="[SECTION]...")] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="The CPU's figures, not the GPU's.")] = False,
    unet: Annotated[Path, typer.Option(help="The SDXL UNet's MLIR.")] = Path("unet.mlir"),
    commit: Annotated[str, typer.Option(help="For a copy that is not a git checkout.")] = "",
    output: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Only save them there, for `tables`.")
    ] = None,
) -> None:
    """Measures the figures in the README and the docs, and writes their tables."""
    with reporting_errors(verbose=False):
        sections = _chosen(_CPU_SECTIONS if cpu else _gpu_sections(unet), only)
        if "model" in sections and not unet.is_file():
            raise InputError(f"There is no {unet}. docs/performance.md says where to get the UNet.")
        origin = provenance(commit or checked_out_commit(), None if cpu else _GPU)
        if failures := run_sections(sections, origin, output or ROOT / FOLDER):
            typer.echo("\n".join(["These failed, so no table was written:", *failures]), err=True)
            raise typer.Exit(ExitCode.CHECK_FAILED)
        if not output:
            write_docs(ROOT)


def tables(
    folder: Annotated[Path | None, typer.Argument(exists=True, file_okay=False)] = None,
) -> None:
    """Writes the tables from the saved figures, after taking in those of `release --output`."""
    with reporting_errors(verbose=False):
        write_docs(ROOT, folder)


def families(
    only: Annotated[list[str] | None, typer.Argument(metavar="[SUITE]...")] = None,
) -> None:
    """Prints a table of the kernel families, which would take `release` too long."""
    with reporting_errors(verbose=False):
        suites = _chosen({family: shapes_of(family) for family in FAMILIES}, only)
        section = measure_families(suites, _DEVICE, _QUICK)
    print(blocks.families(section), *section["failures"], sep="\n")
    if section["failures"]:
        raise typer.Exit(ExitCode.CHECK_FAILED)


def run_sections(sections: Sections, origin: Json, folder: Path) -> list[str]:
    """One at a time, so that none disturbs another's times. Returns what failed.

    Each is saved as it ends, and one that fails does not cost the others.
    """
    make_folder(folder)
    failures = []
    for name, measure in sections.items():
        start = time.monotonic()
        try:
            figures = measure()
        except (TunerError, WorkerError) as error:
            failures.append(f"{name}: {error}")
            continue
        seconds = time.monotonic() - start
        save(folder, name, origin | {"section_s": seconds} | figures)
        failures += [f"{name}: {failure}" for failure in figures.get("failures", ())]
        print(f"Saved `{name}`, which took {seconds:.0f} s.", flush=True)
    return failures


def write_docs(root: Path, newer: Path | None = None) -> None:
    """Nothing is written unless every table can be."""
    taken = load(newer) if newer else {}
    if newer and not taken:
        raise InputError(f"{newer} holds no figures.")
    pages = render_pages(root, load(root / FOLDER) | taken)
    for name, figures in taken.items():
        save(root / FOLDER, name, figures)
    for file, text in pages.items():
        write_atomically(file, text)


def _chosen(known: Mapping[str, Value], names: list[str] | None) -> dict[str, Value]:
    for name in names or ():
        if name not in known:
            raise InputError(f"There is no '{name}' here. {suggestion(name, known)}")
    return {name: known[name] for name in names or known}
