"""Real models against ONNX Runtime's outputs. The first run builds them: see bench/zoo."""

import pytest

from harness.command import ONNXC, onnxc
from models import DEFAULT_MODELS, mismatches, provide_models


@pytest.fixture(params=DEFAULT_MODELS, scope="module")
def folder(request):
    return provide_models([request.param])[0]


def test_from_onnx(folder):
    assert list(mismatches(ONNXC, folder, folder / "model.onnx")) == []


def test_from_one_oxc(folder, tmp_path):
    onnxc("compile", folder / "model.onnx", "-o", tmp_path / "model.oxc")
    assert list(mismatches(ONNXC, folder, tmp_path / "model.oxc")) == []
