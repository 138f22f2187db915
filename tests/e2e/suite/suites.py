"""Folders of small models, and a way to run `onnxc suite` on them."""

import json
import sys

import numpy as np

from harness.command import onnxc
from harness.small_models import endless, parse, random, save, sum_and_difference
from harness.values import write_values

A, B = random(2, 2), random(2, 2, seed=1)
PAIR = sum_and_difference()


def add_model(folder, model, inputs=None, outputs=None):
    save(model, folder / "model.onnx")
    for prefix, declared, values in (
        ("input", model.graph.input, inputs),
        ("output", model.graph.output, outputs),
    ):
        if values is not None:
            write_values(folder / "test_data_set_0", prefix, declared, values)
    return folder


def add_passing(folder):
    return add_model(folder, PAIR, [A, B], [A + B, A - B])


def add_wrong(folder, by=1.0):
    return add_model(folder, PAIR, [A, B], [A + B, A - B + np.float32(by)])


def add_unknown(folder, operator="Frobnicate", size=2):
    model = parse(f"g (float[{size}] x) => (float[{size}] y) {{ y = Relu(x) }}")
    model.graph.node[0].op_type, model.graph.node[0].name = operator, f"node of {folder.name}"
    return add_model(folder, model)


def add_hanging(folder):
    return add_model(folder, endless(), [random(4)], [random(4)])


def add_troubled(root):
    """Returns the stage at which each model must fail."""
    add_passing(root / "a fine one")
    add_hanging(root / "hangs")
    hog = parse("hog (float[1] x, int64[1] n) => (float[m] y) { y = Expand(x, n) }")
    add_model(root / "memory hog", hog, [random(1), np.int64([2**30])], [random(1)])
    path = add_passing(root / "truncated") / "model.onnx"
    path.write_bytes(path.read_bytes()[:-30])
    for size in (1, 2, 3):
        add_unknown(root / f"unknown/{size}", size=size)
    stages = {"a fine one": None, "hangs": "inference", "memory hog": "inference"}
    return stages | {"truncated": "import"} | {f"unknown/{n}": "compilation" for n in (1, 2, 3)}


LIMITS = ["--timeout=5", "--memory-limit=1G"]


def flags_for(root, run="run"):
    folder = root.parent / run
    return ["--python", sys.executable, "--run-dir", folder, "--report", folder / "report.json"]


def run_suite(root, *flags, status=0, under=()):
    """Returns the JSON report, with what was printed."""
    result = onnxc("suite", root, *flags_for(root), *flags, status=status, under=under, timeout=900)
    report = json.loads((root.parent / "run/report.json").read_text())
    return report | {"stdout": result.stdout, "stderr": result.stderr}


def stages_of(report):
    assert all(row["passed"] == (row["stage"] is None) for row in report["models"])
    return {row["name"]: row["stage"] for row in report["models"]}


def rows_of(report):
    return {row["name"]: row for row in report["models"]}
