"""Fixtures that several folders of tests use."""

import sys

import numpy as np
import onnx
import pytest

from harness import cuda_double
from harness.native import BUILD, EXAMPLES, install
from harness.small_models import by_onnx_runtime

sys.path.insert(0, str(BUILD / "python"))  # The package that goes with the command.


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="session")
def digit(tmp_path_factory):
    """The digit reader, a file with a raw image, and the scores that ONNX Runtime gives that."""
    model = EXAMPLES / "digits/digits.onnx"
    image = np.loadtxt(EXAMPLES / "digits/sample.txt", np.float32).reshape(1, 1, 8, 8)
    path = tmp_path_factory.mktemp("digit") / "image.bin"
    image.tofile(path)
    return model, path, by_onnx_runtime(onnx.load(model), image=image)[0]


@pytest.fixture
def unguarded(monkeypatch):
    """For a test that nothing is copied: the guard-page mode copies every buffer."""
    monkeypatch.delenv("ONNXC_GUARD_PAGES", raising=False)


@pytest.fixture
def double(monkeypatch):
    """Puts the double on the path of every process that the test starts. Call it with settings."""

    def use(**settings):
        for name, value in cuda_double.environment(**settings).items():
            monkeypatch.setenv(name, value)

    use()
    return use
