"""The `list`, `candidates` and `devices` commands, which tune nothing."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from tuner.cli.terminal import (
    number,
    pairs,
    percent,
    print_line,
    print_reasons,
    print_table,
    tflops,
)
from tuner.commands.candidates import Preview
from tuner.commands.listing import Listing, describe_models, list_dispatches
from tuner.device.discovery import choose_devices, find_devices
from tuner.options import Options
from tuner.program.dispatch import Found
from tuner.report import json_output
from tuner.results.progress import Progress

_COLUMNS = "Dispatch", "Kind", ">Calls"


def show_dispatches(inputs: Sequence[str], options: Options, measure: bool, as_json: bool) -> None:
    progress = Progress(lambda event: print_line(event.message, stderr=True))
    listing = list_dispatches(inputs, options, measure, progress)
    if as_json:
        sys.stdout.write(json_output.listing(listing))
        return
    (_print_profile if measure else _print_costs)(listing)
    if skipped := listing.inventory.skipped_beside(listing.top):
        print_line()
        rows = ([*_identity(found), found.reason] for found in skipped)
        print_table(["Skipped", "Kind", ">Calls", "Reason"], rows)
    print_line()
    for line in describe_models(listing.inventory.models):
        print_line(line)
    counts = f"{len(listing.tunable)} tunable, {len(listing.inventory.skipped)} skipped"
    print_line(f"For {listing.target}: {counts}.")


def _identity(found: Found) -> list[object]:
    return [found.name, found.kind, found.calls]


def _print_costs(listing: Listing) -> None:
    total = sum(found.cost for found in listing.tunable) or 1

    def row(found: Found) -> list[object]:
        gflop, share = number(found.flops / 1e9 or None, 2), percent(found.cost / total)
        return [*_identity(found), gflop, share, pairs(found.description)]

    shown = listing.tunable[: listing.top]
    print_table([*_COLUMNS, ">GFLOP", ">Share", "Problem"], map(row, shown))


def _print_profile(listing: Listing) -> None:
    rows = [
        [
            *_identity(found),
            number(rates.time_us),
            percent(rates.share),
            tflops(rates.tflops),
            number(rates.gb_per_s, 0),
            number(rates.time_us / rates.roofline_us, 1, "x"),
        ]
        for found, rates in listing.rates.items()
    ]
    columns = [*_COLUMNS, ">Time us", ">Share", ">TFLOP/s", ">GB/s", ">Over roofline"]
    print_table(columns, rows[: listing.top])
    print_reasons("Not measured:", ((found.name, why) for found, why in listing.failures.items()))


def show_candidates(preview: Preview, folder: Path | None, as_json: bool) -> None:
    """Knobs that are the same in every row stand once, above the table."""
    if as_json:
        sys.stdout.write(json_output.candidates(preview))
        return
    rows, toolchain = preview.rows, preview.toolchain
    knobs = {name: {row["knobs"][name] for row in rows} for name in rows[0]["knobs"]}
    varied = [name for name, values in knobs.items() if len(values) > 1]
    for name, value in rows[0]["knobs"].items():
        if name not in varied:
            print_line(f"{name}: {value}")
    compiled = ["Compiled"] if "compiled" in rows[0] else []
    print_table(
        [">Rank", *varied, ">Estimate us", *compiled],
        (
            [rank, *(row["knobs"][name] for name in varied), number(row["estimate_us"])]
            + ([row["error"] or "yes"] if compiled else [])
            for rank, row in enumerate(rows)
        ),
    )
    count = f"{len(rows):,} of {preview.count:,}"
    print_line(f"\n{count} candidates for {preview.dispatch} on {toolchain.target}.")
    print_reasons("Skipped", ((found.name, found.reason) for found in preview.skipped))
    if folder:
        flags = shlex.join(toolchain.flags_with_spec(Path("FILE")))
        print_line(f"Wrote their specs to {folder}. Apply one with: {flags}")


def show_devices(as_json: bool) -> None:
    devices = find_devices()
    chosen = choose_devices(devices, (), None)
    if as_json:
        sys.stdout.write(json_output.devices(devices, chosen))
        return
    rows = (
        [
            *(device.uri, device.model, device.arch, device.target, device.units),
            number(device.memory_bytes and device.memory_bytes / 2**30),
            "yes" if device in chosen else "",
        ]
        for device in devices
    )
    print_table(["Device", "Model", "Arch", "Target", ">Units", ">GiB", "Default"], rows)
