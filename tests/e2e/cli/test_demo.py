"""What `make demo` runs."""

import subprocess

import numpy as np
import onnx

from harness.command import ONNXC, ROOT
from harness.small_models import assert_computes, dense, save

DIGITS = ROOT / "examples/digits"


def demo(*model):
    command = [ROOT / "examples/demo.sh", ONNXC, *model]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_it_reads_the_digit_and_gives_the_speed():
    result = demo()
    assert result.returncode == 0, result.stderr
    assert "This is a 3," in result.stdout
    assert "median" in result.stdout


def test_its_model_matches_onnx_runtime(tmp_path):
    image = np.loadtxt(DIGITS / "sample.txt", np.float32)
    images = np.stack([image, image.T, image[::-1]])[:, None]
    assert_computes(DIGITS / "digits.onnx", onnx.load(DIGITS / "digits.onnx"), tmp_path, images)


def test_it_inspects_and_times_the_users_model(tmp_path):
    result = demo(save(dense(), tmp_path / "my models/it's $mine.onnx"))
    assert result.returncode == 0, result.stderr
    assert "features" in result.stdout
    assert "median" in result.stdout


def test_it_stops_at_a_model_that_is_refused(tmp_path):
    result = demo(tmp_path / "absent.onnx")
    assert result.returncode == 1
    assert "absent.onnx" in result.stderr
