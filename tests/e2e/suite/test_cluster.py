"""The Dask driver, on a cluster that listens on loopback alone."""

import json
import os
import signal
import sys
import threading
import time

import pytest
from distributed import Client

import onnxc
from harness.native import run
from onnxc.cluster import run_suite as run_on_cluster
from suites import LIMITS, add_passing, add_troubled, flags_for, run_suite


def kill_the_worker_that_tries(name, client, killed):
    def is_trying(dask_worker):
        tasks = dask_worker.state.executing
        return (
            os.getpid()
            if any(f"--test={name}" in task.run_spec.args[0] for task in tasks)
            else None
        )

    for _ in range(6000):
        if pids := [pid for pid in client.run(is_trying).values() if pid]:
            os.kill(pids[0], signal.SIGKILL)
            killed.append(pids[0])
            return
        time.sleep(0.01)


@pytest.mark.parametrize("kill", [False, True], ids=["calm", "a worker is killed"])
@pytest.mark.unsanitized(reason="needs a limit on memory")
def test_two_workers_give_the_report_of_one_process(root, tmp_path, kill):
    add_troubled(root)
    alone = threading.Thread(target=run_suite, args=[root, *LIMITS], kwargs={"status": 1})
    alone.start()
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        killed = []
        killer = threading.Thread(target=kill_the_worker_that_tries, args=["hangs", client, killed])
        if kill:
            killer.start()
        arguments = [str(word) for word in (root, *flags_for(root, "cluster"), *LIMITS)]
        assert run_on_cluster(client, arguments) == 1
        assert len(killed) == kill
    alone.join()
    assert (tmp_path / "cluster/report.json").read_text() == (
        tmp_path / "run/report.json"
    ).read_text()
    assert not (tmp_path / "cluster/onnxc-work").exists()  # Nothing was left to run here.


def test_the_command(root, tmp_path):
    add_passing(root / "fine")
    command = [sys.executable, "-m", "onnxc.cluster", "--local=1", root, *flags_for(root)]
    assert "1 of 1 model passed" in run(*command, env={"PYTHONPATH": onnxc.prefix().parent})
    assert json.loads((tmp_path / "run/report.json").read_text())["passed"] == 1
