from dataclasses import replace

import pytest

from tuner.device.discovery import Device, choose_devices, describe_gpu
from tuner.errors import InputError, MachineError

H100 = Device("cuda://0", "H100", "sm_90", 132, 80 << 30, "GPU-c47b")
A10 = Device("cuda://1", "A10", "sm_86", 72, 24 << 30)
CPU = Device("local-task", "EPYC", "host", 8, 64 << 30)
FOUND = [H100, A10, replace(H100, uri="cuda://2", uuid=""), CPU, replace(CPU, uri="local-sync")]


@pytest.mark.parametrize(
    ("uris", "target", "chosen"),
    [
        ([], None, ["cuda://0", "cuda://2"]),
        ([], "host", ["local-task"]),
        (["cuda://2", "CUDA://2"], "sm_89", ["cuda://2"]),
        (["cuda"], None, ["cuda://0"]),
        (["cuda://GPU-c47b"], None, ["cuda://0"]),
        (["local-sync"], None, ["local-sync"]),
    ],
)
def test_choice(uris, target, chosen):
    assert [device.uri for device in choose_devices(FOUND, uris, target)] == chosen


@pytest.mark.parametrize(
    ("uris", "target", "error", "cause"),
    [
        (["cuda://7"], None, MachineError, "no device cuda://7"),
        ([], "gfx942", MachineError, "gfx942"),
        (["cudo://0"], None, InputError, "Did you mean cuda://0"),
        (["cuda://0", "cuda://1"], None, InputError, "one model"),
        (["local-task", "local-sync"], None, InputError, "cannot be compared"),
        (["cuda://1"], "sm_89", InputError, "cannot run"),
        (["local-task"], "sm_80", InputError, "cannot run"),
    ],
)
def test_refusal(uris, target, error, cause):
    with pytest.raises(error, match=cause):
        choose_devices(FOUND, uris, target)


def test_each_mention_of_local_sync_is_a_worker_up_to_the_cores(monkeypatch):
    monkeypatch.setattr("tuner.system.host.core_count", lambda: 2)
    workers = choose_devices(FOUND, ["local-sync"] * 2, None)
    assert (
        len({worker.name for worker in workers}),
        len({worker.label for worker in workers}),
    ) == (2, 1)
    assert len(choose_devices(FOUND, ["local-task"] * 2, None)) == 1
    with pytest.raises(InputError, match="3 workers"):
        choose_devices(FOUND, ["local-sync"] * 3, None)


def test_the_drivers_reports_give_a_target():
    cuda = "\n- gpu-compute-capability: 9.0\n\n- gpu-multiprocessor-count: 132\n"
    hip = (
        "- gpu-arch-name: gfx942:sramecc+:xnack-\n- gpu-compute-unit-count: 304\n"
        "- memory-total-global-memory-size: 196592 MB\n"
    )
    found = describe_gpu("cuda://0", "H100", "", cuda), describe_gpu("hip://0", "MI300X", "", hip)
    assert [(gpu.target, gpu.units) for gpu in found] == [("sm_80", 132), ("gfx942", 304)]
