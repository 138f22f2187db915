"""Large, tiny and non-finite values, against each operator's formula in float64."""

import numpy as np
import pytest

from harness.oracle import check_node

POWERS = 10.0 ** np.arange(-30, 31, 2)
SWEEP = np.float32([*POWERS, *-POWERS, 0, 20, -20, 80, -80, 89, 3e38, -3e38, np.inf, np.nan])


def softplus(x):
    return np.logaddexp(x, 0)


FUNCTIONS = {
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Sigmoid": lambda x: np.exp(-softplus(-x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "HardSwish": lambda x: x * (x / 6 + 0.5).clip(0, 1),
    "Tanh": np.tanh,
    "Sinh": np.sinh,
    "Asinh": np.arcsinh,
    "Atanh": np.arctanh,
}


def check(op_type, x, formula, *others, **options):
    with np.errstate(all="ignore"):
        expected = np.float32(formula(np.float64(x)))
    constants = range(1, 1 + len(others))
    inputs = [x, *others]
    check_node(op_type, inputs, constants=constants, oracle=expected, atol=1e-37, **options)


@pytest.mark.parametrize("op_type", FUNCTIONS)
def test_a_function_keeps_its_digits(op_type):
    check(op_type, SWEEP, FUNCTIONS[op_type])


ROWS = np.float32(np.outer([1e-30, 1e-20, 1, 1e4, 1e20, 1e36], np.arange(-17, 20)))


def norm(x, p):
    largest = abs(x).max(-1, keepdims=True)
    return largest * (abs(x / largest) ** p).sum(-1, keepdims=True) ** (1 / p)


def test_reductions_of_rows():
    last = np.int64([1])
    check("ReduceL2", ROWS, lambda x: norm(x, 2), last)
    check("ReduceLogSumExp", ROWS, lambda x: np.logaddexp.reduce(x, 1, keepdims=True), last)
    check("LpNormalization", ROWS, lambda x: x / norm(x, 2))


@pytest.mark.parametrize("p", [2, 3, 8])
def test_pools_of_powers(p):
    check("GlobalLpPool", ROWS[None], lambda x: norm(x, p), p=p)
    check("LpPool", ROWS[None], lambda x: norm(x, p), p=p, kernel_shape=[37])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("given", [(0, None), (None, 0), (None, None)])
def test_clip_with_a_bound_left_out(given, dtype):
    bounds = [None if bound is None else dtype(bound) for bound in given]
    check_node("Clip", [dtype([np.inf, -np.inf, 1, -1, np.nan]), *bounds], opset=13)


def test_lrn_of_values_whose_squares_overflow():
    x = np.float32([1e20, -3e19, 1, 2e19]).reshape(1, 4, 1, 1)

    def formula(x):
        sums = np.convolve(x.ravel() ** 2, np.ones(3), "same").reshape(x.shape)
        return x / np.sqrt(1 + 1e-4 / 3 * sums)

    check("LRN", x, formula, size=3, beta=0.5)
