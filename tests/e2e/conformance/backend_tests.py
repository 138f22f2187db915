"""ONNX's backend tests, each as a folder.

The onnx package builds its node tests in memory, so they are written out here, once.
scripts/setup.sh fetches the tests that were exported from PyTorch.
"""

import fcntl
import json
import os
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import onnx
import pytest
from onnx.backend.test.loader import DATA_DIR, load_model_tests

from harness.folders import MODES
from harness.values import write_values

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onnxc")
NODE_TESTS = CACHE / f"node-tests-{onnx.__version__}"
PYTORCH_TESTS = CACHE / "pytorch-tests-1.23.2"


@dataclass(frozen=True)
class BackendTest:
    name: str  # "relu" for a node test, and else with its kind: "simple/shrink".
    folder: Path
    rtol: float
    atol: float


def write_node_test(case):
    """Returns its entry in the index."""
    name = case.name.removeprefix("test_")
    for index, (inputs, outputs) in enumerate(case.data_sets):
        data_set = NODE_TESTS / name / f"test_data_set_{index}"
        write_values(data_set, "input", case.model.graph.input, inputs)
        write_values(data_set, "output", case.model.graph.output, outputs)
    onnx.save(case.model, NODE_TESTS / name / "model.onnx")
    return {"name": name, "rtol": case.rtol, "atol": case.atol}


def node_tests():
    NODE_TESTS.mkdir(parents=True, exist_ok=True)
    index = NODE_TESTS / "index.json"  # Appears last, so it vouches for the folders.
    with (NODE_TESTS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Every pytest worker comes here at once.
        if not index.exists():
            with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose.
                cases = load_model_tests(kind="node")
            partial = index.with_suffix(".partial")
            partial.write_text(json.dumps([write_node_test(case) for case in cases]))
            partial.rename(index)
    return [
        BackendTest(entry["name"], NODE_TESTS / entry["name"], entry["rtol"], entry["atol"])
        for entry in json.loads(index.read_text())
    ]


def stored_tests(data_folder, kind):
    cases = sorted(load_model_tests(str(data_folder), kind), key=lambda case: case.name)
    return [
        BackendTest(f"{kind}/{c.name.removeprefix('test_')}", Path(c.model_dir), c.rtol, c.atol)
        for c in cases
    ]


@cache
def backend_tests():
    assert PYTORCH_TESTS.exists(), "run scripts/setup.sh test python"
    return [
        *node_tests(),
        *stored_tests(DATA_DIR, "simple"),
        *stored_tests(PYTORCH_TESTS, "pytorch-converted"),
        *stored_tests(PYTORCH_TESTS, "pytorch-operator"),
    ]


def in_each_mode(function):
    """Gives a test the parameters "test" and "mode"."""
    cases = [
        pytest.param(test, mode, id=f"{test.name}-{mode}")
        for test in backend_tests()
        for mode in MODES
    ]
    return pytest.mark.parametrize(("test", "mode"), cases)(function)


if __name__ == "__main__":
    node_tests()
    print(NODE_TESTS)
