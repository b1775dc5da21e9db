"""Shape files as people and programs write them, and the commands that take them."""

import io
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import inventory, target_of
from tests.support.shape_lines import CONV, FAULTS, LT, MEANINGS
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.extraction import extract
from tuner.extraction.shortlist import Shortlist
from tuner.extraction.stages import Stages
from tuner.extraction.survey import CallOptions
from tuner.inputs import read_inputs
from tuner.inputs.shape_files import MAX_FILE_BYTES, read_shape_file
from tuner.inputs.shape_files.scanner import Scanner
from tuner.inputs.shape_files.tally import MAX_FAULTS, MAX_SHAPES, CallTally
from tuner.inputs.wanted import BadLine, WantedShape
from tuner.program.source import Source

FILE = Path("shapes.txt")
LT_SHAPE = "gemm:32x64x16,f16,nn"
TABLE = "name,m,n,k,dtype,calls\nup,64,32,16,bf16,3\ndown,8,8,8,f32,2\nagain,64,32,16,bf16,1\n"


def saved(text, encoding="utf-8"):
    FILE.write_bytes(text.encode(encoding))
    return str(FILE)


def read(text, encoding="utf-8"):
    """The calls of each shape, and the line and calls of each fault."""
    found = read_shape_file(Path(saved(text, encoding)))
    shapes = {entry.name: entry.calls for entry in found if isinstance(entry, WantedShape)}
    bad = [entry for entry in found if isinstance(entry, BadLine)]
    return shapes, [(int(line.where.split(":")[1]), line.calls) for line in bad]


def scanned(text, tally=None, **options):
    tally = tally or CallTally(FILE)
    Scanner(tally, **options).scan(io.StringIO(text))
    return tally.shapes, tally.faults


def test_a_script_is_read_and_never_run():
    script = f"""#!/bin/bash
        set -e
        export HIP_VISIBLE_DEVICES=0
        bench="/opt/rocm/bin/rocblas-bench -f gemm"
        # {LT} --batch_count 9
        echo "{LT} --batch_count 9"
        touch ran  # {LT} --batch_count 9
        ${{bench}} -m 8 \\
            -n 4 -k 2 > out.txt 2>&1  # -k 9
        LOG=1 ./{LT} | tee log; {LT} && echo {LT}
        for m in 1 2; do
            hipblaslt-bench -m $m
        done
    """
    assert read(script) == ({"gemm:4x8x2,f32,nn": 1, LT_SHAPE: 2}, [(12, 1)])
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "line",
    [
        "Mixtral 8x7B on Llama 3.1 70B's node, 2024-10-01 12:00:00",
        'for ((i = 0; i < 3; i++)); do echo "a; b"; done  # c; d',
        "A=1 B=$(date +%s) python3 run.py --m 8 && sudo rocm-smi",
        "run() {",
        "if [ -d out ]; then rm -r out; else mkdir out; fi",
    ],
)
def test_titles_and_shell_lines_are_passed_over(line):
    is_title = line[0] == "M"
    assert read(f"{line}\n{LT}" if is_title else f"{LT}\n{line}") == ({LT_SHAPE: 1}, [])


@pytest.mark.parametrize(
    "line",
    [
        "cutlass_profiler --m=64",
        "64 32 16",
        "64x32",
        "matmul M=64 N=32 K=16",
        "matmul(64, 32, 16)",
        LT.replace(" -", " \N{EN DASH}"),
        "DEVICE=0 sudo ./profiler -m 64",
        "for m in 1 2; do ./profiler -m 64; done",
        "MIOpen(HIP): Command [LogCmdOther] driver -n 8",
    ],
)
def test_what_may_be_a_problem_is_not_taken_for_a_title_or_a_shell_line(line):
    assert read(f"{line}\n{LT}") == ({LT_SHAPE: 1}, [(1, 1)])


def test_the_repeats_in_a_log_are_counted_whatever_comes_before_them():
    lines = [
        f"\x1b[36m12:00:0# [pid #]\x1b[0m {LT}\x1b[0m",
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/{CONV} -F 1",
        "MIOpen(HIP): Command [LogCmdBNorm] ./bin/MIOpenDriver bnorm -n 8",
        "MIOpen(HIP): Info [Find] # solvers",
        f"// 12:00:0# [pid #] {LT}",
        "- { function: matmul, M: 64, N: 32, K: 16, call_count: 10 }",
        "Validator,ROCBLAS_VERSION,4.#",
        "rocblas_set_stream,0x#",
    ]
    log = "".join(f"{line}\n".replace("#", str(i)) for i in range(30) for line in lines)
    shapes, bad = read(log)
    assert (list(shapes.values()), bad) == ([330, 30], [(3, 30)])
    assert scanned(log, cache_bytes=1000) == scanned(log)


