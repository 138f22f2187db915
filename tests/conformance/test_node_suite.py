"""ONNX's node tests, through `onnxc suite`."""

import json

import pytest

from backend_tests import NODE_TESTS, excuses, node_tests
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
    assert json.loads((tmp_path / "report.json").read_text())["total"] == len(tests)
