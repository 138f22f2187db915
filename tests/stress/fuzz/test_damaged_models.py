"""A sample of `make fuzz-damaged`, and proof that it notices each way to fail."""

import sys

import pytest

from conformance.backend_tests import NODE_TESTS, node_tests
from harness.command import ONNXC, ROOT
from harness.native import run

SCRIPT = [sys.executable, ROOT / "tests/stress/fuzz/damaged_models.py"]
CASES = ROOT / "tests/data/cases"


@pytest.mark.unsanitized(reason="caps the address space")
@pytest.mark.parametrize("first", [0, 150])
def test_damaged_models_run_or_are_refused(first, tmp_path):
    node_tests()
    flags = [f"--first={first}", "--count=150", "--jobs=1", f"--keep={tmp_path}"]
    output = run(*SCRIPT, ONNXC, NODE_TESTS, CASES, *flags)
    assert "ran" in output
    assert "refused" in output


@pytest.mark.unsanitized(reason="caps the address space")
@pytest.mark.parametrize(
    ("behaviour", "status"),
    [("kill -SEGV $$", -11), ("echo bug >&2; exit 3", 3), ("exit 1", 1), ("kill -XCPU $$", -24)],
)
def test_a_failure_is_reported_and_kept(behaviour, status, tmp_path):
    caps = '[ "$(ulimit -t) $(ulimit -v)" = "10 1953125" ] || exit 0'
    buggy = tmp_path / "onnxc"
    buggy.write_text(f"#!/bin/sh\n{caps}\n{behaviour}\n")
    buggy.chmod(0o755)
    output = run(*SCRIPT, buggy, CASES, "--count=2", f"--keep={tmp_path}", status=1)
    assert f"status {status}:" in output
    assert "2 failed" in output
    assert (tmp_path / "1/model.onnx").exists()
