import os
from pathlib import Path

import pytest

from tuner.system.files import check_writable, write_atomically


def test_a_failed_write_leaves_the_old_file_and_no_litter(monkeypatch, tmp_path):
    Path("spec.mlir").write_text("old")

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(Path("spec.mlir"), "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("spec.mlir", "old")]


def test_a_write_goes_through_a_link_and_keeps_the_mode():
    Path("real").write_text("old")
    Path("real").chmod(0o640)
    Path("link").symlink_to("real")
    check_writable(Path("link"))
    write_atomically(Path("link"), "new")
    assert Path("link").is_symlink()
    assert (Path("real").read_text(), Path("real").stat().st_mode & 0o777) == ("new", 0o640)
