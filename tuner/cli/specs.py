"""The `merge` and `show` commands, which need no input and no device."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import typer

from candidates.rewrites.preprocessing import has_rewrites
from candidates.spec.library.merging import Dropped, Merged, Place, merge
from candidates.spec.library.summary import Summary, summarize
from tuner.cli.long_table import print_long_table
from tuner.cli.outputs import count_entries
from tuner.cli.terminal import print_line
from tuner.commands.output_kinds import SPEC
from tuner.commands.spec_backup import write_spec
from tuner.errors import ExitCode
from tuner.report import json_output
from tuner.specs.file import read_linkable_spec, read_spec
from tuner.specs.header import common_origin, read_origin


def run_merge(paths: Sequence[Path], output: Path, strict: bool, as_json: bool) -> None:
    SPEC.check(output)
    specs = list(map(read_linkable_spec, paths))
    origin, notes = common_origin(dict(zip(paths, specs, strict=True)))
    header = [origin.header(any(map(has_rewrites, specs)))] if origin else []
    header.append(f"Merged by iree-tune from {', '.join(each.name for each in paths)}.")
    merged = merge(specs, "\n".join(header))
    conflicts = [each for each in merged.dropped if not each.is_duplicate]
    is_refused = strict and bool(conflicts)
    if not is_refused and (loss := write_spec(output, merged.text)):
        notes.append(loss)

    if as_json:
        sys.stdout.write(_merged_json(merged, paths, None if is_refused else output))
    for line in (*(_describe(each, paths) for each in merged.dropped), *notes):
        print_line(line, as_json)
    counts = f"duplicates: {len(merged.dropped) - len(conflicts)}; conflicts: {len(conflicts)}"
    if is_refused:
        print_line(f"{output} was not written ({counts}).", as_json)
        raise typer.Exit(ExitCode.CHECK_FAILED)
    print_line(f"Wrote {output} with {count_entries(len(merged.kept))} ({counts}).", as_json)


def run_show(path: Path, as_json: bool) -> None:
    spec = read_spec(path)
    entries, origin = summarize(spec), read_origin(spec)
    if as_json:
        sys.stdout.write(
            json_output.document(
                target=origin and origin.toolchain.target,
                device=origin and origin.device,
                iree_version=origin and origin.iree_version,
                entries=list(map(_entry_json, entries)),
            )
        )
        return
    if entries:
        columns = ["Entry", ">Line", "Matches", "Pipeline", "Config", "Comment"]
        print_long_table(columns, map(_row, entries))
        print_line()
    facts = [f"for {origin.toolchain.target}"] if origin else []
    if origin and origin.device:
        facts.append(f"measured on {origin.device} with IREE {origin.iree_version}")
    print_line(", ".join([f"{path} has {count_entries(len(entries))}", *facts]) + ".")


def _describe(each: Dropped, paths: Sequence[Path]) -> str:
    def place(at: Place) -> str:
        return f"{at.entry} ({paths[at.spec]}, line {at.line})"

    if each.is_duplicate:
        return f"Duplicate: {place(each.place)} repeats {place(each.kept)}."
    return (
        f"Conflict: {place(each.place)} is left out. "
        f"{place(each.kept)} takes the same ops first, and gives them another config."
    )


def _merged_json(merged: Merged, paths: Sequence[Path], output: Path | None) -> str:
    def place(at: Place) -> json_output.Json:
        return asdict(at) | {"spec": str(paths[at.spec])}

    def dropped(are_duplicates: bool) -> list[json_output.Json]:
        chosen = (each for each in merged.dropped if each.is_duplicate == are_duplicates)
        return [{"dropped": place(each.place), "kept": place(each.kept)} for each in chosen]

    return json_output.document(
        output=output and str(output),
        entries=list(map(place, merged.kept)),
        duplicates=dropped(are_duplicates=True),
        conflicts=dropped(are_duplicates=False),
    )


def _entry_json(each: Summary) -> json_output.Json:
    return {
        "name": each.name,
        "line": each.line,
        "is_rewrite": each.is_rewrite,
        "matches": each.matches,
        "pipeline": each.config and each.config.pipeline,
        "config": each.config and each.config.text,
        "comment": each.comment,
    }


def _row(each: Summary) -> list[str]:
    pipeline = "rewrite" if each.is_rewrite else each.config.pipeline if each.config else "-"
    settings = each.config.settings if each.config else "-"
    comment = "; ".join(each.comment.splitlines())
    return [each.name, str(each.line), each.matches or "-", pipeline, settings, comment]
