"""ONNX's backend tests, as they stand.

Select with, for example, `pytest tests/e2e/conformance/test_backend.py -k "conv and O0"`.
"""

import re

import pytest

from backend_tests import backend_tests, in_each_mode
from excuses import as_excused, excuses
from harness.folders import MODES, OFFLOADING, ON_GPU, assert_gives_stored_values


@in_each_mode
def test_backend(test, mode):
    model = test.folder / "model.onnx"
    with as_excused(test.name, mode):
        assert_gives_stored_values(test.folder, model, MODES[mode], test.rtol, test.atol)


@pytest.mark.parametrize("test", backend_tests(), ids=lambda test: test.name)
def test_on_gpu(test, double, monkeypatch):
    monkeypatch.setenv("ONNXC_GUARD_PAGES", "1")  # The double then knows each buffer's bounds.
    model = test.folder / "model.onnx"
    with as_excused(test.name, "compiled"):
        assert_gives_stored_values(test.folder, model, ON_GPU, test.rtol, test.atol)


def offloaded_tests():
    """Those that give oneDNN nothing to do are left to `make test-all`."""
    for test in backend_tests():
        has_work = re.search("conv|matmul|gemm|pool|softmax|norm|gru|attention_3d", test.name, re.I)
        if (test.name, "compiled") not in excuses():
            yield pytest.param(test, id=test.name, marks=() if has_work else pytest.mark.slow)


@pytest.mark.parametrize("test", list(offloaded_tests()))
def test_offloaded(test):
    model = test.folder / "model.onnx"
    assert_gives_stored_values(test.folder, model, OFFLOADING, test.rtol, test.atol)


def test_none_is_missing():
    assert len(backend_tests()) == 2368


def test_every_excuse_names_a_test():
    assert {name for name, _ in excuses()} - {test.name for test in backend_tests()} == set()
