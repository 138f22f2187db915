"""Arithmetic on shapes and types that ONNX's own tests leave out."""

import numpy as np
import pytest
from onnx import helper

from harness.oracle import check_model, check_node, check_refused, make_model


def counting(*shape, dtype=np.float32):
    return np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("left", "right"), [((2, 1), (1, 3)), ((), (4,)), ((0, 3), (1, 3))])
def test_operands_broadcast_either_way(left, right, dynamic):
    check_node("Sub", [counting(*left), counting(*right)], dynamic=dynamic)


def test_old_opsets_broadcast_from_an_axis():
    x, y = counting(2, 3, 4), counting(2)
    check_node("Add", [x, y], opset=6, broadcast=1, axis=0, oracle=[x + y[:, None, None]])


def test_integer_division_cuts_towards_zero():
    check_node("Div", [np.int32([7, -7]), np.int32([2, 2])], constants=[1], oracle="reference")


@pytest.mark.parametrize("dynamic", [False, True])
def test_operands_that_do_not_broadcast_are_refused(dynamic):
    check_refused("Add", [counting(2), counting(3)], dynamic=dynamic, saying="shape-mismatch")


@pytest.mark.parametrize(
    ("op", "attributes"), [("Shrink", {"bias": 0.25}), ("ThresholdedRelu", {"alpha": 0.5})]
)
def test_nan_passes_no_threshold(op, attributes):
    check_node(op, [np.float32([np.nan, -np.inf, -1, -0.5, 0.5, 2])], **attributes)


@pytest.mark.parametrize("length", [3, 5, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_idle_lanes_of_a_quotient_stay_out_of_its_sum(length, dtype):
    nodes = [
        helper.make_node("Div", ["a", "b"], ["quotient"]),
        helper.make_node("ReduceSum", ["quotient"], ["y"]),
    ]
    feeds = {"a": np.ones(length, dtype), "b": np.full((3, length), 2, dtype)}
    check_model(
        make_model(nodes, feeds, ["y"]), feeds, oracle=[np.full((1, 1), 1.5 * length, dtype)]
    )
