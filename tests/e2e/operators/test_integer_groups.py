"""Quantised depthwise and grouped convolution, which runs on bytes."""

import numpy as np
import onnx
import pytest
from onnx import helper

from harness.command import onnxc
from harness.oracle import check_model, check_node, make_model

F32, I8, U8 = np.float32, np.int8, np.uint8
# Groups, the inputs and the outputs of each, the window, and the attributes.
LAYERS = {
    "depthwise": (40, 1, 1, (3, 3), {"pads": [1] * 4}),
    "halving": (5, 1, 2, (5, 5), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    "line": (24, 1, 1, (7,), {"pads": [12, 0], "dilations": [2]}),
    "narrow": (5, 6, 4, (3, 3), {"pads": [1] * 4}),
    "wide": (2, 18, 17, (1, 1), {}),
}


def codes(shape, dtype):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, U8).view(dtype)


def operands(layer, x_type, w_type):
    groups, inputs, outputs, window, attributes = LAYERS[layer]
    x = codes((2, groups * inputs, *(9, 11)[: len(window)]), x_type)
    return x, codes((groups * outputs, inputs, *window), w_type), {"group": groups, **attributes}


@pytest.mark.parametrize("layer", LAYERS)
def test_conv_integer(layer):
    x, w, attributes = operands(layer, U8, U8)
    check_node("ConvInteger", [x, w, U8(201), U8(77)], constants=[1, 3], **attributes)


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("zero", [U8(0), I8(-7)])
def test_qdq_runs_on_integers(layer, zero, tmp_path):
    """The scales are powers of two, so ONNX Runtime's float sums are exact too."""
    x, w, attributes = operands(layer, zero.dtype, I8)
    constants = {"w": w, "ws": (2.0 ** -(np.arange(len(w)) % 3)).astype(F32), "xz": zero}
    constants |= {"xs": F32(0.25), "ys": F32(64), "yz": U8(100)}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "xs", "xz"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "ws"], ["b"], axis=0),
        helper.make_node("Conv", ["a", "b"], ["real"], **attributes),
        helper.make_node("QuantizeLinear", ["real", "ys", "yz"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, ["y"], constants=constants)
    check_model(model, {"x": x}, rtol=0, atol=0)
    onnx.save(model, tmp_path / "m.onnx")
    kernel = {"narrow": "int-groupwise", "wide": "int-convolution"}.get(layer, "int-depthwise")
    assert kernel in onnxc("inspect", tmp_path / "m.onnx").stdout
