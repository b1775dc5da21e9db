import json
import shlex
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from candidates.allowed import Allowed, Precision
from candidates.mlir.sequences import APPLIED_MARK
from candidates.spaces.recipes import best_recipes
from tests.support.parts import TwiceTheDefault, tampering
from tests.support.programs import EASY_WIN, SLICED, dispatch_of, saved, space_of
from tests.support.specs import EARLIER_SPEC
from tests.support.wins import DB, GEMM, TARGET, chosen_environment, exported, save_win, stored_wins
from tuner.compiler.iree_compile import executable
from tuner.errors import InputError
from tuner.failures import Cause
from tuner.results.trial import Trial
from tuner.specs.file import spec_digest
from tuner.store import Store

pytestmark = pytest.mark.slow

SIBLING, OTHER = f"{GEMM},relu", "gemm:64x32x64"


def test_a_win_that_no_longer_gives_its_binary_is_named_and_left_out(invoke):
    save_win(GEMM)
    save_win(OTHER, digest="another binary")
    found = json.loads(invoke("export", "--db", DB, "-o", "my spec.mlir", "--json").stdout)
    assert [dispatch["name"] for dispatch in found["dispatches"]] == [GEMM]
    (left_out,) = found["left_out"]
    assert (left_out["name"], "verified kernel" in left_out["reason"]) == (OTHER, True)
    for shape, applies in (GEMM, True), (OTHER, False):
        command = [
            executable(),
            "-",
            *found["apply_flags"],
            "--compile-to=executable-configurations",
        ]
        output = subprocess.check_output(command, input=dispatch_of(shape, TARGET).ir, text=True)
        assert (APPLIED_MARK in output) == applies


def test_a_recipe_or_a_tf32_win_is_exported_only_where_it_is_allowed():
    single, tf32 = "gemm:64x64x64,f32", Allowed(True, Precision.tf32)
    save_win(GEMM, *best_recipes(space_of(GEMM, TARGET), 1))
    space = space_of(single, TARGET, tf32)
    save_win(single, config=space.candidate(*best_recipes(space, 1)).config)
    assert exported(allow_tf32=True) == ([[single], [GEMM]], {})
    for options in {}, {"allow_tf32x3": True}:
        assert exported(**options) == ([[GEMM]], {single: "its win needs --allow-tf32"})
    kept, left_out = exported(no_recipes=True)
    assert (kept, "is a recipe" in left_out[GEMM]) == ([], True)


@pytest.mark.parametrize("shape", ["gemm:?x256x128,bias", "attention:4x?x?x64,causal"])
def test_a_win_with_dynamic_sizes_is_exported(shape):
    save_win(shape)
    assert exported() == ([[shape]], {})


def test_a_recipe_is_left_out_if_it_would_reach_another_layout():
    whole, sliced = "gemm:64x64x64,nn", saved(SLICED, "sliced.mlir")
    save_win(sliced)
    save_win(whole, *best_recipes(space_of(whole, TARGET), 1))
    kept, left_out = exported()
    assert (kept, "lie otherwise in memory" in left_out[whole]) == ([[sliced]], True)


def test_a_win_that_fails_its_proof_is_not_exported(invoke):
    def ignore_the_final_spec(program, spec):
        return program, None if " us -> " in (spec or "") else spec

    parts = {"worker": TwiceTheDefault, "kernels": tampering(ignore_the_final_spec)}
    done = invoke(
        "tune", *EASY_WIN, "--trials=2", "--device=local-task", "--db", DB, code=1, **parts
    )
    assert "failed, its entry did not apply" in done.stdout
    assert stored_wins() == []


def test_dispatches_with_one_matcher_get_the_latest_win():
    save_win(GEMM)
    save_win(SIBLING)
    assert exported() == ([[GEMM, SIBLING]], {})

    save_win(SIBLING, rank=1, digest="any")
    with closing(sqlite3.connect(DB)) as connection, connection:
        connection.execute("UPDATE wins SET confirmed_at = '2020-01-01' WHERE dispatch_id = 2")
    kept, left_out = exported()
    assert (kept, "takes its matcher" in left_out[SIBLING]) == ([[GEMM]], True)


