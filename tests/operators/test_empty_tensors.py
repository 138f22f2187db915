"""Empty tensors take no time, however long their other axes are, and their zeros count."""

import numpy as np
import pytest
from onnx import helper

from harness.oracle import check_model, check_node, make_model

LONG = 2**40


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(
    ("op_type", "shape", "axes", "attributes", "result_shape"),
    [
        ("MaxPool", (LONG, 0, 3), None, {"kernel_shape": [2]}, (LONG, 0, 2)),
        ("CumSum", (LONG, 0), 1, {}, (LONG, 0)),
        ("ReduceSum", (LONG, 2, 0), [0, 2], {}, (1, 2, 1)),
    ],
    ids=["MaxPool", "CumSum", "ReduceSum"],
)
def test_it_is_not_walked(op_type, shape, axes, attributes, result_shape, dynamic):
    inputs = [np.zeros(shape, np.float32)] + ([] if axes is None else [axes])
    check_node(
        op_type,
        inputs,
        constants=range(1, len(inputs)),
        dynamic=dynamic,
        oracle=np.zeros(result_shape, np.float32),
        **attributes,
    )


@pytest.mark.parametrize("like", [(0, 3, 2), (4, 0, 1), (0, 0, 1), (2, 3, 4)])
def test_a_zero_from_another_shape_copies_in_a_reshape(like):
    nodes = [
        helper.make_node("Shape", ["like"], ["shape"]),
        helper.make_node("Reshape", ["x", "shape"], ["y"]),
    ]
    feeds = {"x": np.arange(24).reshape(4, 6), "like": np.zeros(like)}
    check_model(make_model(nodes, feeds, ["y"], dynamic=True), feeds)


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("op_type", ["Hardmax", "LogSoftmax", "Softmax"])
def test_normalising_along_an_empty_axis(op_type, dynamic):
    check_node(op_type, [np.zeros((3, 0, 2), np.float32)], axis=1, dynamic=dynamic)
