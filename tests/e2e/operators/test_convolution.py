"""Convolutions that have paths of their own, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from harness.oracle import check_model, make_model


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def convolution(x, name, size, **attributes):
    """A square one that is centred on its pixel. Its weights are named after its result."""
    inputs = [x, f"{name}_filters", f"{name}_bias"]
    return helper.make_node("Conv", inputs, [name], pads=[size // 2] * 4, **attributes)


def weights(name, outputs, members, size):
    filters = noise(outputs, members, size, size) / np.float32(size * members**0.5)
    return {f"{name}_filters": filters, f"{name}_bias": noise(outputs)}


def check(nodes, x, constants, dynamic):
    model = make_model(nodes, {"x": x}, ["y"], constants=constants, dynamic=dynamic)
    check_model(model, {"x": x}, atol=1e-5)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("channels", "multiplier", "size"), [(12, 1, 9), (7, 1, 31), (11, 2, 7), (3, 4, 3), (256, 1, 3)]
)
def test_depthwise(channels, multiplier, size, dynamic):
    nodes = [convolution("x", "a", 1), convolution("a", "y", size, group=channels)]
    constants = weights("a", channels, 3, 1) | weights("y", channels * multiplier, 1, size)
    check(nodes, noise(2, 3, 6, 21), constants, dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (1, 2), (12, 2)])
def test_parallel_branches(groups, stride, dynamic):
    sizes = {"a": 1, "b": 5, "c": 3}
    nodes, constants = [], {}
    for name, size in sizes.items():
        nodes.append(convolution("x", name, size, group=groups, strides=[stride] * 2))
        constants |= weights(name, 12, 12 // groups, size)
    nodes.append(helper.make_node("Sum", list(sizes), ["y"]))
    check(nodes, noise(1, 12, 7, 10), constants, dynamic)
