"""The manual names all that the product offers, and its links and commands work."""

import json
import re
import shlex
from pathlib import Path

import pytest
import typer.main
from markdown_it import MarkdownIt

from tests.support.paths import ROOT
from tests.support.programs import EASY_WIN
from tuner.cli import app
from tuner.commands.check.findings import DispatchStatus, EntryStatus
from tuner.errors import ExitCode, InputError
from tuner.failures import Cause
from tuner.inputs import read_inputs
from tuner.results.comparison import ComparisonStatus
from tuner.results.run import WinnerFate
from tuner.results.trial import Outcome
from tuner.shapes import SHAPE_KINDS, parse_shape

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAM = typer.main.get_command(app)
MIB_IN = {"GiB": 1024, "MiB": 1}


def text_of(name):
    return (ROOT / "docs" / name).read_text()


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def code_words(text):
    """The words that stand in backticks or in a code block."""
    return {word for code in text.split("`")[1::2] for word in re.findall(r"[\w-]+", code)}


def anchors_of(page):
    tokens = tokens_of(page)
    titles = [tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    links = filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline))
    return [link for link in links if "://" not in link]


def options_of(command):
    return {name for option in command.params for name in option.opts + option.secondary_opts}


def fields_of(value):
    """Knobs, dimensions and causes of failure are data, though JSON has them as keys."""
    if isinstance(value, list):
        return {name for item in value for name in fields_of(item)}
    if isinstance(value, dict):
        nested = [item for name, item in value.items() if name not in ("knobs", "dims", "failures")]
        return value.keys() | fields_of(nested)
    return set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_links_to_every_page():
    assert {ROOT / link for link in links_of(PAGES[0])} >= set(PAGES[1:])


def test_every_command_and_option_is_documented():
    assert set(re.findall(r"`([a-z]+)[ `]", text_of("usage.md"))) >= PROGRAM.commands.keys()
    documented = set().union(*(code_words(page.read_text()) for page in ROOT.glob("docs/*.md")))
    for command in PROGRAM, *PROGRAM.commands.values():
        assert {name for name in options_of(command) if name.startswith("-")} <= documented


def test_the_table_of_options_is_that_of_tune():
    table = text_of("usage.md").partition("| Option |")[2].partition("\n\n")[0]
    listed = code_words(" ".join(re.findall(r"^\|([^|]*)", table, re.M)))
    offered = options_of(PROGRAM.commands["tune"])
    assert {name for name in listed ^ offered if name.startswith("-")} == set()


def test_every_command_in_the_examples_parses():
    blocks = [token.content for page in PAGES for token in tokens_of(page) if token.type == "fence"]
    lines = re.findall(
        r"(?m)(?:^ *|scripts/|run: )iree-tune (.*)", "".join(blocks).replace("\\\n", "")
    )
    assert len(lines) > 20
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        PROGRAM.commands[name].make_context(name, words)


def test_the_exit_codes_are_documented():
    codes = re.findall(r"^\| (\d+) \|", text_of("usage.md"), re.M)
    assert set(map(int, codes)) == {0, *ExitCode}


@pytest.mark.parametrize(
    ("statuses", "page"),
    [
        ([*Outcome, *Cause, *ComparisonStatus], "formats.md"),
        ([*EntryStatus, *DispatchStatus], "ci.md"),
        (WinnerFate, "specs.md"),
    ],
)
def test_every_status_is_documented(statuses, page):
    assert set(statuses) <= code_words(text_of(page))


@pytest.mark.parametrize("kind", SHAPE_KINDS)
@pytest.mark.parametrize("unknown", ["zzz", "zzz=1"])
def test_every_word_of_a_shape_is_documented(kind, unknown):
    with pytest.raises(InputError, match="Choose from") as refusal:
        parse_shape(f"{kind}:8x8x8x8,{unknown}")
    known = re.search(r"Choose from (.*)\.", str(refusal.value))[1].split(", ")
    assert set(known) <= code_words(text_of("shapes.md"))


@pytest.mark.parametrize(("folder", "page"), [("suites", "shapes.md"), ("presets", "usage.md")])
def test_every_suite_and_preset_is_documented(folder, page):
    names = {path.stem for path in ROOT.glob(f"configs/{folder}/*.toml")}
    assert names and names <= code_words(text_of(page))


def test_the_example_of_every_file_format_is_read(tmp_path):
    table = text_of("shapes.md").partition("| Format |")[2].partition("\n\n")[0]
    examples = re.findall(r"^\| ([^|]+) \| `(.*)` \|$", table, re.M)
    assert len(examples) == 9
    for name, example in examples:
        path = tmp_path / f"{name}.txt"
        path.write_text(example)
        assert read_inputs([str(path)], tmp_path), name


@pytest.mark.parametrize(
    ("page", "sentence", "command"),
    [
        ("models.md", r"accepts, up to (\d+) (.iB)", "list big.mlir --target=host"),
        ("shapes.md", r"A file may be (\d+) (.iB)", "list big.log --target=host"),
        ("usage.md", r"flags files may be up to (\d+) (.iB)", "trials --config=big.toml"),
        ("usage.md", r"specs up to (\d+) (.iB)", "show big.mlir"),
    ],
)
def test_a_file_beyond_its_documented_limit_is_refused(invoke, page, sentence, command):
    number, unit = re.search(sentence, text_of(page)).groups()
    limit_mib = int(number) * MIB_IN[unit]
    with Path(re.search(r"big\.\w+", command)[0]).open("wb") as file:
        file.truncate(limit_mib * 2**20 + 1)
    assert f"limit of {limit_mib:,} MiB" in invoke(*command.split(), code=2).output


@pytest.mark.slow
def test_every_field_of_the_json_is_documented(invoke):
    on_device = *EASY_WIN, "--device=local-sync"
    others = "gemm:?x64x32", "conv:2x4x8x8x16,filters=16,kernel=3", "attention:2x64x64x64"
    commands = [
        ("tune", *on_device, "--trials=2", "-o", "spec.mlir"),
        ("upgrade", *on_device, "--tolerance=1000%", "-o", "spec.mlir"),
        ("check", "spec.mlir", *on_device, "--tolerance=1000%"),
        ("compare", *on_device),
        ("list", *on_device, "--profile"),
        ("list", *others, "--target=sm_80"),
        ("candidates", *on_device, "--limit=1", "--compile", "--emit=specs"),
        ("export", "-o", "exported.mlir"),
        ("merge", "spec.mlir", "exported.mlir", "-o", "merged.mlir"),
        ("show", "spec.mlir"),
        ("trials",),
        ("devices",),
    ]
    documented = code_words(text_of("formats.md"))
    for command in commands:
        assert fields_of(json.loads(invoke(*command, "--json").stdout)) <= documented, command
