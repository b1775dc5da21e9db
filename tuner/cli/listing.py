"""The `list` and `devices` commands."""

import sys
from collections.abc import Sequence

from tuner import json_output
from tuner.cli.terminal import number, pairs, print_line, print_table
from tuner.device.discovery import choose_devices, find_devices
from tuner.options import Options
from tuner.plan import make_plan


def show_dispatches(inputs: Sequence[str], options: Options, as_json: bool) -> None:
    with make_plan(inputs, options, to_measure=False) as plan:
        inventory, target = plan.inventory, plan.toolchain.target
    shown = inventory.top(options.top)
    if as_json:
        sys.stdout.write(json_output.listing(shown, inventory.skipped, target))
        return
    total = sum(each.cost for each in inventory.dispatches)
    print_table(
        ["Dispatch", "Kind", ">Calls", ">GFLOP", ">Share", "Problem"],
        (
            [
                each.name,
                each.kind,
                str(each.calls),
                number(each.problem.flops / 1e9, 2),
                f"{each.cost / total:.1%}",
                pairs(each.description),
            ]
            for each in shown
        ),
    )
    if inventory.skipped and options.top is None:
        print_line()
        rows = ([each.name, each.kind, str(each.calls), each.reason] for each in inventory.skipped)
        print_table(["Skipped", "Kind", ">Calls", "Reason"], rows)
    print_line(
        f"\nFor {target}: {len(inventory.dispatches)} tunable, {len(inventory.skipped)} skipped."
    )


def show_devices(as_json: bool) -> None:
    found = find_devices()
    chosen = choose_devices(found, (), None)
    if as_json:
        sys.stdout.write(json_output.devices(found, chosen))
        return
    print_table(
        ["Device", "Model", "Arch", "Target", ">Units", ">GiB", "Default"],
        (
            [
                each.uri,
                each.model,
                each.arch,
                each.target,
                str(each.units),
                number(each.memory_bytes and each.memory_bytes / 2**30),
                "yes" if each in chosen else "",
            ]
            for each in found
        ),
    )
