"""Pools over inputs that are smaller than their window, against ONNX Runtime."""

import numpy as np
import pytest

from harness.oracle import check_node

X = np.random.default_rng(0).normal(size=(2, 3, 2, 7)).astype(np.float32)


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3, 3], "strides": [2, 2]},
        {"kernel_shape": [4, 2], "strides": [2, 2]},
        {"kernel_shape": [5, 2], "strides": [3, 1], "pads": [1, 0, 0, 0]},
        {"kernel_shape": [2, 2], "strides": [2, 1], "dilations": [2, 1]},
    ],
    ids=["by-less-than-a-stride", "by-a-stride", "padded", "dilated"],
)
@pytest.mark.parametrize(
    ("op_type", "options"),
    [("MaxPool", {"outputs": 2}), ("AveragePool", {}), ("LpPool", {})],
    ids=["max", "average", "lp"],
)
def test_an_input_smaller_than_the_window(op_type, options, window, dynamic):
    check_node(op_type, [X], opset=22, dynamic=dynamic, **options, **window)
