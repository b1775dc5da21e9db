"""A check's findings as sentences and tables, for the terminal and for Markdown alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tuner.commands.check.findings import (
    BuildFailure,
    DispatchFinding,
    DispatchStatus,
    Findings,
    Verdict,
)
from tuner.compiler.iree_compile import iree_version
from tuner.program.dispatch import Skipped
from tuner.stats.gain import CONFIDENCE

_MOST_UNCOVERED, _LEAST_SHARE = 10, 0.01


class Table(NamedTuple):
    title: str
    columns: Sequence[str]  # one that starts with `>` is aligned right
    rows: Sequence[Sequence[str]]


def summary(found: Findings) -> str:
    return "\n".join([*remarks(found), conditions(found), headline(found)])


def grouped(remarks: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Takes names with a remark on each, and gives each remark once."""
    names = defaultdict(list)
    for name, remark in remarks:
        names[remark].append(name)
    for remark, (first, *others) in names.items():
        yield f"{first}{f' and {len(others)} more' if others else ''}: {remark}"


def headline(found: Findings) -> str:
    counts = Counter(f"{each.status}" for each in found.entries if each.is_failure)
    counts.update(f"{e.status}" for e in found.dispatches if e.status is not DispatchStatus.PASSED)
    parts = ["IREE cannot use it"] * bool(found.misreading)
    if found.is_wrongly_empty:
        parts.append("it has no entries")
    elif found.entries or not found.misreading:
        sound = sum(not each.is_failure for each in found.entries)
        parts.append(f"entries that apply: {sound} of {len(found.entries)}")
    if found.build_failures:
        parts.append(f"inputs that do not compile: {len(found.build_failures)}")
    if found.timings:
        parts.append(f"dispatches timed: {sum(bool(each.gain) for each in found.dispatches)}")
    parts += (f"{status}: {count}" for status, count in counts.items())
    outcome = "is inconclusive" if found.verdict is Verdict.INCONCLUSIVE else found.verdict
    return f"The check of {found.spec} {outcome} ({'; '.join(parts)})."


def conditions(found: Findings) -> str:
    text = f"With IREE {iree_version()}" + f", for {found.target}" * bool(found.target)
    if not (timings := found.timings):
        return f"{text}. Nothing was measured."
    tolerance = f"{100 * timings.tolerance:g}%"
    return f"{text}, on {timings.device}. The tolerance is {tolerance}; the timer, {timings.timer}."


def remarks(found: Findings) -> Iterator[str]:
    """What is wrong comes first, and by name."""
    if found.error:
        yield f"{found.spec}: {found.error}"
    yield from map(build_failure, found.build_failures)
    for entry in found.entries:
        if entry.is_failure:
            place = f"{entry.summary.name} (line {entry.summary.line})"
            yield f"{place} is {entry.status}: {entry.reason}"
    for finding in found.dispatches:
        if finding.is_failure:
            entries = f" (with {', '.join(finding.entries)})" if finding.entries else ""
            yield f"{finding.dispatch.name}{entries}: {finding.status}, {finding.reason}"
    yield from grouped(
        (finding.dispatch.name, f"{finding.status}, {finding.reason}")
        for finding in found.dispatches
        if finding.reason and not finding.is_failure
    )
    yield from found.notes


def build_failure(each: BuildFailure) -> str:
    when = (
        "with the spec, and does without"
        if each.compiles_without_spec
        else "with or without the spec"
    )
    return f"{each.input} does not compile {when} ({each.reason})"


def tables(found: Findings) -> list[Table]:
    return [each for each in (_entries(found), _uncovered(found), _gains(found)) if each.rows]


def _entries(found: Findings) -> Table:
    rows = [
        [
            e.summary.name,
            *map(str, (e.summary.line, e.matches, e.applied, e.calls or "-", e.status)),
        ]
        for e in found.entries
    ]
    return Table("Entries", ["Entry", ">Line", ">Matches", ">Applied", ">Calls", "Status"], rows)


def _uncovered(found: Findings) -> Table:
    costly = [each for each in found.uncovered if each.share >= _LEAST_SHARE][:_MOST_UNCOVERED]
    rows = [
        [
            d.name,
            d.kind,
            str(d.calls),
            f"{each.share:.1%}",
            "no" if isinstance(d, Skipped) else "yes",
        ]
        for each in costly
        for d in [each.dispatch]
    ]
    share = sum(each.share for each in found.uncovered)
    title = f"No entry covers {share:.1%} of the estimated cost. The costliest"
    return Table(title, ["Dispatch", "Kind", ">Calls", ">Share", "Tunable"], rows)


def _gains(found: Findings) -> Table:
    def row(each: DispatchFinding) -> list[str]:
        figures = ["-"] * 4
        if gain := each.gain:
            times = (f"{time_us:,.1f}" for time_us in (gain.default_us, gain.tuned_us))
            figures = [*times, f"{gain.speedup:.2f}x", f"{gain.low:.2f}-{gain.high:.2f}"]
        expected = f"{each.expected.speedup:.2f}x" if each.expected else "-"
        return [each.dispatch.name, *figures, expected, each.status]

    columns = "Dispatch", ">Default us", ">Tuned us", ">Speed-up", f">{CONFIDENCE:.0%} interval"
    shown = [each for each in found.dispatches if each.status is not DispatchStatus.SKIPPED]
    return Table("Gains", [*columns, ">Baseline", "Status"], list(map(row, shown)))
