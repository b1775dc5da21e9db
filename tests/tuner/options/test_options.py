import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.errors import InputError
from tuner.options import OPTIONS, Options, load_options, read_flags
from tuner.options.keywords import CheckOptions, TuneOptions

CONFIG = 'trials = 9\ndb = "r.db"\nflags = ["--a"]\ncompile-timeout = 5\ndevice = "local-sync"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_file_reads_alike_however_it_was_saved(encoding, newline, tmp_path):
    file = tmp_path / "sub" / "run.toml"
    file.parent.mkdir()
    file.write_text(CONFIG.replace("trials", "Trials"), encoding, newline=newline)
    options = load_options({"config": file})
    assert (options.trials, options.compile_timeout, options.device) == (9, 5, ("local-sync",))
    assert options.db == tmp_path / "sub" / "r.db"


def test_the_command_line_wins_but_flags_add_up():
    Path("run.toml").write_text(CONFIG + "seed = 4\n")
    options = load_options({"config": Path("run.toml"), "seed": 0, "flag": ["--b"], "trials": None})
    assert (options.seed, options.trials, options.user_flags()) == (0, 9, ["--a", "--b"])


def test_presets_are_found_by_name():
    assert (
        load_options({"config": Path("quick")}).trials
        < load_options({"config": Path("thorough")}).trials
    )


def test_the_default_preset_is_what_no_preset_gives():
    preset, plain = load_options({"config": Path("default")}), load_options({})
    assert preset.worthwhile_gain == plain.worthwhile_gain
    assert replace(preset, min_gain=None) == plain


def test_the_command_line_can_undo_a_presets_switch():
    assert load_options({"config": Path("quick"), "no_model_run": None}).no_model_run
    assert not load_options({"config": Path("quick"), "no_model_run": False}).no_model_run


@pytest.mark.parametrize("zero", ["0", "0%", "0.0", "0.0%", "0 %", "0.00"])
def test_a_gain_may_be_zero_however_it_is_written_but_a_tolerance_may_not(zero):
    assert load_options({"min_gain": zero}).worthwhile_gain == 0
    with pytest.raises(InputError, match="above 0"):
        load_options({"tolerance": zero})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("min-gain = -1", "share from 0"),
        ("min-gain = 'some'", "share from 0"),
        ("trails = 3", "Did you mean trials"),
        ("trials = 0", "from 1"),
        ("trials = true", "whole number"),
        ("time = nan", "seconds"),
        ("flag = [1]", "text"),
        ("trials = ", "line 1|end of document"),
        ("trials = 1\nTrials = 2", "twice"),
        ("\0", "binary"),
    ],
)
def test_a_bad_config_names_its_cause(text, cause):
    Path("run.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_options({"config": Path("run.toml")})


def test_a_flags_file_may_be_pasted_from_a_build_script():
    text = "# the team's flags\r\n\r\n--a=1 --b \\\r\n  '--c=x y' # isn't needed\r\n--d=#map\r\n"
    Path("flags").write_text(text, "utf-8-sig", newline="")
    assert read_flags(Path("flags")) == ["--a=1", "--b", "--c=x y", "--d=#map"]


def test_a_flags_file_with_an_open_quote_is_refused():
    Path("flags").write_text("--a='b\n")
    with pytest.raises(InputError, match="Cannot read flags: No closing quotation"):
        read_flags(Path("flags"))


@given(st.lists(st.text("ab=#$ '\"\\{}(),", max_size=8).map("--{}".format), max_size=4))
def test_quoted_flags_read_back(flags):
    Path("flags").write_text("\n".join(map(shlex.quote, flags)))
    assert read_flags(Path("flags")) == flags


def test_every_option_is_a_keyword_of_the_api():
    assert TuneOptions.__optional_keys__ | CheckOptions.__optional_keys__ == {*OPTIONS, "config"}


def test_python_may_give_paths_and_numbers_as_it_has_them():
    options = load_options(
        {"db": "r.db", "parameters": Path("w.irpa"), "dim": (1, np.int64(8)), "min_gain": 1e-5}
    )
    assert options == Options(db=Path("r.db"), parameters=("w.irpa",), dim=("1,8",), min_gain=1e-5)


@pytest.mark.parametrize("given", ["5%", " 5 %", "5", "0.05", ".05", 5, 0.05])
def test_a_tolerance_may_be_a_percentage_or_a_fraction(given):
    assert load_options({"tolerance": given}).tolerance == 0.05
