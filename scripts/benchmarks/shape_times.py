"""Tunes many shapes in one run and compares them, keeping whatever figures there are."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.headline import compare
from benchmarks.tuning import tune
from candidates.problem import Elementwise
from tuner.compiler.iree_compile import Compiler
from tuner.compiler.toolchain import Toolchain, describe_target
from tuner.errors import ExitCode, InputError, suggestion
from tuner.report.json_output import Json, document
from tuner.shapes import Shape, for_target, parse_shape
from tuner.shapes.precision import FP8
from tuner.system.files import check_writable, write_atomically
from tuner.system.shipped import read_toml, shipped_files

Trials = Annotated[int | None, typer.Option(metavar="N", help="Trials for each dispatch.")]
Seconds = Annotated[float | None, typer.Option(metavar="SECONDS", help="For all the tuning.")]
Reuse = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        help="An earlier --output, whose shapes are not measured again. Repeats.",
    ),
]
Compared = Annotated[
    bool, typer.Option("--compare/--no-compare", help="Without it, times are the finals' own.")
]

_UNCHANGED = ("not-tuned", "default-kept")


@dataclass(frozen=True)
class Times:
    """Of all a shape's dispatches together. Where the default is kept, it is the tuned kernel."""

    default_us: float | None = None
    tuned_us: float | None = None
    vendor_us: float | None = None
    notes: Sequence[str] = ()
    device: str = ""
    dispatches: Sequence[Json] = ()  # as `tune` reported them


@dataclass(frozen=True)
class Survey:
    options: Sequence[str]  # for both `tune` and `compare`
    trials: int | None
    seconds: float | None
    is_compared: bool
    reuse: Sequence[Path] | None
    output: Path | None
    fp8_target: str | None = None

    def measure(self, shapes: Sequence[Shape]) -> dict[str, Times]:
        """By each shape's usual spelling. A run that is cut short keeps what it has."""
        if self.output:
            check_writable(self.output)
        times = {name: each for file in self.reuse or () for name, each in _read(file).items()}
        wanted = [each for each in dict.fromkeys(shapes) if str(each) not in times]
        apart = [each for each in wanted if self.fp8_target and each.dtype in FP8]
        seconds_each = (self.seconds or 0) / max(len(wanted), 1)
        for found in itertools.chain(
            [{}],
            self._run([each for each in wanted if each not in apart], self.options, seconds_each),
            self._run(apart, [*self.options, f"--target={self.fp8_target}"], seconds_each),
        ):
            times |= found
            if self.output:
                saved = {name: asdict(each) for name, each in times.items()}
                write_atomically(self.output, document(shapes=saved))
        return times

    def _run(
        self, shapes: Sequence[Shape], options: Sequence[str], seconds_each: float
    ) -> Iterator[dict[str, Times]]:
        """The figures after `tune`, and then after `compare`."""
        if not shapes:
            return
        names, run = list(map(str, shapes)), None
        limits = [f"--trials={self.trials}"] if self.trials else []
        limits += [f"--time={math.ceil(seconds_each * len(shapes))}"] if seconds_each else []
        try:
            with tune(*names, *limits, *options, keep_going=True) as run:
                yield _all_times(shapes, run.report, {})
                if self.is_compared:
                    compared, _ = compare(*names, *options, f"--spec={run.spec}")
                    yield _all_times(shapes, run.report, compared)
        except (SystemExit, FileNotFoundError) as stop:  # the latter if there is no report
            if getattr(stop, "code", None) == ExitCode.BAD_INPUT and not run and len(shapes) > 1:
                for half in shapes[::2], shapes[1::2]:  # one bad shape must not cost the others
                    yield from self._run(half, options, seconds_each)
            elif not run:
                yield dict.fromkeys(names, Times(notes=["`tune` failed"]))


def shapes_of(*inputs: str) -> list[Shape]:
    """Each input is a shape, or the name of a suite."""
    suites = shipped_files("suites")

    def spellings(text: str) -> list[str]:
        if ":" in text:
            return [text]
        if text not in suites:
            raise InputError(f"There is no suite '{text}'. {suggestion(text, suites)}")
        return [row["shape"] for row in read_toml(suites[text])["shapes"]]

    return [parse_shape(each) for text in inputs for each in spellings(text.removeprefix("suite:"))]


def ratio(a: float | None, b: float | None) -> float | None:
    return a / b if a and b else None


def print_markdown(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for cells in columns, ["---"] * len(columns), *rows:
        print(f"| {' | '.join(cells)} |")
    print()


def finish(shapes: Iterable[Shape], times: Mapping[str, Times]) -> None:
    """Prints the notes, and exits with 1 if a shape has no time."""
    shown = {name: times[name] for name in map(str, shapes)}
    for name, each in shown.items():
        for note in each.notes:
            print(f"- `{name}`: {note}")
    for device in dict.fromkeys(filter(None, (each.device for each in shown.values()))):
        print(f"On {device}.")
    if not all(each.tuned_us for each in shown.values()):
        raise typer.Exit(ExitCode.CHECK_FAILED)


def _read(file: Path) -> dict[str, Times]:
    try:
        saved = {
            name: Times(**each) for name, each in json.loads(file.read_text())["shapes"].items()
        }
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not an output of these benchmarks.") from error
    return {name: each for name, each in saved.items() if each.tuned_us}


def _all_times(shapes: Sequence[Shape], report: Json, compared: Json) -> dict[str, Times]:
    target = describe_target(Toolchain(report["target"]), Compiler())
    return {str(each): times_of(str(for_target(each, target)), report, compared) for each in shapes}


def times_of(name: str, report: Json, compared: Json) -> Times:
    """`compare` has the last word on each dispatch whose default it could time."""

    def own(found: Json) -> dict[str, Json]:
        rows = found.get("dispatches", [])
        return {each["name"]: each for each in rows if each["name"].partition("#")[0] == name}

    tuned, again = own(report), own(compared)
    latest = tuned | {key: each for key, each in again.items() if each["default_us"]}
    products = [each for each in latest.values() if each["kind"] != Elementwise.kind]
    rows = [each for each in latest.values() if each in products or each["default_us"]]
    notes = [
        *(each["reason"] for each in latest.values() if each["status"] not in _UNCHANGED),
        *(each.get("vendor_reason") for each in products),
        "its gather is left out" * (len(rows) < len(latest)),
    ]
    return Times(
        _total(each["default_us"] for each in rows),
        _total(each["default_us" if each["status"] in _UNCHANGED else "tuned_us"] for each in rows),
        _total(each.get("vendor_us") for each in products),
        list(dict.fromkeys(filter(None, notes))),
        f"{report['device']}, timed by {report['timer']}",
        list(tuned.values()),
    )


def _total(times_us: Iterable[float | None]) -> float | None:
    parts = list(times_us)
    return sum(filter(None, parts)) if parts and all(parts) else None
