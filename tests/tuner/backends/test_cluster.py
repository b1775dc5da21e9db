"""`--cluster`, on a real Ray cluster of CPU nodes that is bound to loopback."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.loopback_cluster import loopback_cluster
from tests.support.programs import SLOW_DEFAULT, function, matmul, saved
from tests.support.runs import stored_trials, wait_until

pytest.importorskip("ray")

from tuner.backends.cluster import open_cluster
from tuner.backends.cluster.file_transfer import Inbox, Outbox
from tuner.backends.cluster.node_pool import NodePool
from tuner.backends.cluster.nodes import Node
from tuner.device.discovery import Device, find_devices
from tuner.errors import MachineError

# A node runs this as it starts, and so seems to have another release.
OTHER_IREE = """
import sys, types
sys.modules["iree.compiler.version"] = types.SimpleNamespace(VERSION="3.0.0")
"""


@pytest.mark.slow
def test_a_run_refuses_a_stranger_outlives_a_node_and_leaves_nothing(monkeypatch, request):
    square = dict.fromkeys("ab", "128x128xf32")
    model = saved(
        function("main", square, matmul("p", "a", "b", 128, 128, 128), "p", "128x128xf32")
    )
    Path("sitecustomize.py").write_text(OTHER_IREE)
    with loopback_cluster() as cluster:
        head, doomed = cluster.add_node(), cluster.add_node()
        cluster.add_node(environment={"PYTHONPATH": f"{Path.cwd()}:{request.config.rootpath}"})
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        options = f"--cluster={cluster.address}", "--device=local-sync", "--trials=16", "--db=r.db"
        command = [sys.executable, "-m", "tuner", "tune", model, SLOW_DEFAULT, *options, "--json"]
        with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as run:
            try:
                # Once the node has been sent test data, it has measured.
                wait_until(lambda: run.poll() is not None or any(doomed.rglob("*.expected")))
                before = stored_trials()
                cluster.kill_node(1)
                output, messages = run.communicate(timeout=240)
            finally:
                run.kill()
        assert run.returncode == 0, messages
        assert not list(head.glob("iree-tune-*"))
    report = json.loads(output)
    (result,), (whole,) = report["dispatches"], report["models"]
    assert (result["status"], result["trials"], result["failures"]) == ("tuned", 16, {})
    assert len(before) < 16 and stored_trials()[: len(before)] == before
    assert whole["speedup"] and report["proven"]
    assert messages.count("Refusing node") == messages.count("it has IREE 3.0.0") == 1
    assert messages.count("its node is lost") == 1


class Closable:
    def __init__(self, node=None):
        self.node, self.is_closed = node, False

    def close(self):
        self.is_closed = True


def test_a_node_with_another_model_is_refused_and_one_with_no_gpu_compiles():
    pool = NodePool()
    pool.nodes = [Node(name, name, 8, 1, Path()) for name in ("h100", "a10", "cores")]
    found = {
        Device("cuda://0", model, "sm_80", 1, 1, node=model, place=model): Closable()
        for model in ("h100", "a10")
    }
    pool._keep(found, "h100")
    assert [node.name for node in pool.nodes] == ["h100", "cores"]
    assert [actor.is_closed for actor in found.values()] == [False, True]
    assert pool.notes == ["Refusing node a10: it has a10, and the run is for h100."]


def test_a_node_whose_cpu_is_unknown_compiles_nothing_for_the_cpu():
    nodes = [Node(name, name, 8, 0, Path()) for name in ("alike", "silent")]
    own = replace(find_devices()[-1], node="alike")

    class OneAnswers(NodePool):
        def _open_nodes(self):
            return nodes

        def _open_actors(self, _):
            return {own: Closable(nodes[0])}

    pool = OneAnswers()
    pool.choose_devices([own.uri], None)
    assert pool.nodes == nodes[:1]


@pytest.mark.parametrize("cores", [[1], [1, 1], [3, 0], [4], [16] * 8])
def test_a_trial_is_queued_for_the_next_free_core_on_a_cluster_of_any_size(cores):
    pool = NodePool()
    pool.nodes = [Node(str(i), str(i), count, 0, Path()) for i, count in enumerate(cores)]
    assert sum(cores) < pool.trial_jobs(1) <= 2 * sum(cores)


def test_files_travel_once_in_pieces_and_their_copies_go_when_they_do():
    (node := Path("node")).mkdir()
    inbox = Inbox(node)
    outbox = Outbox(inbox.append, inbox.remove, chunk_bytes=4)
    contents = {"a.irpa": b"0123456789", "empty": b""}
    for name, data in contents.items():
        Path(name).write_bytes(data)
    for _ in range(2):
        found = inbox.unpack(outbox.pack({name: [Path(name)] for name in contents}))
        assert {name: copy.read_bytes() for name, (copy,) in found.items()} == contents
    assert (found["a.irpa"][0].parent, found["a.irpa"][0].suffix) == (node, ".irpa")
    Path("a.irpa").rename("b")
    outbox.pack(Path("b"))
    assert not found["a.irpa"][0].exists() and len(list(node.iterdir())) == 2


@pytest.mark.parametrize(
    "address", ["local", "ray://127.0.0.1:1", "127.0.0.1", ":1", "127.0.0.1:x"]
)
def test_an_address_that_names_no_running_cluster_is_refused(address, invoke):
    assert "HOST:PORT" in invoke("tune", "gemm:8x8x8", f"--cluster={address}", code=2).stderr


def test_a_missing_cluster_or_a_missing_ray_is_named_at_once(invoke, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        arguments = "tune", "gemm:8x8x8", f"--cluster=127.0.0.1:{deaf.getsockname()[1]}"
        assert "No Ray cluster answers" in invoke(*arguments, code=3).stderr
        for name in [
            module for module in sys.modules if module.startswith("tuner.backends.cluster")
        ]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.setitem(sys.modules, "ray", None)
        assert "`cluster` extra" in invoke(*arguments, code=3).stderr


def test_a_thread_that_cannot_join_a_cluster_hears_why(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no cluster is running")

    monkeypatch.setattr("ray.init", refuse)
    with (
        ThreadPoolExecutor(1) as thread,
        pytest.raises(MachineError, match="no cluster is running"),
    ):
        thread.submit(open_cluster("auto").__enter__).result()
