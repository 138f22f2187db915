"""What `make bench` runs, on a zoo that holds one tiny stand-in."""

import json
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest

import time_onnxruntime
from benchmark import speed_cells
from harness.command import ONNXC, ROOT
from harness.values import write_values

NAME = "mobilenet-v2"
X = np.float32([1, 4, 9])


@pytest.fixture
def benchmark_with_gold(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tmp_path / "onnxc/zoo" / NAME
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 17]> g (float[3] x) => (float[3] y) { y = Sqrt(x) }'
    )

    def run(*golds):
        for index, gold in enumerate(golds):
            write_values(folder / f"test_data_set_{index}", "input", model.graph.input, [X])
            write_values(folder / f"test_data_set_{index}", "output", model.graph.output, [gold])
        onnx.save(model, folder / "model.onnx")
        rules = {"outputs": {"*": {"rule": "close", "relative_to_max": 1e-6}}}
        (folder / "tolerance.json").write_text(json.dumps(rules))
        command = [sys.executable, ROOT / "bench/benchmark.py", ONNXC, NAME]
        quickly = ["--seconds=0.01", "--rounds=1"]
        return subprocess.run(command + quickly, capture_output=True, text=True, timeout=120)

    return run


def test_it_prints_a_row_for_each_thread_count_and_one_of_costs(benchmark_with_gold):
    result = benchmark_with_gold(np.sqrt(X))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count(f"| {NAME} |") == 3
    header, _, row = (line.split("|") for line in result.stdout.splitlines()[-3:])
    costs = dict(zip(map(str.strip, header), row, strict=True))
    assert 1 < int(costs["onnxc peak MB"]) < 1000
    assert 1 < int(costs["ORT peak MB"]) < 1000


def test_wrong_outputs_are_not_timed(benchmark_with_gold):
    result = benchmark_with_gold(np.sqrt(X), X)
    assert (result.returncode, result.stdout) == (1, "")
    assert "model.onnx, test_data_set_1" in result.stderr
    assert "model.oxc, test_data_set_1" in result.stderr


@pytest.mark.parametrize(("seconds_a_run", "runs"), [(0.25, 8), (1, 3), (3, 2), (60, 1)])
def test_slow_models_are_run_less_often(seconds_a_run, runs, monkeypatch):
    spent = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent))
    times = time_onnxruntime.repeat(lambda: spent.append(seconds_a_run), fewest=3, seconds=2)
    assert times == [1000 * seconds_a_run] * runs


def test_a_ratio_above_1_means_that_onnxc_is_faster():
    ours = [{"min_ms": ms, "median_ms": ms + 1, "generated_share": 1} for ms in (4, 2, 9)]
    theirs = [{"min_ms": 6, "median_ms": 10}] * 3
    cells = speed_cells(ours, theirs)
    assert (cells["Ratio of minima"], cells["Ratio of medians"]) == ("3.00", "2.00")
