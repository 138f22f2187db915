"""ONNX's node tests, for every operator that `onnxc operators` lists.

Select with, for example, `pytest tests/conformance/test_node.py -k "conv and O0"`.
"""

import tomllib
from pathlib import Path

import pytest

from harness.folders import MODES, assert_gives_stored_outputs, defined_operators
from node_tests import load_node_tests

# Raise it as operators are added.
FEWEST_SELECTED = 1480

SELECTED = [test for test in load_node_tests() if defined_operators() >= set(test.operators)]


def read_excuses():
    """Maps (test name, mode) to a reason."""
    groups = tomllib.loads(Path(__file__).with_name("excused.toml").read_text())
    return {
        (name, mode): group["reason"]
        for group in groups.values()
        for name in group["tests"]
        for mode in group.get("modes", MODES)
    }


EXCUSES = read_excuses()


def parameters(test, mode):
    reason = EXCUSES.get((test.name, mode))
    marks = [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)] if reason else []
    return pytest.param(test, mode, id=f"{test.name}-{mode}", marks=marks)


@pytest.mark.parametrize(("test", "mode"), [parameters(t, m) for t in SELECTED for m in MODES])
def test_node(test, mode):
    model = test.folder / "model.onnx"
    assert_gives_stored_outputs(test.folder, model, MODES[mode], test.rtol, test.atol)


def test_enough_are_selected():
    assert len(SELECTED) >= FEWEST_SELECTED


def test_every_excuse_names_a_test_that_runs():
    assert EXCUSES.keys() - {(test.name, mode) for test in SELECTED for mode in MODES} == set()
