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


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int32])
def test_the_mean_of_nothing_is_zero(dtype, dynamic):
    inputs = [np.zeros((2, 0), dtype), np.int64([1])]
    check_node("ReduceMean", inputs, constants=[1], dynamic=dynamic, oracle=np.zeros((2, 1), dtype))


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(("op_type", "gates", "states"), [("LSTM", 4, 2), ("RNN", 1, 1)])
def test_the_states_after_no_steps_are_zeros(op_type, gates, states, dynamic):
    shapes = [(0, 2, 3), (1, gates * 2, 3), (1, gates * 2, 2), None, None] + [(1, 2, 2)] * states
    inputs = [shape and np.ones(shape, np.float32) for shape in shapes]
    # ONNX Runtime gives these too, except that it never writes an LSTM's cell state.
    zeros = [np.zeros(shape, np.float32) for shape in [(0, 1, 2, 2)] + [(1, 2, 2)] * states]
    check_node(
        op_type, inputs, outputs=1 + states, opset=21, hidden_size=2, dynamic=dynamic, oracle=zeros
    )


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("op_type", ["AveragePool", "LpPool", "MaxPool"])
def test_a_pool_with_no_room_for_a_window(op_type, dynamic):
    x = np.ones((1, 2, 1), np.float32)
    check_node(op_type, [x], kernel_shape=[5], strides=[3], opset=21, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(
    ("old", "new"), [((0, 3), (0, -1)), ((0, 6, 4), (0, -1, 2)), ((2, 0, 4), (-1, 0, 0))]
)
def test_the_size_that_is_left_open_beside_a_zero(old, new, dynamic):
    inputs = [np.zeros(old, np.float32), np.int64(new)]
    check_node("Reshape", inputs, allowzero=1, dynamic=dynamic)


@pytest.mark.parametrize(("op_type", "outputs"), [("Split", 2), ("SplitToSequence", 1)])
def test_an_empty_list_of_sizes_is_none(op_type, outputs):
    check_node(op_type, [np.arange(4, dtype="f"), np.int64([])], outputs=outputs, opset=13)
