import pytest

from harness.command import onnxc
from harness.small_models import dense, save, sum_and_difference


@pytest.fixture
def dense_onnx(tmp_path):
    return save(dense(), tmp_path / "dense.onnx")


@pytest.fixture
def dense_oxc(dense_onnx):
    program = dense_onnx.with_suffix(".oxc")
    onnxc("compile", dense_onnx, "-o", program)
    return program


@pytest.fixture(params=["onnx", "oxc"])
def dense_file(request):
    """The dense model, and then its program."""
    return request.getfixturevalue(f"dense_{request.param}")


@pytest.fixture
def pair_onnx(tmp_path):
    return save(sum_and_difference(), tmp_path / "pair.onnx")