def test_lines_with_a_common_reason_share_an_entry_in_the_end():
    _, bad = read(LT + "".join(f"\nstep {i}: the shape of -m -n -k" for i in range(150)))
    assert bad == [*((line, 1) for line in range(2, 102)), (102, 50)]


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace("\n", "\r").replace(",", "\t"), "utf-16"),
        (lambda text: "\N{BYTE ORDER MARK}" + text, "utf-16-be"),
        (lambda text: "sep=;\n" + text.replace(",", " ; ").upper(), "utf-8"),
        (lambda text: "GEMMs für 2024,,\n,,\n\n" + text.replace("\n", ",\n,,\n"), "cp1252"),
        (lambda text: re.sub("[^,\n]+", r'"\g<0>"', text), "utf-8"),
    ],
)
def test_a_table_reads_alike_however_it_is_saved(change, encoding):
    shapes = {"gemm:64x32x16,bf16,nt": 4, "gemm:8x8x8,f32,nt": 2}
    assert read(change(TABLE), encoding) == (shapes, [])


def test_tables_and_commands_may_follow_one_another():
    shapes, bad = read(f"m,n,k\n1,2,3\nk,n,m\n1,2,3\n{LT}\nTotal,2,6\n")
    assert (list(shapes), bad) == (["gemm:1x2x3,f16,nt", "gemm:3x2x1,f16,nt", LT_SHAPE], [(6, 1)])


@pytest.mark.parametrize(
    ("text", "ignored"),
    [
        (
            "kernel_name,m,n,k,Sparsity,stride,Time (us),TFLOP/s\na,8,8,8,0,1,2,3",
            "Sparsity, stride",
        ),
        ("m,n,k,dtype_name,times,op,(type)\n8,8,8,i8,3,bmm,i8", "dtype_name, times, op, (type)"),
        ("shape,dtype,time_ms,\ngemm:8x8x8,f32,1,", "dtype"),
        ('name = "mine"\ndtype = "f32"\nshapes = ["gemm:8x8x8"]', "dtype"),
    ],
)
def test_what_is_ignored_and_might_describe_a_shape_is_named(text, ignored):
    shape, note = read_shape_file(Path(saved(text)))
    assert (shape.name, note.where, note.calls) == ("gemm:8x8x8,f16,nt", f"{FILE}:1", 0)
    assert note.reason.endswith(f"are ignored: {ignored}")


def test_every_column_of_a_wide_table_is_named_even_one_with_no_heading():
    names = [f"a setting that is number {i} of many" for i in range(40)]
    rows = "".join(f"{i},8,8,8,{cell},{'0,' * 40}\n" for i, cell in enumerate(["", "i8", "i8"]))
    shape, *notes = read_shape_file(Path(saved(f",m,n,k,,{','.join(names)},\n{rows}")))
    named = [name for note in notes for name in note.reason.partition(": ")[2].split(", ")]
    assert (shape.calls, named) == (3, [*names, "number 5 (with no heading)"])
    assert notes[-1].where == f"{FILE}:3"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("m,n,k,sparsity\n8,8,8,2", "ignored: sparsity"),
        ('sparsity = 2\nshapes = ["gemm:8x8x8"]', "ignored: sparsity"),
        (f"{LT} --bias_vector --bias_type f32_r", "a bias of f32"),
    ],
)
def test_every_command_shows_what_was_ignored(text, remark, invoke):
    file, run = saved(text), ("--device=local-sync", "--top=1")
    assert remark in invoke("tune", file, *run, "--trials=1", "--report=r.json").stdout
    assert remark in Path("r.json").read_text()
    for command in ["list"], ["list", "--profile"], ["candidates", "--limit=1"], ["compare"]:
        for form in [], ["--json"]:
            options = run[: 1 if "candidates" in command else 2]
            assert remark in invoke(*command, file, *options, *form).stdout, (command, form)


