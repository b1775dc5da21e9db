import pytest

from tuner.errors import MachineError
from tuner.options import Options
from tuner.system import host
from tuner.workspace.plan import make_plan


@pytest.mark.slow
def test_what_does_not_fit_in_memory_is_refused_if_named_and_skipped_in_a_suite(monkeypatch):
    monkeypatch.setattr(host, "memory_bytes", lambda: 2**28)
    options = Options(device=("local-sync",))
    with (
        pytest.raises(MachineError, match="too large for memory"),
        make_plan(["gemm:4096x4096x4096"], options, True),
    ):
        pass
    with make_plan(["suite:headline"], options, True) as plan:
        assert "gemm:128x1280x2048,f16,nt" in [found.name for found in plan.inventory.dispatches]
        assert "too large for memory" in plan.inventory.skipped[0].reason
