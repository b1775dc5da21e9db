"""A check's findings as JUnit XML: a test case for the spec, each entry and each dispatch."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tuner.commands.check.findings import DispatchStatus, Findings
from tuner.report import check_text

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_PASSED, _FAILED, _SKIPPED = "system-out", "failure", "skipped"  # the tag within a test case


def as_junit(found: Findings) -> str:
    cases = list(_cases(found))
    tags = [case[0].tag for case in cases]
    counts = {"tests": len(cases), "failures": tags.count(_FAILED), "errors": 0}
    counts["skipped"] = tags.count(_SKIPPED)
    root = _element("testsuites", name="iree-tune check", **counts)
    root.append(suite := _element("testsuite", name=found.spec, **counts))
    suite.extend(cases)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _cases(found: Findings) -> Iterator[Element]:
    def case(group: str, name: str, tag: str, message: object, line: int | None = None) -> Element:
        place = {"file": found.spec, "line": line} if line else {}
        element = _element("testcase", classname=f"iree-tune.{group}", name=name, **place)
        element.append(detail := Element(tag) if tag == _PASSED else _element(tag, message=message))
        detail.text = _legal(message)
        return element

    if found.diagnostic:
        yield case("spec", "IREE reads the spec", _FAILED, found.diagnostic, found.diagnostic.line)
    else:
        yield case("spec", "IREE reads the spec", _PASSED, check_text.conditions(found))
        if found.is_wrongly_empty:
            yield case("spec", "The spec has entries", _FAILED, found.error)
    for failure in found.build_failures:
        yield case("inputs", failure.input, _FAILED, failure)
    for entry in found.entries:
        message = f"{entry.status}: {entry.reason or f'matches: {entry.matches}'}"
        tag = _FAILED if entry.is_failure else _PASSED
        yield case("entries", entry.summary.name, tag, message, entry.summary.line)
    for row in found.dispatches:
        is_open = row.status in (DispatchStatus.SKIPPED, DispatchStatus.INCONCLUSIVE)
        tag = _FAILED if row.is_failure else _SKIPPED if is_open else _PASSED
        gain = f"{row.gain.speedup:.2f}x" if row.gain else ""
        yield case("dispatches", row.dispatch.name, tag, f"{row.status}: {row.reason or gain}")


def _element(tag: str, **attributes: object) -> Element:
    return Element(tag, {key: _legal(value) for key, value in attributes.items()})


def _legal(value: object) -> str:
    return _NOT_IN_XML.sub("?", str(value))
