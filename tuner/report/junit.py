"""A check's findings as JUnit XML: a test case for the spec, each entry and each dispatch."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from tuner.commands.check.findings import DispatchStatus, Findings
from tuner.report import check_text

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_FAILURE, _SKIPPED = "failure", "skipped"


class _Case(NamedTuple):
    group: str
    name: str
    outcome: str | None  # None if it passed
    message: str
    line: int | None = None


def as_junit(found: Findings) -> str:
    cases = list(_cases(found))
    outcomes = [each.outcome for each in cases]
    counts = {"tests": len(cases), "failures": outcomes.count(_FAILURE), "errors": 0}
    counts["skipped"] = outcomes.count(_SKIPPED)
    root = _element("testsuites", name="iree-tune check", **counts)
    root.append(suite := _element("testsuite", name=found.spec, **counts))
    for group, name, outcome, message, line in cases:
        place = {"file": found.spec, "line": line} if line else {}
        suite.append(
            case := _element("testcase", classname=f"iree-tune.{group}", name=name, **place)
        )
        detail = _element(outcome, message=message) if outcome else _element("system-out")
        detail.text = _legal(message)
        case.append(detail)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _cases(found: Findings) -> Iterator[_Case]:
    if misreading := found.misreading:
        yield _Case("spec", "IREE reads the spec", _FAILURE, str(misreading), misreading.line)
    else:
        yield _Case("spec", "IREE reads the spec", None, check_text.conditions(found))
    if found.is_wrongly_empty and not found.misreading:
        yield _Case("spec", "The spec has entries", _FAILURE, str(found.error))
    for failure in found.build_failures:
        yield _Case("inputs", failure.input, _FAILURE, check_text.build_failure(failure))
    for entry in found.entries:
        message = f"{entry.status}: {entry.reason or f'matches: {entry.matches}'}"
        outcome = _FAILURE if entry.is_failure else None
        yield _Case("entries", entry.summary.name, outcome, message, entry.summary.line)
    for each in found.dispatches:
        is_open = each.status in (DispatchStatus.SKIPPED, DispatchStatus.INCONCLUSIVE)
        outcome = _FAILURE if each.is_failure else _SKIPPED if is_open else None
        gain = f"{each.gain.speedup:.2f}x" if each.gain else ""
        yield _Case(
            "dispatches", each.dispatch.name, outcome, f"{each.status}: {each.reason or gain}"
        )


def _element(tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.Element(tag, {key: _legal(str(value)) for key, value in attributes.items()})


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("?", text)
