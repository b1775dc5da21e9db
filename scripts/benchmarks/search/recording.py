"""The measured times of many points of one space, as a file."""

import gzip
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tuner.system.files import write_atomically

FOLDER = Path(__file__).with_name("recordings")

_FORMAT = 1
_SUFFIX = ".json.gz"

Row = Sequence[int | str | float | None]  # each knob, and then the microseconds or None


@dataclass(frozen=True)
class Recording:
    shape: str
    is_held_out: bool  # whether nothing may be fitted to it
    device: str
    arch: str
    units: int
    vectors: Sequence[int]  # of a CPU: the bytes of one, and the number of registers
    iree_version: str
    default_us: float
    space_size: int
    knobs: Sequence[str]
    uniform: Sequence[Row]  # the whole space, or points drawn from it without bias
    head: Sequence[Row]  # other points, drawn mostly from the best-ranked

    @property
    def is_cpu(self) -> bool:
        return bool(self.vectors)

    def save(self, folder: Path, name: str) -> None:
        text = json.dumps({"format": _FORMAT, **asdict(self)}, separators=(",", ":"))
        write_atomically(folder / f"{name}{_SUFFIX}", gzip.compress(text.encode(), mtime=0))


def read_recordings(folder: Path = FOLDER) -> dict[str, Recording]:
    return {
        path.name.removesuffix(_SUFFIX): _read(path) for path in sorted(folder.glob(f"*{_SUFFIX}"))
    }


def _read(path: Path) -> Recording:
    fields = json.loads(gzip.decompress(path.read_bytes()))
    if fields.pop("format") != _FORMAT:
        raise SystemExit(f"{path} is not a recording of format {_FORMAT}.")
    return Recording(**fields)
