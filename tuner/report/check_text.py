"""A check's findings as sentences and tables, for the terminal and for Markdown alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tuner.commands.check.findings import CheckStatus, DispatchFinding, DispatchStatus, Findings
from tuner.compiler.iree_compile import iree_version
from tuner.program.dispatch import Found, Skipped
from tuner.stats.gain import CONFIDENCE

_MOST_UNCOVERED, _LEAST_SHARE = 10, 0.01

# A title, the columns and the rows. A column that starts with `>` is aligned right.
_Table = tuple[str, Sequence[str], Sequence[Sequence[object]]]


def summary(found: Findings) -> str:
    return "\n".join([*remarks(found), conditions(found), headline(found)])


def headline(found: Findings) -> str:
    parts = ["IREE cannot use it"] if found.diagnostic else []
    if found.is_wrongly_empty:
        parts.append("it has no entries")
    elif found.entries or not found.diagnostic:
        sound = sum(not entry.is_failure for entry in found.entries)
        parts.append(f"entries that apply: {sound} of {len(found.entries)}")
    if found.build_failures:
        parts.append(f"inputs that do not compile: {len(found.build_failures)}")
    if found.device:
        parts.append(f"dispatches timed: {sum(bool(row.gain) for row in found.dispatches)}")
    counts = Counter[str](entry.status for entry in found.entries if entry.is_failure)
    counts.update(row.status for row in found.dispatches if row.status is not DispatchStatus.PASSED)
    parts += (f"{status}: {count}" for status, count in counts.items())
    outcome = "is inconclusive" if found.status is CheckStatus.INCONCLUSIVE else found.status
    return f"The check of {found.spec} {outcome} ({'; '.join(parts)})."


def conditions(found: Findings) -> str:
    text = f"With IREE {iree_version()}" + (f", for {found.target}" if found.target else "")
    if not found.tolerance:
        return f"{text}. Nothing was measured."
    tolerance = f"{100 * found.tolerance:g}%"
    return f"{text}, on {found.device}. The tolerance is {tolerance}, by the {found.timer} timer."


def remarks(found: Findings) -> Iterator[str]:
    """What is wrong comes first, and by name."""
    if found.error:
        yield f"{found.spec}: {found.error}"
    yield from map(str, found.build_failures)
    for entry in found.entries:
        if entry.is_failure:
            place = f"{entry.summary.name} (line {entry.summary.line})"
            yield f"{place} is {entry.status}: {entry.reason}"
    for row in found.dispatches:
        if row.is_failure:
            entries = f" (with {', '.join(row.entries)})" if row.entries else ""
            yield f"{row.dispatch.name}{entries}: {row.status}, {row.reason}"
    lesser = (row for row in found.dispatches if row.reason and not row.is_failure)
    yield from grouped((row.dispatch.name, f"{row.status}, {row.reason}") for row in lesser)
    yield from found.notes


def grouped(remarks: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Takes names with a remark on each, and gives each remark once."""
    names = defaultdict(list)
    for name, remark in remarks:
        names[remark].append(name)
    for remark, (first, *others) in names.items():
        yield f"{first}{f' and {len(others)} more' if others else ''}: {remark}"


def tables(found: Findings) -> list[_Table]:
    every = _entries(found), _uncovered(found), _gains(found)
    return [(title, columns, rows) for title, columns, rows in every if rows]


def _entries(found: Findings) -> _Table:
    rows = [
        [row.summary.name, row.summary.line, row.matches, row.applied, row.calls or "-", row.status]
        for row in found.entries
    ]
    return "Entries", ["Entry", ">Line", ">Matches", ">Applied", ">Calls", "Status"], rows


def _uncovered(found: Findings) -> _Table:
    def cells(dispatch: Found, share: float) -> list[object]:
        tunable = "no" if isinstance(dispatch, Skipped) else "yes"
        return [dispatch.name, dispatch.kind, dispatch.calls, f"{share:.1%}", tunable]

    rows = [
        cells(dispatch, share)
        for dispatch, share in found.uncovered.items()
        if share >= _LEAST_SHARE
    ]
    share = sum(found.uncovered.values())
    title = f"Dispatches without an entry are {share:.1%} of the estimated cost. The costliest"
    return title, ["Dispatch", "Kind", ">Calls", ">Share", "Tunable"], rows[:_MOST_UNCOVERED]


def _gains(found: Findings) -> _Table:
    def cells(row: DispatchFinding) -> list[str]:
        figures = ["-"] * 4
        if gain := row.gain:
            times = (f"{time_us:,.1f}" for time_us in (gain.default_us, gain.tuned_us))
            figures = [*times, f"{gain.speedup:.2f}x", f"{gain.low:.2f}-{gain.high:.2f}"]
        expected = f"{row.expected.speedup:.2f}x" if row.expected else "-"
        return [row.dispatch.name, *figures, expected, row.status]

    columns = "Dispatch", ">Default us", ">Tuned us", ">Speed-up", f">{CONFIDENCE:.0%} interval"
    rows = [cells(row) for row in found.dispatches if row.status is not DispatchStatus.SKIPPED]
    return "Gains", [*columns, ">Baseline", "Status"], rows