def test_each_entry_of_a_list_on_one_line_counts():
    entry = '{"function": "matmul", "M": 64, "N": 32, "K": 16, "call_count": 2}'
    assert read(f"[{entry}, {entry}]\n" * 2) == ({LT_SHAPE: 8}, [])


@pytest.mark.parametrize(
    ("prefix", "calls"),
    [("     80 ", 80), ("  80 ", 80), ("1234567 ", 1234567), ("    80\t", 1), ("  80  ", 1)],
)
def test_the_counts_of_uniq_are_calls_and_the_numbers_of_lines_are_not(prefix, calls):
    assert read(f"{prefix}{LT}\n" * 2) == ({LT_SHAPE: 2 * calls}, [])


def test_a_sweep_over_solutions_is_parsed_once():
    class Counting(CallTally):
        parsed = 0

        def for_calls(self, *arguments):
            self.parsed += 1
            return super().for_calls(*arguments)

    log, tally = (
        "".join(f"{LT} --solution_index {i} --iters 9\n" for i in range(50)),
        Counting(FILE),
    )
    scanned(log, tally)
    assert (read(log), tally.parsed) == (({LT_SHAPE: 50}, []), 1)


def test_a_suite_of_the_users_own():
    suite = """shapes = [
        # "gemm:8x8",
        { shape = "gemm:8x8x8", calls = 2 },
        "gemm:8x8x8",
        "gemm:8x8",
        { shape = "gemm:4x4x4", call = 2 },
    ]"""
    assert read(suite) == ({"gemm:8x8x8,f16,nt": 3}, [(5, 1), (6, 1)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,calls\nup,372\n", "no rows under a header with sizes"),
        ("m,n,k\n", "no rows under"),
        (f"{LT} -r d\n{LT} --lda 99\n", r"(?s)txt:1: -r is 'f64_r'.*txt:2: lda is 99"),
        ("\0" * 9, "binary"),
        ("shapes = [", "not valid TOML"),
        (f"{LT}\n{'x' * 70_000}", "txt:2 is longer than the limit"),
        ("x \\\n" * 30_000, "txt:1 is longer than the limit"),
        ("", "is empty"),
    ],
    ids=range(8),
)
def test_a_file_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_inputs([saved(text)], Path())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "limit", "things"),
    [("gemm:{}x8x8\n", MAX_SHAPES, "shapes"), ("gemm:{}\n", MAX_FAULTS, "lines")],
)
def test_reading_stops_at_the_first_line_beyond_a_limit(line, limit, things):
    with pytest.raises(InputError, match=f"{limit:,} different {things}.* at line {limit + 1:,}"):
        read("".join(map(line.format, range(1, limit + 9))))


def test_a_huge_file_is_refused_unread():
    with FILE.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 2,048 MiB"):
        read_shape_file(FILE)


@st.composite
def damaged_lines(draw):
    lines = [*MEANINGS, *FAULTS, 'shapes = [{ shape = "gemm:8x8x8", calls = 2 }]']
    parts = re.split(r"([\s,_:])", draw(st.sampled_from(lines)))
    oddities = ["", "0", "-1", "9" * 5000, "nan", "\N{SUPERSCRIPT TWO}", "\x1b[2J", *'"\\$#;>}-?\n']
    for _ in range(draw(st.integers(1, 3))):
        new = draw(
            st.sampled_from(oddities) | st.sampled_from(parts) | st.integers(1, 0x2FF).map(chr)
        )
        parts[draw(st.integers(0, len(parts) - 1))] = new
    return "".join(parts)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(damaged_lines(), min_size=1, max_size=3))
def test_damage_gives_reported_lines_or_an_input_error(lines):
    try:
        found = read_shape_file(Path(saved("\n".join([*lines, LT]))))
    except InputError:
        return
    assert all(
        entry.calls > 0 or re.search("are ignored|tuned as", entry.reason) for entry in found
    )
    reasons = [entry.reason for entry in found if isinstance(entry, BadLine)]
    assert all(reason.isprintable() and len(reason) < 4000 for reason in reasons)


@st.composite
def logs(draw):
    """A few statements, repeated among prefixes and endings that may change what they mean."""
    statements = draw(st.lists(st.sampled_from([*MEANINGS, *FAULTS]) | damaged_lines(), max_size=3))
    prefixes = ["", " ", "# ", "echo ", "x", "[7f3a9c01] ", "[00d4e5f6] ", "./", "A=1 ", f"{LT}; "]
    endings = ["", "0", " > out", " # note", f" && {LT}", " --iters 5"]
    line = st.tuples(*map(st.sampled_from, (prefixes, [*statements, LT], endings))).map("".join)
    return "\n\n".join([LT, *draw(st.lists(line, min_size=10, max_size=20))])


