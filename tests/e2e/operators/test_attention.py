"""Attention and the other layers of language models, beyond ONNX's node tests."""

import numpy as np
import pytest
from onnx import parser

from harness.oracle import check_model, check_node, check_refused, make_model


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


Q, K, V = floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 6)
PAST = [floats(2, 2, 2, 8), floats(2, 2, 2, 6)]
TOKENS = [floats(2, 3, 8), floats(2, 3, 8) / 3, floats(2, 3, 12)]
HEADS = {"q_num_heads": 2, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        (
            "Attention",
            [Q, K, V, floats(3, 6) > 0, *PAST],
            {"outputs": 4, "is_causal": 1, "softcap": 2.0, "qk_matmul_output_mode": 3},
        ),
        (
            "Attention",
            [Q, K, V, None, None, None, np.array([0, 4])],
            {"left_window_size": 1, "right_window_size": 1, "softmax_precision": 11},
        ),
        ("Attention", [Q[:, :, :0], K, V], {}),
        (
            "RotaryEmbedding",
            [Q, floats(9, 2), floats(9, 2) + 1, np.array([[8, 0, 3], [1, 2, 3]])],
            {"interleaved": 1, "rotary_embedding_dim": 4},
        ),
        (
            "LinearAttention",
            [*TOKENS, floats(2, 4, 4, 3), -abs(floats(2, 3, 16)), floats(2, 3, 1)],
            HEADS | {"v_num_heads": 4, "outputs": 3},
        ),
        ("CausalConvWithState", [TOKENS[0], floats(3, 1, 3)], {"dilation": 5, "outputs": 2}),
    ],
)
def test_symbolic_shapes(op_type, inputs, options):
    check_node(op_type, inputs, opset=29, dynamic=True, oracle="reference", **options)


def test_grouped_matmul_of_symbolic_shapes():
    inputs = x, weights, groups, bias = (
        floats(2, 5),
        floats(4, 3, 5),
        np.eye(2, dtype=int) * 3,
        floats(4, 3),
    )
    expected = np.einsum("mk,msnk->msn", x, weights[groups]) + bias[groups]
    check_node("GroupedMatMul", inputs, opset=29, dynamic=True, transB=1, oracle=expected)


@pytest.mark.parametrize(
    ("op_type", "inputs", "options", "saying"),
    [
        ("Attention", [Q[:, :3], K, V], {}, "3 query heads cannot share 2"),
        ("Attention", [Q, K[..., :7], V], {}, "8 and 7"),
        ("Attention", [Q, K, V[:, :, :4]], {}, "5 keys, but 4 values"),
        ("Attention", [Q, K, V, floats(3, 6)], {}, "longer than the 5 keys"),
        ("Attention", [Q, K, V, None, PAST[0]], {}, "input 5"),
        ("Attention", TOKENS, {"q_num_heads": 3, "kv_num_heads": 1}, "into 3 heads"),
        ("RotaryEmbedding", [Q, floats(9, 4), floats(9, 4), np.full((2, 3), 9)], {}, "is 9"),
        ("RotaryEmbedding", [Q, floats(2, 3, 5), floats(2, 3, 5)], {}, "5 angles"),
        ("LinearAttention", TOKENS, HEADS | {"update_rule": "delta"}, "update_rule"),
        ("CausalConvWithState", [TOKENS[0], floats(3, 1, 3)], {"dilation": 2**62}, "3 taps"),
        ("GroupedMatMul", [floats(1, 5), floats(4, 5, 3), np.array([[4]])], {}, "is 4"),
    ],
)
def test_bad_input(op_type, inputs, options, saying):
    check_refused(op_type, inputs, opset=29, dynamic=True, saying=saying, **options)


@pytest.mark.parametrize("score", [np.nan, np.inf])
def test_a_row_that_a_float_mask_hides_is_zero_whatever_its_scores(score):
    q, mask = Q.copy(), np.zeros((3, 5), np.float32)
    q[:, :, 1, 0], mask[1] = score, -np.inf
    with np.errstate(invalid="ignore"):
        check_node("Attention", [q, K, V, mask], dynamic=True, oracle="reference")


def spelled_out(*lines):
    return [parser.parse_node(line) for line in lines]


def test_two_products_feed_one_softmax():
    nodes = spelled_out(
        "content = MatMul(q, k)",
        "position = MatMul(q, r)",
        "scores = Add(content, position)",
        "p = Softmax(scores)",
        "y = MatMul(p, v)",
    )
    k = floats(1, 4, 8, 9)
    feeds = {"q": floats(1, 4, 7, 8), "k": k, "r": k * k, "v": floats(1, 4, 9, 6)}
    check_model(make_model(nodes, feeds, ["y"]), feeds)


@pytest.mark.parametrize("keys", [70, 300])
def test_a_mean_of_huge_values_does_not_overflow(keys):
    nodes = spelled_out("scores = MatMul(q, k)", "p = Softmax(scores)", "y = MatMul(p, v)")
    values = np.full((1, 4, keys, 6), 3e38, np.float32)
    feeds = {"q": floats(1, 4, 7, 8) / 64, "k": floats(1, 4, 8, keys), "v": values}
    check_model(make_model(nodes, feeds, ["y"]), feeds)


@pytest.mark.parametrize("learned", ["k", "v", "kv"])
def test_learned_keys_and_values_expanded_to_a_dynamic_batch(learned):
    nodes = spelled_out(
        "batch = Shape <end = 1> (q)",
        "shape = Concat <axis = 0> (batch, ones)",
        "keys = Expand(k, shape)",
        "values = Expand(v, shape)",
        "scores = MatMul(q, keys)",
        "p = Softmax(scores)",
        "y = MatMul(p, values)",
    )
    feeds = {"q": floats(2, 4, 7, 8), "k": floats(1, 4, 8, 9), "v": floats(1, 4, 9, 6)}
    constants = {name: feeds.pop(name) for name in learned} | {"ones": np.ones(3, np.int64)}
    model = make_model(nodes, feeds, ["y"], constants=constants)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    check_model(model, feeds)
