"""The real IREE as the engine."""

import numpy as np
import pytest

from harness.command import ROOT
from harness.native import run
from harness.small_models import identity
from models.cache import CACHE
from suites import add_model, add_passing, add_wrong, rows_of, run_suite, stages_of


@pytest.mark.slow
def test_iree(root):
    run(ROOT / "scripts/setup.sh", "iree", timeout=3600)
    add_passing(root / "fine")
    add_wrong(root / "wrong")
    add_model(
        root / "unsigned", identity("uint8", "[2]"), [np.uint8([1, 200])], [np.uint8([1, 200])]
    )
    for size in (1, 2):
        model = identity("float", f"[{size}, {size}]")
        model.graph.node[0].op_type, model.graph.node[0].domain = "Inverse", "com.microsoft"
        model.opset_import.add(domain="com.microsoft", version=1)
        add_model(root / f"inverse {size}", model)
    flags = ["-m", "cl-onnx-iree", "--python", CACHE / "iree-venv/bin/python"]
    report = run_suite(root, *flags, "--benchmark", "--seconds=0.01", status=1)
    assert list(stages_of(report).values()) == [
        None,
        "compilation",
        "compilation",
        None,
        "comparison",
    ]
    assert rows_of(report)["fine"]["time_ms"] > 0
    largest = report["groups"][0]
    assert (largest["models"], largest["operator"]) == (["inverse 1", "inverse 2"], "Inverse")
    log = (root.parent / "run/onnxc-work").glob("inverse_1*/iree-compile.log")
    assert largest["message"].removeprefix("iree-compile: ") in next(log).read_text()