@pytest.mark.slow
@settings(max_examples=60)
@given(logs())
def test_remembering_lines_never_changes_what_they_come_to(log):
    assert scanned(log) == scanned(log, cache_bytes=0)


def test_list_builds_no_program_for_a_file(invoke, monkeypatch):
    monkeypatch.delattr(Source, "of_shape")
    many = "".join(f"gemm:{m}x8x8\n" for m in range(1, 301))
    file = saved(f"gemm:64x64x64,f8\nlayernorm -n 8\n{many}gemm:1x8x8\n")
    listed = json.loads(invoke("list", file, "--target=sm_80", "--json").stdout)
    problem = {"batch": 1, "m": 1, "n": 8, "k": 8, "layout": "nt", "dtype": "f16"}
    first = {"name": "gemm:1x8x8,f16,nt", "kind": "gemm", "calls": 2, "flops": 128}
    assert listed["dispatches"][0] == first | {"problem": problem}
    assert [skipped["where"] for skipped in listed["skipped"]] == [f"{file}:1", f"{file}:2"]
    assert "8-bit floats" in listed["skipped"][0]["reason"]
    text = invoke("list", file, "--target=gfx942").stdout
    assert "gemm:64x64x64,f8e4m3fnuz,nt  gemm      1" in text and "301 tunable, 1 skipped" in text


def test_only_shapes_that_can_be_chosen_are_compiled():
    """The costliest does not compile, and the third shares the second one's entry."""
    broken = "gemm:64x64x64,f32,nt"

    class Breaking(WantedShape):
        def source(self):
            return (
                Source(broken, "not MLIR", self.shape) if self.name == broken else super().source()
            )

    file = saved(f"gemm:8x8x8\n{broken}\ngemm:32x32x32,bias\ngemm:32x32x32\n")
    inputs = [Breaking(**vars(wanted)) for wanted in read_inputs([file], Path())]
    stages = Stages(Toolchain("host"), Compiler())
    found = extract(inputs, stages, target_of("host"), 2, CallOptions(), Shortlist(1))
    assert [dispatch.description["m"] for dispatch in found.dispatches] == [32, 32]
    assert [dispatch.name for dispatch in found.deferred] == ["gemm:8x8x8,f16,nt"]
    (skipped,) = found.skipped
    assert skipped.name == f"{file}:2" and "IREE cannot compile" in skipped.reason


def test_a_shape_that_the_target_lacks_is_refused_before_any_compile(invoke):
    with pytest.raises(InputError, match="no matrix instruction for 8-bit floats"):
        inventory("gemm:64x64x64,f8", target="sm_80")
    file = saved("layernorm -n 8\ngemm:64x64x64,f8\n")
    refusal = invoke("candidates", file, "--target=sm_80", code=2).output
    assert f"{file}:2" in refusal and "8-bit floats" in refusal


@pytest.mark.slow
def test_calls_choose_the_top_shape_and_every_command_reports_the_bad_lines(invoke):
    file = saved("layernorm -n 8\ngemm:32x16x16,f32\n" + "gemm:16x16x16,f32\n" * 3)
    chosen, bad, top = "gemm:16x16x16,f32,nt", f"{file}:1", ("--device=local-sync", "--top=1")
    note = f"Skipped {bad}: MIOpen's layernorm"
    assert note in invoke("tune", file, *top, "--trials=1", "--report=r.json").stdout
    for text in (Path("r.json").read_text(), invoke("compare", file, *top, "--json").stdout):
        found = [
            (dispatch["name"], dispatch["calls"]) for dispatch in json.loads(text)["dispatches"]
        ]
        assert found == [(chosen, 3), (bad, 1)]
    assert note in invoke("candidates", file, "--limit=1").stdout
    space = json.loads(invoke("candidates", file, "--limit=1", "--json").stdout)
    assert (space["dispatch"], space["skipped"][0]["where"]) == (chosen, bad)


@pytest.mark.slow
def test_a_reason_may_quote_letters_that_the_locale_lacks(cli, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"'\xeb'" in cli("list", saved(f"{LT}\n{LT} -r ë"), "--target=sm_80").stdout
