"""The `export`, `merge` and `show` commands, which need no input and no device."""

import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from candidates.rewrites.preprocessing import has_rewrites
from candidates.spec.library.merging import Place, merge
from candidates.spec.library.summary import Summary, summarize
from tuner.cli.terminal import (
    count_entries,
    number,
    print_how_to_apply,
    print_line,
    print_table,
    ratio,
)
from tuner.commands.export import export
from tuner.commands.export.environment import choose_environment
from tuner.commands.outputs import SPEC, check_run_outputs
from tuner.commands.spec_backup import write_spec
from tuner.errors import ExitCode, InputError
from tuner.options import Options
from tuner.report import json_output
from tuner.results.entry import RewriteEntry, entries_of
from tuner.specs.file import read_linkable_spec, read_spec
from tuner.specs.header import common_origin, read_origin
from tuner.store import Store


def run_export(options: Options, no_flags: bool, device_model: str | None, as_json: bool) -> None:
    check_run_outputs(options)
    with Store(options.db, create=False) as store:
        environment = choose_environment(store, options, no_flags, device_model)
        environment.toolchain.check_spec_path(options.output.absolute())
        result = export(store, environment, options)
    for name, reason in result.left_out:
        print_line(f"Left out {name}: {reason}", stderr=True)
    if not result.choices:
        raise InputError(f"No win in {options.db} still holds, so nothing was written.")
    flags = environment.toolchain.flags_with_spec(options.output.absolute(), bool(result.rewrites))
    backup_note = write_spec(options.output, result.spec)
    if as_json:
        sys.stdout.write(json_output.export(result, flags))
    else:
        rows = (
            [
                dispatch.name
                + (f", {choice.method.label}" if isinstance(choice, RewriteEntry) else ""),
                number(score.timings.default_us),
                number(score.timings.tuned_us),
                ratio(score.timings.speedup),
            ]
            for choice in result.choices
            for dispatch, score in choice.scores.items()
        )
        print_table(["Dispatch", ">Default us", ">Tuned us", ">Speed-up"], rows)
    if backup_note:
        print_line(f"\n{backup_note}", as_json)
    count = count_entries(len(entries_of(result.choices)), len(result.rewrites))
    summary = f"{count}, checked against the verified binaries"
    print_how_to_apply(options.output, summary, flags, as_json)


def run_merge(paths: Sequence[Path], output: Path, strict: bool, as_json: bool) -> None:
    def place(at: Place) -> str:
        return f"{at.entry} ({paths[at.spec]}, line {at.line})"

    SPEC.check(output)
    specs = list(map(read_linkable_spec, paths))
    origin, notes = common_origin(dict(zip(paths, specs, strict=True)))
    header = [origin.header(any(map(has_rewrites, specs)))] if origin else []
    header.append(f"Merged by iree-tune from {', '.join(path.name for path in paths)}.")
    merged = merge(specs, "\n".join(header))
    conflicts = sum(not dropped.is_duplicate for dropped in merged.dropped)
    is_refused = strict and conflicts
    if not is_refused and (backup_note := write_spec(output, merged.text)):
        notes.append(backup_note)

    if as_json:
        sys.stdout.write(json_output.merged(merged, paths, None if is_refused else output))
    for dropped in merged.dropped:
        own, kept = place(dropped.place), place(dropped.kept)
        conflict = f"{kept} takes the same ops first, and gives them another config"
        if dropped.is_duplicate:
            print_line(f"Duplicate: {own} repeats {kept}.", as_json)
        else:
            print_line(f"Conflict: {own} is left out. {conflict}.", as_json)
    for note in notes:
        print_line(note, as_json)
    counts = f"duplicates: {len(merged.dropped) - conflicts}; conflicts: {conflicts}"
    if is_refused:
        print_line(f"{output} was not written ({counts}).", as_json)
        raise typer.Exit(ExitCode.CHECK_FAILED)
    print_line(f"Wrote {output} with {count_entries(len(merged.kept))} ({counts}).", as_json)


def run_show(path: Path, as_json: bool) -> None:
    spec = read_spec(path)
    entries, origin = summarize(spec), read_origin(spec)
    if as_json:
        sys.stdout.write(json_output.spec(entries, origin))
        return
    if entries:
        columns = ["Entry", ">Line", "Matches", "Pipeline", "Config", "Comment"]
        print_table(columns, map(_row, entries))
        print_line()
    facts = [f"for {origin.toolchain.target}"] if origin else []
    if origin and origin.device:
        facts.append(f"measured on {origin.device} with IREE {origin.iree_version}")
    print_line(", ".join([f"{path} has {count_entries(len(entries))}", *facts]) + ".")


def _row(entry: Summary) -> list[object]:
    pipeline = "rewrite" if entry.is_rewrite else entry.config.pipeline if entry.config else "-"
    settings = entry.config.settings if entry.config else "-"
    comment = "; ".join(entry.comment.splitlines())
    return [entry.name, entry.line, entry.matches or "-", pipeline, settings, comment]
