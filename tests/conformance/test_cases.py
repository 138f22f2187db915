"""The models of tests/cases, for every operator that `onnxc operators` lists."""

import onnx
import pytest
from google.protobuf.message import DecodeError

from harness.command import ROOT, assert_refused, onnxc
from harness.folders import (
    MODES,
    assert_gives_stored_outputs,
    defined_operators,
    load_model,
    operators_of,
)

RTOL, ATOL = 1e-3, 1e-5

# Raise them as operators are added.
FEWEST_VALID, FEWEST_REFUSED = 52, 22

ONNX_OPERATORS = {f"{op.domain or 'ai.onnx'} {op.name}" for op in onnx.defs.get_all_schemas()}


def can_run(case):
    return defined_operators() >= operators_of(load_model(case))


def can_be_refused(case):
    """A file that is no model, or that uses a made-up operator, is refused whatever onnxc has."""
    try:
        return can_run(case) or not operators_of(load_model(case)) <= ONNX_OPERATORS
    except DecodeError:
        return True


def select(kind, is_selected):
    cases = sorted((ROOT / "tests/cases" / kind).iterdir())
    return [pytest.param(case, id=case.name) for case in cases if is_selected(case)]


VALID = select("valid", can_run)
REFUSED = select("refused", can_be_refused)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", VALID)
def test_valid(case, mode):
    assert_gives_stored_outputs(case, case / "model.onnx", MODES[mode], RTOL, ATOL)


@pytest.mark.parametrize("case", VALID)
def test_valid_through_oxc(case, tmp_path):
    graph = load_model(case).graph
    fed = {onnx.load_tensor(file).name for file in case.glob("test_data_set_*/input_*.pb")}
    overridden = [tensor.name for tensor in graph.initializer if tensor.name in fed]
    program = tmp_path / "model.oxc"
    onnxc("compile", case / "model.onnx", "-o", program, *(f"--keep-input={n}" for n in overridden))
    assert_gives_stored_outputs(case, program, [], RTOL, ATOL)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", REFUSED)
def test_refused(case, mode):
    inputs = ["--inputs", case / "test_data_set_0"]
    expected = (case / "expect.txt").read_text().splitlines()
    assert_refused("run", case / "model.onnx", *MODES[mode], *inputs, saying=expected)


def test_enough_are_selected():
    assert len(VALID) >= FEWEST_VALID
    assert len(REFUSED) >= FEWEST_REFUSED
