"""Judges each entry by what IREE did with it."""

from collections.abc import Sequence
from dataclasses import replace

from candidates.spec.library import SETTINGS
from candidates.spec.library.probing import Marks
from candidates.spec.library.summary import Summary
from candidates.spec.soundness import why_it_may_fault, why_unsound
from tuner.commands.check.findings import EntryFinding, EntryStatus
from tuner.commands.check.reach import Hit, Reach
from tuner.errors import suggestion
from tuner.failures import Failure
from tuner.program.dispatch import Dispatch, Found

_Fault = tuple[EntryStatus, str]


def judge_entries(reach: Reach) -> tuple[EntryFinding, ...]:
    return () if reach.diagnostic else tuple(_judge(summary, reach) for summary in reach.summaries)


def _judge(entry: Summary, reach: Reach) -> EntryFinding:
    at = entry.position
    marks = reach.rewrite_marks if entry.is_rewrite else [hit.marks for hit in reach.hits]
    matched = [mark for mark in marks if mark.matched[at]]
    taken = [hit for hit in reach.hits if hit.marks.applied[at]]
    dispatches = dict.fromkeys(filter(None, (hit.executable.dispatch for hit in taken)))
    found = EntryFinding(
        entry,
        EntryStatus.APPLIES,
        matches=sum(own.matched[at] for own in matched),
        applied=sum(own.applied[at] for own in matched),
        dispatches=tuple(dict.fromkeys(hit.executable.name for hit in taken)),
        calls=sum(dispatch.calls for dispatch in dispatches),
    )
    faults = (_fault_in(hit, entry, reach) for hit in taken)
    fault = _why_unused(found, matched, reach) or next(filter(None, faults), None)
    return replace(found, status=fault[0], reason=fault[1]) if fault else found


def _why_unused(found: EntryFinding, matched: Sequence[Marks], reach: Reach) -> _Fault | None:
    entry = found.summary
    if entry.position in reach.fatal:
        return EntryStatus.BROKEN, reach.fatal[entry.position]
    if not found.matches:
        wanted = f"; it looks for {entry.matches}" if entry.matches else ""
        return EntryStatus.DEAD, f"it matches nothing in the inputs{wanted}"
    if not found.applied:
        takers = sorted({position for own in matched for position in own.applied})
        names = ", ".join(reach.summaries[taker].name for taker in takers)
        return EntryStatus.SHADOWED, f"all that it matches goes to {names}"
    if entry.unread is not None:
        hint = f". {suggestion(entry.unread[0], SETTINGS)}" if entry.unread else ""
        return EntryStatus.IGNORED, f"its action sets nothing that IREE reads{hint}"
    if entry.is_mistyped:
        return EntryStatus.IGNORED, "its compilation_info is no #iree_codegen.compilation_info"
    return None


def _fault_in(hit: Hit, entry: Summary, reach: Reach) -> _Fault | None:
    built, name, config = hit.built, hit.executable.name, entry.config
    if isinstance(built, Failure):
        others = (reach.summaries[at].name for at in hit.marks.applied if at != entry.position)
        culprits = " and ".join(["it", *others])
        return EntryStatus.BROKEN, f"{name} does not compile with {culprits} ({built})"
    if built and config and config.lowering not in built.lowerings:
        return EntryStatus.IGNORED, f"IREE drops its config from {name}"
    if built and config and config.is_recipe and not built.is_aligned:
        reason = f"its recipe needs tensors aligned to 16 bytes, and one of {name}'s may not be"
        return EntryStatus.BROKEN, reason
    if config and (fault := _why_wrong(hit.executable.dispatch, config.text, entry.is_guarded)):
        return EntryStatus.BROKEN, f"it is not safe for {name}: {fault}; tune it again"
    return None


def _why_wrong(found: Found | None, config: str, is_guarded: bool) -> str | None:
    problems = [found.problem] if isinstance(found, Dispatch) else getattr(found, "problems", ())
    for problem in problems:
        if fault := why_unsound(problem, config):
            return fault
        if not is_guarded and (fault := why_it_may_fault(problem, config)):
            return fault
    return None
