"""Names stay text in every format, and the workflow in the docs is a valid one."""

import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import typer
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from candidates.spec.library.summary import Summary
from tests.support.paths import ROOT
from tests.support.programs import dispatch_of
from tuner.cli import app
from tuner.commands.check.findings import (
    DispatchFinding,
    DispatchStatus,
    EntryFinding,
    EntryStatus,
    Findings,
)
from tuner.report import json_output
from tuner.report.junit import as_junit
from tuner.report.markdown import as_markdown
from tuner.stats.gain import Gain

NAMES = st.text("<>&\"'|\\`*_$[]()!#~-+.:;/=a1é", min_size=1, max_size=12)
WORKFLOW = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)[1]


def findings(name):
    dispatch = replace(dispatch_of("gemm:32x64x16,f32,nn"), name=name)
    summary = Summary(0, name, 3, False, "", None, "", None, False, True)
    entry = EntryFinding(summary, EntryStatus.DEAD, name)
    slow = DispatchFinding(dispatch, DispatchStatus.REGRESSED, name, gain=Gain.exactly(2, 0.5))
    unclear = DispatchFinding(dispatch, DispatchStatus.INCONCLUSIVE, name)
    found = Findings(Path("spec"), "host", entries=(entry,), uncovered={dispatch: 0.5})
    return replace(found, device=name, timer="host", tolerance=0.1, dispatches=(slow, unclear))


@settings(max_examples=150)
@given(NAMES)
@example("<b>a&amp;'|\"</b>")
@example("main$async_dispatch_0")
def test_a_name_stays_text_in_markdown(name):
    def parsed(name):
        tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(as_markdown(findings(name)))
        return [
            (token.type, [(part.type, part.content) for part in token.children or ()])
            for token in tokens
        ]

    plain = parsed("NAME")
    assert sum(text == "NAME" for _, parts in plain for _, text in parts) == 4
    assert parsed(name) == [
        (block, [(kind, text.replace("NAME", name)) for kind, text in parts])
        for block, parts in plain
    ]


@settings(max_examples=100)
@given(NAMES | st.text(st.characters(), min_size=1))
@example("\x00\x1b\udc80\ufffe")
def test_a_name_stays_text_in_xml_and_json(name):
    suite = ElementTree.fromstring(as_junit(findings(name)).encode()).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "failure", "skipped"]
    assert not name.isprintable() or [case.get("name") for case in suite[1:]] == [name] * 3
    assert json.loads(json_output.findings(findings(name)))["entries"][0]["name"] == name


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", "-"], input=WORKFLOW, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout


def test_the_workflow_uses_options_that_exist():
    commands = re.findall(r"^ *(?:- )?(?:run: )?iree-tune (.*)", WORKFLOW.replace("\\\n", ""), re.M)
    assert len(commands) == 3
    for name, *words in map(shlex.split, commands):
        known = {
            flag
            for param in typer.main.get_command(app).commands[name].params
            for flag in param.opts
        }
        assert {word for word in words if word.startswith("-")} <= known
