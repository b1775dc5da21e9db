"""The `list` and `devices` commands."""

import sys
from collections.abc import Mapping, Sequence
from typing import TypeVar

from tuner import json_output
from tuner.cli.outputs import describe_models
from tuner.cli.terminal import number, pairs, percent, print_line, print_reasons, print_table
from tuner.device.discovery import choose_devices, find_devices
from tuner.device.timers import timer_warning
from tuner.dispatch import Dispatch, Found, Inventory
from tuner.options import Options
from tuner.plan import Plan, make_plan
from tuner.profile import Profile, Rates, measure_profile

_Listed = TypeVar("_Listed", bound=Found)


def show_dispatches(inputs: Sequence[str], options: Options, measure: bool, as_json: bool) -> None:
    with make_plan(inputs, options, to_measure=measure) as plan:
        inventory, target = plan.inventory, plan.toolchain.target
        everything = [*inventory.dispatches, *inventory.skipped]
        profile = _profile(plan, options, everything) if measure else Profile(plan.target)
    rates, shown = profile.rates(everything), inventory.top(options.top)
    if measure:
        shown = _by_share(inventory.dispatches, rates)[: options.top]
    if as_json:
        sys.stdout.write(json_output.listing(inventory, shown, target, rates))
        return
    if measure:
        _print_profile(_by_share(everything, rates)[: options.top], rates)
        print_reasons("Not measured:", ((each.name, why) for each, why in profile.failures.items()))
    else:
        _print_costs(shown, inventory)
    if inventory.skipped and options.top is None:
        print_line()
        rows = ([each.name, each.kind, str(each.calls), each.reason] for each in inventory.skipped)
        print_table(["Skipped", "Kind", ">Calls", "Reason"], rows)
    print_line()
    for line in describe_models(inventory.models):
        print_line(line)
    print_line(
        f"For {target}: {len(inventory.dispatches)} tunable, {len(inventory.skipped)} skipped."
    )


def _profile(plan: Plan, options: Options, dispatches: Sequence[Found]) -> Profile:
    print_line(f"Measuring {len(dispatches)} dispatches on {plan.devices[0].label}.", stderr=True)
    with plan.open_lab(options) as lab:
        if warning := timer_warning(plan.devices[0].uri, lab.open_devices()):
            print_line(warning, stderr=True)
        return measure_profile(lab, dispatches, plan.target, options.seed, lambda: False)


def _by_share(dispatches: Sequence[_Listed], rates: Mapping[Found, Rates]) -> list[_Listed]:
    return sorted(dispatches, key=lambda each: -rates[each].share if each in rates else 0)


def _print_costs(shown: Sequence[Dispatch], inventory: Inventory) -> None:
    total = sum(each.cost for each in inventory.dispatches) or 1
    print_table(
        ["Dispatch", "Kind", ">Calls", ">GFLOP", ">Share", "Problem"],
        (
            [
                each.name,
                each.kind,
                str(each.calls),
                number(each.flops / 1e9 or None, 2),
                f"{each.cost / total:.1%}",
                pairs(each.description),
            ]
            for each in shown
        ),
    )


def _print_profile(shown: Sequence[Found], rates: Mapping[Found, Rates]) -> None:
    def row(found: Found, each: Rates) -> list[str]:
        return [
            found.name,
            found.kind,
            str(found.calls),
            number(each.time_us),
            percent(each.share),
            number(each.tflops, 1 if (each.tflops or 0) >= 10 else 3),
            number(each.gb_per_s, 0),
            number(each.time_us / each.roofline_us, 1, "x"),
        ]

    print_table(
        ["Dispatch", "Kind", ">Calls", ">Time us", ">Share", ">TFLOP/s", ">GB/s", ">Over roofline"],
        (row(each, rates[each]) for each in shown if each in rates),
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