@pytest.mark.parametrize(
    ("failed_on", "cause", "is_kept"),
    [
        (SIBLING, Cause.WRONG_RESULT, False),
        (SIBLING, Cause.COMPILE_TIMEOUT, True),
        (OTHER, Cause.WRONG_RESULT, True),
    ],
)
def test_no_entry_reaches_a_dispatch_on_which_its_config_failed(failed_on, cause, is_kept):
    save_win(GEMM)
    (win,) = stored_wins()
    conditions = replace(win.dispatch.conditions, ir=dispatch_of(failed_on, TARGET).ir)
    with Store(DB) as store:
        store.save(store.register(failed_on, conditions), Trial({}, win.trial.config, cause))
    kept, left_out = exported()
    assert (kept, SIBLING in left_out.get(GEMM, "")) == ([[GEMM]] * is_kept, not is_kept)


def test_exact_takes_only_the_wins_that_give_the_defaults_own_bits():
    save_win(GEMM, exactly_as=spec_digest(None))
    save_win(OTHER, exactly_as=spec_digest(EARLIER_SPEC))
    kept, left_out = exported(exact=True)
    assert (kept, list(left_out)) == ([[GEMM]], [OTHER])


def test_export_keeps_what_it_would_overwrite(invoke):
    save_win(GEMM)
    save_win(OTHER)
    spec, model = Path("tuning_spec.mlir"), Path(saved(SLICED))
    assert "Name another" in invoke("export", "--db", DB, "-o", model, code=2).stderr
    assert model.read_text() == SLICED
    for _ in range(2):
        assert "kept as" not in invoke("export", "--db", DB).output
    both = spec.read_text()
    with Store(DB) as store:
        store.forget_win(1)
    assert "kept as tuning_spec.mlir.old" in invoke("export", "--db", DB, "--json").stderr
    assert Path("tuning_spec.mlir.old").read_text() == both != spec.read_text()


def test_another_irees_win_is_kept_only_for_the_same_binary():
    save_win(GEMM, iree_version="3.0")
    save_win(OTHER, iree_version="3.0", digest="another binary")
    save_win("gemm:32x32x32", iree_version="3.0", config="#iree_gpu.gone<>", digest="any")
    kept, left_out = exported()
    assert kept == [[GEMM]]
    assert ["under IREE 3.0" in reason for reason in left_out.values()] == [True, True]


def test_each_choice_that_the_error_lists_picks_one_environment(invoke):
    save_win(GEMM)
    for changes in {"flags": ("--iree-opt-level=O3",)}, {"device": "A 100"}, {"target": "gfx942"}:
        save_win(GEMM, digest="any", **changes)
    choices = invoke("export", "--db", DB, code=2).stderr.splitlines()[1:]
    assert len(choices) == 4
    assert "1 entry" in invoke("export", "--db", DB, *shlex.split(choices[-1])).stdout

    def chosen(*target, **wanted):
        return chosen_environment(*target, **wanted).as_options()

    own_flags = ["--iree-cuda-target=sm_80", "--iree-opt-level=O3"]
    picked = [chosen("gfx942"), chosen(device="A 100"), chosen(flags=own_flags)]
    assert picked == [choice.strip() for choice in choices[:3]]
    with pytest.raises(InputError, match="other options than these"):
        chosen("host")


def test_with_nothing_to_export_no_file_is_touched(invoke):
    Path("tuning_spec.mlir").write_text(EARLIER_SPEC)
    Store(DB).__exit__()
    with pytest.raises(InputError, match="no confirmed win"):
        exported()
    save_win(GEMM, digest="another binary")
    assert f"Left out {GEMM}" in invoke("export", "--db", DB, code=2).stderr
    assert Path("tuning_spec.mlir").read_text() == EARLIER_SPEC

    Path("link").symlink_to(DB)
    assert (
        "both the spec and the store" in invoke("export", "--db", DB, "-o", "link", code=2).stderr
    )
    assert len(stored_wins()) == 1
