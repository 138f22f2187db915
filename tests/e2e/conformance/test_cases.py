"""The models of tests/data/cases: each gives its outputs, or its message."""

import onnx
import pytest

from harness.command import ROOT, assert_refused, onnxc
from harness.folders import MODES, OFFLOADING, ON_GPU, assert_gives_stored_values, load_model

RTOL, ATOL = 1e-3, 1e-5
WAYS = MODES | {"offloaded": OFFLOADING, "gpu": ON_GPU}
pytestmark = pytest.mark.usefixtures("double")


def cases_of(kind):
    cases = sorted((ROOT / "tests/data/cases" / kind).iterdir())
    return [pytest.param(case, id=case.name) for case in cases]


VALID = cases_of("valid")
REFUSED = cases_of("refused")


@pytest.mark.parametrize("mode", WAYS)
@pytest.mark.parametrize("case", VALID)
def test_valid(case, mode):
    assert_gives_stored_values(case, case / "model.onnx", WAYS[mode], RTOL, ATOL)


@pytest.mark.parametrize("case", VALID)
def test_valid_through_oxc(case, tmp_path):
    graph = load_model(case).graph
    fed = {onnx.load_tensor(file).name for file in case.glob("test_data_set_*/input_*.pb")}
    overridden = [tensor.name for tensor in graph.initializer if tensor.name in fed]
    program = tmp_path / "model.oxc"
    onnxc("compile", case / "model.onnx", "-o", program, *(f"--keep-input={n}" for n in overridden))
    assert_gives_stored_values(case, program, [], RTOL, ATOL)


@pytest.mark.parametrize("mode", WAYS)
@pytest.mark.parametrize("case", REFUSED)
def test_refused(case, mode):
    inputs = ["--inputs", case / "test_data_set_0"]
    expected = (case / "expect.txt").read_text().splitlines()
    assert_refused("run", case / "model.onnx", *WAYS[mode], *inputs, saying=expected)
