"""Lets the tests of one run share their compiles, most of which repeat an earlier one."""

import hashlib
import pickle
import re
from pathlib import Path

from tuner.system.files import write_atomically

_OUTPUT_FLAG = re.compile(r"(-o|--stack-usage-file|--iree-hal-dump-[a-z-]+-to)=(.+)")
_EARLY_LOAD = re.compile(r'tuning-spec-path="[^"]*/spec\.mlir"')  # the spec's own flag names it too
_COMMENT_LINE = re.compile(r"^ *//.*", re.MULTILINE)  # those of a spec hold measured times


def remembering(run, folder):
    """Wraps `Compiler.run`. It replays what a compile returned and wrote, unless that failed."""

    def run_once(compiler, source, flags, *limits, **options):
        settings = [*map(_without_path, flags), *limits, options]
        if None in settings[: len(flags)]:
            return run(compiler, source, flags, *limits, **options)
        program = source if isinstance(source, str) else (source.name, source.read_bytes())
        entry = folder / hashlib.sha256(repr((program, settings)).encode()).hexdigest()
        places = [Path(found[2]) for found in map(_OUTPUT_FLAG.fullmatch, flags) if found]
        if entry.exists():
            output, written = pickle.loads(entry.read_bytes())
            for place, files in zip(places, written, strict=True):
                _restore(place, files)
            return output
        before = list(map(_files_at, places))
        if isinstance(output := run(compiler, source, flags, *limits, **options), bytes):
            pairs = zip(map(_files_at, places), before, strict=True)
            written = [dict(new.items() - old.items()) for new, old in pairs]
            write_atomically(entry, pickle.dumps((output, written)))
        return output

    return run_once


def _without_path(flag):
    """None if it names a file that is neither a spec nor an output."""
    name, _, value = flag.partition("=")
    if _OUTPUT_FLAG.fullmatch(flag):
        return name
    if value.endswith("/spec.mlir"):
        return name, _COMMENT_LINE.sub("", Path(value).read_text())
    flag = _EARLY_LOAD.sub("", flag)
    return None if "/" in flag else flag


def _files_at(place):
    found = filter(Path.is_file, [place, *place.rglob("*")])
    return {file.relative_to(place): file.read_bytes() for file in found}


def _restore(place, files):
    for name, contents in files.items():
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (place / name).write_bytes(contents)
