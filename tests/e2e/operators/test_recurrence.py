"""LSTM, GRU, RNN and Scan."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness.oracle import ask, check_node, check_refused, node_model

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, HIDDEN = 5, 3, 4, 6
X, W, R, BIAS, LENGTHS, STATE, MEMORY, PEEPHOLES = range(8)


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def cell_inputs(op_type, direction="forward", lengths=None, without=()):
    count = 2 if direction == "bidirectional" else 1
    width = GATES[op_type] * HIDDEN
    inputs = [
        floats(STEPS, BATCH, FEATURES),
        floats(count, width, FEATURES) / 2,
        floats(count, width, HIDDEN) / 2,
        floats(count, 2 * width),
        lengths and np.array(lengths, np.int32),
        floats(count, BATCH, HIDDEN),
    ]
    if op_type == "LSTM":
        inputs += [floats(count, BATCH, HIDDEN)[..., ::-1], floats(count, 3 * HIDDEN)]
    return [None if index in without else value for index, value in enumerate(inputs)]


BOTH = {"direction": "bidirectional"}
CELLS = [
    ("LSTM", BOTH, {"lengths": [5, 0, 2]}),
    ("LSTM", {"direction": "reverse", "clip": 0.6, "dynamic": True}, {"lengths": [1, 4, 2]}),
    ("LSTM", {"input_forget": 1, "opset": 7, "constants": [W, R]}, {"without": [BIAS, STATE]}),
    ("LSTM", {"outputs": ["", "", "memory"]}, {"without": [MEMORY, PEEPHOLES]}),
    (
        "LSTM",
        BOTH
        | {
            "activations": ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"],
            "activation_alpha": [0.3, 0.1, 0.8, 0.5],
            "activation_beta": [0.4, 1.2],
        },
        {},
    ),
    ("GRU", BOTH | {"dynamic": True}, {"lengths": [3, 5, 0]}),
    ("GRU", BOTH | {"linear_before_reset": 1, "clip": 1.0}, {"lengths": [3, 5, 1]}),
    ("GRU", {"linear_before_reset": 1, "outputs": ["y"]}, {"without": [BIAS]}),
    ("GRU", {"activations": ["sigmoid", "Softplus"], "constants": [W, R, BIAS]}, {}),
    ("RNN", BOTH | {"activations": ["Relu", "Tanh"], "clip": 2.0}, {"lengths": [2, 5, 4]}),
    ("RNN", {"direction": "reverse", "dynamic": True}, {"without": [STATE]}),
]


@pytest.mark.parametrize(("op_type", "attributes", "given"), CELLS)
def test_cell(op_type, attributes, given):
    inputs = cell_inputs(op_type, attributes.get("direction"), **given)
    options = {"outputs": 3 if op_type == "LSTM" else 2, "hidden_size": HIDDEN} | attributes
    check_node(op_type, inputs, **options)


def test_batch_first_is_a_transpose():
    inputs = cell_inputs("LSTM", "bidirectional", lengths=[2, 5, 3])
    options = BOTH | {"outputs": 3, "hidden_size": HIDDEN}
    y, *states = ask("ort", *node_model("LSTM", inputs, **options))
    for index in (X, STATE, MEMORY):
        inputs[index] = inputs[index].swapaxes(0, 1)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    check_node("LSTM", inputs, layout=1, oracle=expected, **options)


@pytest.mark.parametrize("dynamic", [False, True])
def test_no_steps_leave_states_of_zeros(dynamic):
    inputs = cell_inputs("GRU", "bidirectional")
    inputs[X] = inputs[X][:0]
    expected = [np.zeros((0, 2, BATCH, HIDDEN), np.float32), np.zeros_like(inputs[STATE])]
    check_node("GRU", inputs, outputs=2, dynamic=dynamic, oracle=expected, **BOTH)


@pytest.mark.parametrize(
    ("lengths", "attributes", "saying"),
    [
        ([1, 73, 2], {}, "73 is past the end of 5"),
        ([1, -4, 2], {}, "-4 is negative"),
        ([1, 2], {}, "input 4"),
        (None, {"hidden_size": 7}, "input 1"),
        (None, {"direction": "bidirectional"}, "input 1"),
        (None, {"activations": ["Tanh"]}, "needs 2"),
        (None, {"activations": ["Tanh", "Cube"]}, "'Cube'"),
    ],
)
def test_bad_cell(lengths, attributes, saying):
    check_refused("GRU", cell_inputs("GRU", lengths=lengths), saying=saying, **attributes)


def scan_body():
    """Takes (total, a, b), and gives the next total, then twice something to stack."""

    def matrices(*names):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, [2, 3]) for n in names]

    nodes = [
        helper.make_node("Mul", ["total", "a"], ["product"]),
        helper.make_node("Add", ["product", "b"], ["next"]),
        helper.make_node("Neg", ["next"], ["negated"]),
    ]
    inputs, outputs = matrices("total", "a", "b"), matrices("next", "product", "negated")
    return helper.make_graph(nodes, "body", inputs, outputs)


SCAN = {"body": scan_body(), "num_scan_inputs": 2, "outputs": 3}


@pytest.mark.parametrize("dynamic", [False, True])
def test_scan_axes_and_directions(dynamic):
    check_node(
        "Scan",
        [floats(2, 3), floats(2, 4, 3), floats(2, 3, 4)],
        scan_input_axes=[1, -1],
        scan_input_directions=[1, 0],
        scan_output_axes=[-1, 1],
        scan_output_directions=[0, 1],
        dynamic=dynamic,
        **SCAN,
    )


@pytest.mark.parametrize("lengths", [None, np.array([4, 1, 3])])
def test_scan_of_a_batch(lengths):
    inputs = [lengths, floats(3, 2, 3), floats(3, 4, 2, 3), floats(3, 4, 2, 3) + 1]
    check_node("Scan", inputs, opset=8, directions=[0, 1], dynamic=True, **SCAN)


@pytest.mark.parametrize(
    ("steps", "attributes", "saying"),
    [
        (5, {}, "4 and 5 steps"),
        (4, {"num_scan_inputs": 4}, "num_scan_inputs"),
        (4, {"scan_input_axes": [0, 3]}, "axis 3"),
        (4, {"scan_output_directions": [0, 2]}, "scan_output_directions"),
    ],
)
def test_bad_scan(steps, attributes, saying):
    inputs = [floats(2, 3), floats(4, 2, 3), floats(steps, 2, 3)]
    check_refused("Scan", inputs, saying=saying, **(SCAN | attributes))
