"""ONNX's node tests. The onnx package builds them in memory; here they become folders, once."""

import fcntl
import json
import os
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx
from onnx.backend.test.loader import load_model_tests

from harness.folders import operators_of
from harness.values import write_values

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onnxc")
FOLDER = CACHE / f"node-tests-{onnx.__version__}"


@dataclass(frozen=True)
class NodeTest:
    name: str
    operators: list[str]
    rtol: float
    atol: float

    @property
    def folder(self):
        return FOLDER / self.name


def write_test(case):
    name = case.name.removeprefix("test_")
    test = NodeTest(name, sorted(operators_of(case.model)), case.rtol, case.atol)
    for index, (inputs, outputs) in enumerate(case.data_sets):
        data_set = test.folder / f"test_data_set_{index}"
        write_values(data_set, "input", case.model.graph.input, inputs)
        write_values(data_set, "output", case.model.graph.output, outputs)
    onnx.save(case.model, test.folder / "model.onnx")
    return test


def load_node_tests():
    FOLDER.mkdir(parents=True, exist_ok=True)
    index = FOLDER / "index.json"  # Appears last, so it vouches for the folders.
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Every pytest worker comes here at once.
        if not index.exists():
            with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose.
                cases = load_model_tests(kind="node")
            partial = index.with_suffix(".partial")
            partial.write_text(json.dumps([asdict(write_test(case)) for case in cases]))
            partial.rename(index)
    return [NodeTest(**entry) for entry in json.loads(index.read_text())]
