"""The `list` and `devices` commands."""

import sys
from collections.abc import Mapping, Sequence
from typing import TypeVar, cast

from tuner.cli.long_table import print_long_table
from tuner.cli.outputs import describe_models
from tuner.cli.terminal import number, pairs, percent, print_line, print_reasons, print_table
from tuner.device.discovery import choose_devices, find_devices
from tuner.device.timers import timer_warning
from tuner.extraction.shortlist import Shortlist, estimate
from tuner.measure.profile import Profile, Rates, measure_profile
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Found, Skipped
from tuner.report import json_output
from tuner.workspace.plan import Plan, make_plan

_Listed = TypeVar("_Listed", bound=Found)


def show_dispatches(inputs: Sequence[str], options: Options, measure: bool, as_json: bool) -> None:
    # Only a measurement needs a program for each shape of a file.
    shortlist = Shortlist(None if measure else 0)
    with make_plan(inputs, options, to_measure=measure, shortlist=shortlist) as plan:
        inventory, target = plan.inventory, plan.toolchain.target
        everything = [*inventory.dispatches, *inventory.skipped]
        profile = _profile(plan, options, everything) if measure else Profile(plan.target)
    rates, top = profile.rates(everything), options.top
    tunable = shown = [*inventory.dispatches, *map(estimate, plan.deferred)]
    if measure:
        shown = _by_share(tunable, rates)[:top]
    elif top is not None:
        shown = sorted(tunable, key=lambda each: -each.cost)[:top]
    if as_json:
        sys.stdout.write(json_output.listing(inventory, cast(list[Dispatch], shown), target, rates))
        return
    if measure:
        _print_profile(_by_share(everything, rates)[:top], rates)
        print_reasons("Not measured:", ((each.name, why) for each, why in profile.failures.items()))
    else:
        _print_costs(shown, sum(each.cost for each in tunable))
    _print_skipped(inventory.skipped_beside(top))
    print_line()
    for line in describe_models(inventory.models):
        print_line(line)
    print_line(f"For {target}: {len(tunable)} tunable, {len(inventory.skipped)} skipped.")


def _profile(plan: Plan, options: Options, dispatches: Sequence[Found]) -> Profile:
    print_line(f"Measuring {len(dispatches)} dispatches on {plan.devices[0].label}.", stderr=True)
    with plan.open_measurer(options) as measurer:
        if warning := timer_warning(plan.devices[0].uri, measurer.runner.open()):
            print_line(warning, stderr=True)
        return measure_profile(measurer, dispatches, plan.target, options.seed, lambda: False)


def _by_share(dispatches: Sequence[_Listed], rates: Mapping[Found, Rates]) -> list[_Listed]:
    return sorted(dispatches, key=lambda each: -rates[each].share if each in rates else 0)


def _print_skipped(skipped: Sequence[Skipped]) -> None:
    if skipped:
        print_line()
        rows = ([each.name, each.kind, str(each.calls), each.reason] for each in skipped)
        print_long_table(["Skipped", "Kind", ">Calls", "Reason"], rows)


def _print_costs(shown: Sequence[Found], total: float) -> None:
    print_long_table(
        ["Dispatch", "Kind", ">Calls", ">GFLOP", ">Share", "Problem"],
        (
            [
                each.name,
                each.kind,
                str(each.calls),
                number(each.flops / 1e9 or None, 2),
                f"{each.cost / (total or 1):.1%}",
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
