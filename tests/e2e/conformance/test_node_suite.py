"""ONNX's node tests, through `onnxc suite`."""

import json

import pytest

from backend_tests import NODE_TESTS, node_tests
from excuses import excuses
from harness.command import onnxc


@pytest.mark.slow
def test_the_suite_passes_the_node_tests(tmp_path):
    tests = node_tests()
    for test in tests:
        (test.folder / "data.json").write_text(json.dumps({"rtol": test.rtol, "atol": test.atol}))
    excused = [test.name for test in tests if (test.name, "compiled") in excuses()]
    (tmp_path / "excused.txt").write_text("\n".join(excused))
    flags = ["--expected-failures", tmp_path / "excused.txt", "--report", tmp_path / "report.json"]
    print(onnxc("suite", NODE_TESTS, "--run-dir", tmp_path, *flags, timeout=1800).stdout[-300:])
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["total"] == len(tests)
    for row in (row for row in report["models"] if not row["passed"]):
        refusal = excuses()[row["name"], "compiled"].refusal
        assert refusal in row["message"] if refusal else row["stage"] == "comparison", row
