"""The docs show the saved figures, and no others."""

import re
import shutil
from xml.etree import ElementTree

import pytest

from benchmarks.release import tables
from benchmarks.release.command import write_docs
from benchmarks.release.figures import FOLDER, load, save
from benchmarks.release.pages import BLOCK, CHART, PAGES, render_pages
from tests.support.paths import ROOT
from tuner.errors import InputError

SAVED = load(ROOT / FOLDER)


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    (tmp_path / "newer").mkdir()
    return tmp_path


def contents(root):
    return {file: file.read_bytes() for file in (root / "README.md", *root.glob("docs/**/*.*"))}


def test_the_docs_hold_the_tables_of_the_saved_figures():
    for file, text in render_pages(ROOT, SAVED).items():
        assert file.read_text("utf-8") == text, "run `scripts/bench tables`"


def test_each_table_stands_once_and_no_speed_up_outside_one():
    marks = [block[2] for page in PAGES for block in BLOCK.finditer((ROOT / page).read_text())]
    assert sorted(marks) == sorted(tables.BLOCKS)
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        assert not re.findall(r"\d\.\d+x\b", BLOCK.sub("", page.read_text())), page


def test_newer_figures_reach_the_tables_and_the_chart_and_leave_the_prose(copy):
    before = {page: (copy / page).read_text() for page in PAGES}
    times = {"default_us": 77.0, "tuned_us": 10.0, "vendor_us": 5.0}
    newer = SAVED["headline"] | {"shapes": dict.fromkeys(SAVED["headline"]["shapes"], times)}
    save(copy / "newer", "headline", newer)
    write_docs(copy, copy / "newer")
    assert load(copy / FOLDER) == SAVED | {"headline": newer}
    for page, old in before.items():
        new = (copy / page).read_text()
        assert "| 7.70x | 50% |" in new
        assert BLOCK.sub("", new) == BLOCK.sub("", old)
    labels = {element.text for element in ElementTree.parse(copy / CHART).iter()}
    assert {"1.00x", "7.70x", "15.40x", "geometric mean"} <= labels


def test_figures_that_make_no_table_change_nothing(copy):
    before = contents(copy)
    save(copy / "newer", "model", SAVED["model"] | {"step": {}})
    with pytest.raises(InputError, match="table `summary`"):
        write_docs(copy, copy / "newer")
    assert contents(copy) == before
