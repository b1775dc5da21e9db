"""The `candidates` command."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from candidates.errors import UntunableError
from candidates.space import Space
from candidates.spaces import build_space
from tuner.cli.terminal import number, print_line, print_reasons, print_table
from tuner.commands.candidates import compile_candidates, emit_specs
from tuner.errors import InputError
from tuner.extraction.shortlist import Shortlist
from tuner.options import Options
from tuner.program.dispatch import Dispatch, Inventory, by_cost
from tuner.report import json_output
from tuner.workspace.plan import Plan, make_plan

Row = dict[str, Any]


@dataclass(frozen=True)
class Request:
    source: str
    dispatch: str | None
    limit: int
    compile: bool
    emit: Path | None


def show_candidates(request: Request, options: Options, as_json: bool) -> None:
    shortlist = Shortlist(1, request.dispatch or "")
    with make_plan([request.source], options, to_measure=False, shortlist=shortlist) as plan:
        dispatch = _choose(plan.inventory, request.dispatch or "")
        try:
            space = build_space(dispatch.problem, plan.target, plan.allowed)
        except UntunableError as reason:
            raise InputError(f"{dispatch.name} has no candidates: {reason}.") from reason
        rows = _rows(request, options, plan, dispatch, space)
    toolchain, skipped = plan.toolchain, plan.inventory.skipped_beside(top=1)
    if as_json:
        text = json_output.document(
            dispatch=dispatch.name,
            target=toolchain.target,
            count=len(space),
            candidates=rows,
            apply_flag=toolchain.apply_flag,
            skipped=list(map(json_output.skipped, skipped)),
        )
        sys.stdout.write(text)
        return
    _print_rows(space, rows)
    print_line(
        f"\n{len(rows):,} of {len(space):,} candidates for {dispatch.name} on {toolchain.target}."
    )
    print_reasons("Skipped", ((each.name, each.reason) for each in skipped))
    if request.emit:
        flags = shlex.join(toolchain.flags_with_spec(Path("FILE")))
        print_line(f"Wrote their specs to {request.emit}. Apply one with: {flags}")


def _choose(inventory: Inventory, fragment: str) -> Dispatch:
    if named := [each for each in inventory.dispatches if fragment in each.name]:
        return next((each for each in named if each.name == fragment), by_cost(named)[0])
    if skipped := [each for each in inventory.skipped if fragment in each.name]:
        # A line with a shape in it says more than one without.
        first = min(skipped, key=lambda each: each.kind == "other" and not each.sites)
        raise InputError(f"{first.name} has no candidates: {first.reason}.")
    raise InputError(f"No dispatch has '{fragment}' in its name. `iree-tune list` shows them.")


def _rows(
    request: Request, options: Options, plan: Plan, dispatch: Dispatch, space: Space
) -> list[Row]:
    ranks = range(len(space))[: request.limit or None]
    rows: list[Row] = [
        {"knobs": space.knobs_at(rank), "estimate_us": float(space.estimate_us[rank])}
        for rank in ranks
    ]
    candidates = list(map(space.candidate, ranks)) if request.emit or request.compile else []
    if request.emit:
        plan.toolchain.check_spec_path(request.emit.absolute())
        for row, path in zip(rows, emit_specs(dispatch, candidates, request.emit), strict=True):
            row["spec"] = str(path)
    if request.compile:
        failures = compile_candidates(plan, options, dispatch, candidates)
        for row, failure in zip(rows, failures, strict=True):
            row |= {"compiled": failure is None, "error": failure and str(failure)}
    return rows


def _print_rows(space: Space, rows: Sequence[Row]) -> None:
    """Knobs that are the same in every row stand once, above the table."""
    names = [knob.name for knob in space.knobs]
    varied = [name for name in names if len({row["knobs"][name] for row in rows}) > 1]
    for name in names:
        if name not in varied:
            print_line(f"{name}: {rows[0]['knobs'][name]}")
    compiled = ["Compiled"] if "compiled" in rows[0] else []
    print_table(
        [">Rank", *varied, ">Estimate us", *compiled],
        (
            [
                str(rank),
                *(str(row["knobs"][name]) for name in varied),
                number(row["estimate_us"]),
                *([row["error"] or "yes"] if compiled else []),
            ]
            for rank, row in enumerate(rows)
        ),
    )
