"""The normalizations over channels, instances and groups, beyond ONNX's own tests."""

import numpy as np
import pytest

from harness.oracle import check_node, check_refused


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


X = noise(2, 6, 3, 5)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("InstanceNormalization", [noise(2, 6, 19), noise(6), noise(6) + 1], {}),
        ("GroupNormalization", [X, noise(6), noise(6) + 1], {"num_groups": 3}),
        ("RMSNormalization", [X, noise(3, 5)], {"axis": 2}),
        ("LpNormalization", [X * (X[:, :1] > 0)], {"axis": 1, "p": 1}),
        ("MeanVarianceNormalization", [X], {"axes": [1, 3]}),
        ("LRN", [X], {"size": 5, "alpha": 0.5, "beta": 0.6, "bias": 2.0}),
    ],
)
def test_matches_onnx_runtime(op_type, inputs, attributes, dynamic):
    check_node(op_type, inputs, dynamic=dynamic, **attributes)


def test_opset_18_has_a_scale_for_each_group():
    groups = X.reshape(2, 3, -1)
    scale, bias = np.float32([1, 2, 3]), np.float32([4, 5, 6])
    centred = groups - groups.mean(-1, keepdims=True)
    y = centred / np.sqrt(groups.var(-1, keepdims=True) + 1e-5) * scale[:, None] + bias[:, None]
    expected = [y.reshape(X.shape)]
    check_node("GroupNormalization", [X, scale, bias], opset=18, num_groups=3, oracle=expected)


def test_a_large_mean_loses_no_variance():
    signs = np.float32([[[1, -1] * 8]])
    inputs = [signs + 10_000, np.float32([1]), np.float32([0])]
    check_node("InstanceNormalization", inputs, oracle=[signs])


def test_lp_norms_neither_overflow_nor_vanish():
    x = np.float32([[3e30, 4e30], [3e-30, 4e-30], [0, 0]])
    check_node("LpNormalization", [x], oracle=[np.float32([[0.6, 0.8], [0.6, 0.8], [0, 0]])])


@pytest.mark.parametrize("size", [4, 1000])
def test_lrn_with_an_even_window(size):
    check_node("LRN", [noise(2, 7, 3)], size=size, alpha=0.5, oracle="reference")


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "saying"),
    [
        ("InstanceNormalization", [X, noise(5), noise(6)], {}, "'scale' has 5 values"),
        ("GroupNormalization", [X, noise(6), noise(6)], {"num_groups": 4}, "into 4 groups"),
        ("LpNormalization", [X], {"p": 3}, "must be 1 or 2"),
    ],
)
def test_bad_operands_are_refused(op_type, inputs, attributes, saying):
    check_refused(op_type, inputs, dynamic=True, saying=saying, **attributes)
