"""The `export` command."""

import sys

from tuner.cli.outputs import check_outputs, count_entries, print_how_to_apply
from tuner.cli.terminal import number, print_line, print_table
from tuner.commands.export import Export, export
from tuner.commands.export.environment import Wanted, choose_setup
from tuner.commands.spec_backup import write_spec
from tuner.compiler.toolchain import canonical_target
from tuner.device.discovery import choose_devices, find_devices
from tuner.errors import InputError
from tuner.options import Options
from tuner.report import json_output
from tuner.results.entry import Choice, RewriteEntry
from tuner.store import Store


def run_export(options: Options, no_flags: bool, device_model: str | None, as_json: bool) -> None:
    check_outputs(options)
    wanted = _wanted(options, no_flags, device_model)
    with Store(options.db, create=False) as store:
        winners = [*(each.dispatch for each in store.wins()), *store.rewrites()]
        setup = choose_setup(winners, wanted, options.db)
        setup.toolchain.check_spec_path(options.output.absolute())
        result = export(store, setup, options)
    for each in result.left_out:
        print_line(f"Left out {each.name}: {each.reason}", stderr=True)
    if not (result.entries or result.rewrites):
        raise InputError(f"No win in {options.db} still holds, so nothing was written.")
    apply_flags = setup.toolchain.flags_with_spec(options.output.absolute(), bool(result.rewrites))
    loss = write_spec(options.output, result.spec)

    if as_json:
        sys.stdout.write(json_output.export(result, apply_flags))
    else:
        _print_entries(result)
    if loss:
        print_line(f"\n{loss}", stderr=as_json)
    count = count_entries(result.entry_count, len(result.rewrites))
    summary = f"{count}, checked against the verified binaries"
    print_how_to_apply(options.output, summary, apply_flags, stderr=as_json)


def _wanted(options: Options, no_flags: bool, device_model: str | None) -> Wanted:
    target = None if options.target is None else canonical_target(options.target)
    flags = options.user_flags()
    if flags and no_flags:
        raise InputError(f"--no-flags contradicts the flag {flags[0]}. Remove one of them.")
    if options.device and device_model is None:
        device_model = choose_devices(find_devices(), options.device, target)[0].label
    return Wanted(target, flags if flags or no_flags else None, device_model)


def _print_entries(result: Export) -> None:
    choices: list[Choice] = [*result.entries, *result.rewrites]
    print_table(
        ["Dispatch", ">Default us", ">Tuned us", ">Speed-up"],
        (
            [
                dispatch.name
                + (f", {entry.method.label}" if isinstance(entry, RewriteEntry) else ""),
                number(each.timings.default_us),
                number(each.timings.tuned_us),
                number(each.timings.speedup, 2, "x"),
            ]
            for entry in choices
            for dispatch, each in entry.scores.items()
        ),
    )
