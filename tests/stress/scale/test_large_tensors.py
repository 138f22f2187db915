"""Tensors of over 2^31 elements, with one mark near their end. They need up to 9 GB."""

import numpy as np
import pytest

import onnxc
from harness.small_models import parse

pytestmark = pytest.mark.slow

ROWS, COLUMNS = 32_771, 65_537
ROW, COLUMN = ROWS - 1, COLUMNS - 2
PLACE = ROW * COLUMNS + COLUMN

# The nodes; the result's shape; where it is not 0, and what it is there.
CASES = {
    "map": ("y = Add(x, x)", (ROWS, COLUMNS), PLACE, 14),
    "transpose": ("y = Transpose(x)", (COLUMNS, ROWS), COLUMN * ROWS + ROW, 7),
    "reduce": ("y = ReduceMax<keepdims = 0>(x)", (), 0, 7),
    "reduce across rows": ("y = ReduceMax<axes = [0]>(x)", (1, COLUMNS), COLUMN, 7),
    "argmax": ("f = Reshape(x, flat)  y = ArgMax(f)", (1,), 0, PLACE),
    "gather": ("f = Reshape(x, flat)  y = Gather(f, place)", (1,), 0, 7),
    "scatter": (
        "f = Reshape(x, flat)  y = ScatterElements(f, place, nine)",
        (ROWS * COLUMNS,),
        PLACE,
        9,
    ),
    "concat": ("y = Concat<axis = 0>(row, x)", (ROWS + 1, COLUMNS), PLACE + COLUMNS, 7),
    "matmul": ("y = MatMulInteger(x, ones)", (ROWS, 1), ROW, 7),
    "pool": (
        "f = Unsqueeze(x, front)  y = MaxPool<kernel_shape = [1, 8], strides = [1, 8]>(f)",
        (1, 1, ROWS, COLUMNS // 8),
        ROWS * (COLUMNS // 8) - 1,
        7,
    ),
}
CONSTANTS = {
    "flat": np.array([-1]),
    "place": np.array([PLACE]),
    "front": np.array([0, 1]),
    "nine": np.uint8([9]),
    "row": np.zeros((1, COLUMNS), np.uint8),
    "ones": np.ones((COLUMNS, 1), np.int8),
}


@pytest.fixture(scope="module")
def marked():
    x = np.zeros((ROWS, COLUMNS), np.uint8)
    x[ROW, COLUMN] = 7
    assert PLACE > 2**31
    return x


@pytest.mark.parametrize("rows", [ROWS, "n"])
@pytest.mark.parametrize("name", CASES)
def test_the_mark_is_where_it_belongs(name, rows, marked):
    nodes, shape, place, value = CASES[name]
    model = parse(f"g (uint8[{rows}, {COLUMNS}] x) => (y) {{ {nodes} }}", **CONSTANTS)
    y = onnxc.compile(model)(marked)
    assert (y.shape, y.reshape(-1)[place], np.count_nonzero(y)) == (shape, value, 1)


def test_the_evaluator(marked):
    nodes = "y = Add(x, x)"
    y = onnxc.compile(parse(f"g (uint8[n, m] x) => (y) {{ {nodes} }}"), optimize=False)(marked)
    assert (y[ROW, COLUMN], np.count_nonzero(y)) == (14, 1)
