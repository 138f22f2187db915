"""ConvTranspose, Col2Im and MaxUnpool against ONNX Runtime, beyond ONNX's own tests."""

import numpy as np
import pytest

from harness.oracle import check_node, check_refused


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 16, 9), (16, 8, 16), {"strides": [8], "pads": [4, 4]}),
        ((1, 4, 5), (4, 3, 2), {"strides": [3], "output_padding": [2], "pads": [4, 0]}),
        ((1, 4, 5), (4, 3, 3), {"strides": [2], "dilations": [4], "group": 2}),
        ((2, 9, 4, 5), (9, 1, 4, 3), {"strides": [2, 3], "pads": [1, 0, 1, 2], "group": 9}),
        ((1, 3, 4, 5), (3, 2, 3, 3), {"strides": [1, 3], "dilations": [2, 2], "group": 3}),
        ((1, 8, 4, 5), (8, 5, 3, 2), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ((1, 2, 4, 5), (2, 5, 3, 4), {"strides": [2, 1], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 4, 5), (2, 2, 3, 3), {"strides": [2, 2], "output_shape": [6, 12]}),
        ((1, 8, 2, 3, 4), (8, 4, 2, 2, 2), {"strides": [2, 2, 2]}),
    ],
)
def test_conv_transpose(x, w, attributes, dynamic):
    inputs = [noise(*x), noise(*w), noise(w[1] * attributes.get("group", 1))]
    check_node("ConvTranspose", inputs, constants=[1, 2], dynamic=dynamic, **attributes)


def test_conv_transpose_with_weights_of_unknown_shape():
    inputs = [noise(1, 4, 3, 3), noise(4, 3, 3, 2), noise(6)]
    check_node("ConvTranspose", inputs, dynamic=True, strides=[2, 2], dilations=[1, 2], group=2)


@pytest.mark.parametrize("dynamic", [False, True])
def test_col2im(dynamic):
    inputs = [noise(2, 12, 12), np.int64([5, 6]), np.int64([2, 3])]
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}
    check_node("Col2Im", inputs, constants=[1], dynamic=dynamic, **attributes)


@pytest.mark.parametrize("dynamic", [False, True])
def test_max_unpool(dynamic):
    inputs = [noise(1, 2, 3), np.int64([[[0, 2, 4], [6, 6, 9]]])]
    check_node("MaxUnpool", inputs, dynamic=dynamic, kernel_shape=[3], strides=[2], pads=[1, 1])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "saying"),
    [
        ("ConvTranspose", [noise(1, 3, 4), noise(2, 2, 3)], {}, "has 3 channels"),
        ("ConvTranspose", [noise(1, 3, 4), noise(3, 2, 3)], {"group": 2}, "into 2 groups"),
        ("ConvTranspose", [noise(1, 3, 4), noise(3, 2, 3)], {"pads": [4, 4]}, "the padding"),
        ("ConvTranspose", [noise(1, 3, 4), noise(3, 2, 3), noise(3)], {}, "3 biases"),
        ("Col2Im", [noise(1, 4, 5), np.int64([3, 3]), np.int64([2, 2])], {}, "has 4 blocks"),
        ("Col2Im", [noise(1, 4, 4), np.int64([3, 3]), np.int64([0, 2])], {}, "whole blocks"),
        ("MaxUnpool", [noise(1, 1, 1), np.int64([[[-1]]])], {"kernel_shape": [2]}, "negative"),
        ("MaxUnpool", [noise(1, 1, 1), np.int64([[[2]]])], {"kernel_shape": [2]}, "out of range"),
    ],
)
def test_bad_operands_are_refused(op_type, inputs, attributes, saying, dynamic):
    check_refused(op_type, inputs, dynamic=dynamic, saying=saying, **attributes)
