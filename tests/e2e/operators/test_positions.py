"""Operators that read, write, choose and accumulate by position."""

import numpy as np
import pytest

from harness.oracle import check_node, check_refused

F32 = np.float32


def floats(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(F32)


def indices(size, *shape):
    return np.random.default_rng(size).integers(-size, size, shape)


def ties(*shape, dtype=F32):
    return indices(20, *shape).astype(dtype)


WORDS = np.array(["b", "a", "", "b", "ab", "a"], object)
BOXES = np.abs(floats(2, 300, 4))
SCORES = ties(2, 3, 300)

AS_ONNX_RUNTIME = [
    ("GatherElements", [floats(3, 5, 4), indices(5, 2, 7, 3)], {"axis": -2}),
    ("GatherElements", [WORDS, indices(6, 4).astype(np.int32)], {}),
    ("GatherND", [floats(2, 4, 4, 3), indices(4, 2, 5, 2)], {"batch_dims": 1, "constants": [1]}),
    ("GatherND", [floats(4), indices(4, 0, 1)], {}),
    ("Scatter", [floats(2, 5), [[1, -1]], floats(1, 2)], {"axis": 1, "opset": 10}),
    ("ScatterElements", [floats(4, 19), indices(4, 9, 18), floats(9, 18)], {"reduction": "add"}),
    ("ScatterElements", [ties(4) > 0, indices(4, 9), ties(9) > 0], {"reduction": "add"}),
    ("ScatterElements", [ties(4) > 0, indices(4, 3), ties(3) > 0], {"reduction": "mul"}),
    ("ScatterND", [floats(3, 3, 17), indices(3, 8, 2), floats(8, 17)], {"reduction": "min"}),
    ("ScatterND", [WORDS, [[-1], [0]], WORDS[1:3]], {}),
    ("ReverseSequence", [floats(3, 4, 2), [0, 4, 2]], {"time_axis": 1, "batch_axis": 0}),
    ("TopK", [ties(3, 1000), [7]], {"outputs": 2}),
    ("TopK", [ties(600, 2, dtype=np.int64), [600]], {"outputs": 2, "axis": 0, "largest": 0}),
    ("TopK", [ties(2, 5, dtype=np.float64), [0]], {"outputs": 2}),
    ("TopK", [floats(2, 9, 3)], {"outputs": 2, "opset": 9, "k": 4, "axis": 1}),
    ("Compress", [floats(2, 3), ties(9) > 0], {"axis": -1}),
    ("Compress", [WORDS, [False, False]], {}),
    ("Unique", [WORDS], {"outputs": 4, "sorted": 0}),
    ("Unique", [ties(2, 40, 1) // 10], {"outputs": 4, "axis": 1}),
    ("OneHot", [indices(7, 2, 9), 5, ties(2)], {"axis": 1}),
    ("Trilu", [floats(2, 3, 19), -1], {"upper": 0}),
    ("EyeLike", [floats(3, 5)], {"k": -1, "dtype": 7}),
    ("CumSum", [floats(3, 19), 0], {"exclusive": 1, "reverse": 1, "constants": [1]}),
    ("CumSum", [ties(19, dtype=np.int64), -1], {"reverse": 1}),
    ("CumSum", [floats(2, 0), 1], {"exclusive": 1, "reverse": 1, "constants": [1]}),
    ("Det", [floats(2, 7, 7)], {}),
    ("NonMaxSuppression", [BOXES, SCORES, [2**62], F32([0.3])], {}),
    ("NonMaxSuppression", [BOXES, SCORES, [9], F32([0.1]), F32([3])], {"center_point_box": 1}),
    ("NonMaxSuppression", [BOXES, SCORES], {}),
    (
        "SoftmaxCrossEntropyLoss",
        [floats(3, 4, 5), np.maximum(indices(4, 3, 5), -1), np.abs(floats(4))],
        {"ignore_index": -1, "outputs": 2},
    ),
]


@pytest.mark.parametrize(("op", "inputs", "options"), AS_ONNX_RUNTIME)
def test_matches_onnx_runtime_with_symbolic_shapes(op, inputs, options):
    check_node(op, [np.asarray(x) for x in inputs], dynamic=True, **options)


def test_top_k_puts_nan_above_numbers_and_has_one_zero():
    x = F32([-0.0, np.inf, -np.nan, 0, -np.inf])
    order = np.array([2, 1, 0, 3])
    check_node("TopK", [x, np.array([4])], outputs=2, oracle=[x[order], order])


def test_integer_mean_rounds_down_and_does_not_overflow():
    data, updates = np.array([2**63 - 1, -1, 5]), np.array([2**63 - 4, -2, -2])
    expected = [np.array([2**63 - 3, -2, 5])]
    inputs = [data, np.array([0, 1, -2]), updates]
    check_node("ScatterElements", inputs, opset=29, reduction="mean", oracle=expected)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk->ki", [(3, 1), (4, 2)]),
        ("iji->j", [(3, 19, 3)]),
        ("i...i->...i", [(19, 2, 19)]),
        ("bA,c", [(2, 3), (4,)]),
        ("ab,cd,bc,de->ea", [(2, 3), (4, 5), (3, 4), (5, 2)]),
        ("ij,ij,j->i", [(2, 3), (2, 3), (3,)]),
        (",i->", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [floats(*shape) for shape in shapes]
    expected = [np.asarray(np.einsum(equation, *inputs))]
    check_node("Einsum", inputs, equation=equation, dynamic=True, oracle=expected)


REFUSED = [
    ("GatherElements", [floats(2, 3), [[2, 0, 0]]], {}, "index 2"),
    ("GatherElements", [floats(2, 3), indices(2, 1, 4)], {}, "cannot index"),
    ("GatherND", [floats(2), [[0, 0]]], {}, "must be from 1 to 1"),
    ("ScatterND", [floats(2, 3), [[0]], floats(1, 2)], {}, "call for [1,3]"),
    ("ScatterElements", [floats(2), [-3], floats(1)], {}, "index -3"),
    ("TensorScatter", [floats(1, 4, 2), floats(1, 2, 2), [-1]], {"opset": 24}, "but is -1"),
    ("ReverseSequence", [floats(3, 2), [1, 4]], {}, "from 0 to 3, but is 4"),
    ("TopK", [floats(3), [4]], {"outputs": 2}, "k is 4"),
    ("OneHot", [[0], -2, floats(2)], {}, "depth must be positive"),
    ("CumSum", [floats(3), 1], {}, "the axis must be from -1 to 0"),
    ("Det", [floats(2, 3)], {}, "square"),
    ("NonMaxSuppression", [BOXES, floats(2, 1, 3)], {}, "do not match"),
    ("NonMaxSuppression", [BOXES, SCORES, [1], F32([2])], {}, "iou_threshold"),
    ("NegativeLogLikelihoodLoss", [floats(2, 3), [0, -1]], {}, "a label must be from 0 to 2"),
    ("Einsum", [floats(2, 3)], {"equation": "ii"}, "one size"),
    ("Einsum", [floats(2)], {"equation": "i->j"}, "no input has"),
    ("Einsum", [floats(2)], {"equation": "i,j"}, "2 terms for 1 inputs"),
    ("Einsum", [floats(2)], {"equation": "...i..."}, "one ellipsis"),
]


@pytest.mark.parametrize(("op", "inputs", "options", "saying"), REFUSED)
def test_refuses(op, inputs, options, saying):
    check_refused(op, [np.asarray(x) for x in inputs], saying=saying, **options)


def ones(*shape):
    return np.ones(shape, np.float32)


NEGATIVE = np.int64([[0, -1]])


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("RotaryEmbedding", [ones(1, 1, 2, 4), ones(3, 2), ones(3, 2), NEGATIVE], {}),
        (
            "RotaryEmbedding",
            [ones(1, 1, 2, 4), NEGATIVE, ones(3, 2), ones(3, 2)],
            {"domain": "com.microsoft"},
        ),
        (
            "EmbedLayerNormalization",
            [np.int32(NEGATIVE), None, ones(3, 4), ones(3, 4), None, ones(4), ones(4)],
            {"domain": "com.microsoft"},
        ),
        ("GroupedMatMul", [ones(1, 4), ones(3, 4, 4), NEGATIVE], {"opset": 29}),
    ],
)
def test_an_id_does_not_count_from_the_end(op_type, inputs, options):
    check_refused(op_type, inputs, saying="from 0 to 2, but is -1", **options)
