"""A card whose matrix instructions do not give the known answers is refused."""

import numpy as np
import pytest

from harness.command import assert_refused, onnxc
from harness.small_models import input_flags, parse, save

FLOATS = "product (float[16,64] x) => (float[16,16] y) { y = MatMul(x, w) }"
BYTES = "product (uint8[16,64] x) => (int32[16,16] y) { y = MatMulInteger(x, w) }"


@pytest.mark.parametrize("operand", ["tf32", "f16", "bf16", "u8"])
def test_a_wrong_matrix_instruction_is_found_before_the_model_runs(operand, double, tmp_path):
    is_float = operand != "u8"
    numbers = np.random.default_rng(1)
    x = numbers.integers(0, 100, (16, 64)).astype(np.float32 if is_float else np.uint8)
    w = numbers.integers(-100, 100, (64, 16)).astype(np.float32 if is_float else np.int8)
    model = save(parse(FLOATS if is_float else BYTES, w=w), tmp_path / "product.onnx")
    output = tmp_path / "y.npy"
    run = ["run", model, "--device=cuda", *input_flags(tmp_path, x), f"--output=@{output}"]
    if is_float:
        run.append(f"--precision={operand}")

    double(corrupt_mma=operand)
    assert_refused(*run, saying=["mma.m16n8", f".{operand}"])
    assert not output.exists()

    double(corrupt_mma="s8")  # The program does not use that one.
    onnxc(*run)
    np.testing.assert_array_equal(np.load(output), x.astype(np.int64) @ w.astype(np.int64))
