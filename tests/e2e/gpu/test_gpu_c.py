"""The C API and a model's shared library, on a GPU."""

from pathlib import Path

import pytest

from harness import cuda_double
from harness.command import ROOT, onnxc
from harness.native import (
    C_RUNTIMES,
    assert_classifies,
    build_c,
    build_for_onnx_mlir,
    needed_by,
    run,
)
from harness.small_models import save, sum_and_difference

pytestmark = pytest.mark.unsanitized(reason="needs the sanitizers' library")


def test_tensors_and_the_stream_are_the_callers(double, tmp_path):
    library, driver = tmp_path / "pair.so", cuda_double.FOLDER / "libcuda.so.1"
    model = save(sum_and_difference(), tmp_path / "pair.onnx")
    onnxc("compile", model, "--target=cuda", "-o", library)
    assert all(C_RUNTIMES.fullmatch(name) for name in needed_by(library))
    source = Path(__file__).with_name("on_gpu.c")
    program = build_c(source, tmp_path / "main", f"-I{ROOT}/include", library, driver)
    double(cards=2)
    assert run(program).splitlines() == [
        "gpu 1",
        "11 22 33 44",
        "9 18 27 36",
        "32",
        "bad-input",
        "bad-input",
        "bad-argument",
    ]


def test_onnx_mlirs_interface_runs_on_the_gpu(digit, double, tmp_path):
    model, image, scores = digit
    onnxc("compile", model, "--target=sm_80", "-o", tmp_path / "digits.so")
    program = build_for_onnx_mlir(tmp_path / "digits.so", tmp_path / "classify")
    double(counts=tmp_path / "counts")
    assert_classifies(run(program, 1, 8, input=image.read_bytes()), scores)
    assert cuda_double.read_counts(tmp_path / "counts")["launches"] > 0
