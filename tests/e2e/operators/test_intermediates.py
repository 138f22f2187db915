"""Ordinary inputs whose intermediate values cancel, or outgrow float16."""

import numpy as np
import onnx
import pytest

from harness.oracle import check_model, check_node


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("value", [10000.1, -3.3e7])
@pytest.mark.parametrize(
    ("op_type", "shape", "parameters", "attributes"),
    [
        ("LayerNormalization", (4, 768), 768, {}),
        ("LayerNormalization", (2, 100_003), 100_003, {}),
        ("InstanceNormalization", (1, 20, 150, 151), 20, {}),
        ("GroupNormalization", (2, 21, 9, 7), 21, {"num_groups": 3, "opset": 21}),
        ("MeanVarianceNormalization", (3, 5, 7, 11), None, {}),
    ],
)
def test_the_norm_of_a_constant_is_zero(op_type, shape, parameters, attributes, value, dynamic):
    inputs = [np.full(shape, value, np.float32)]
    if parameters:
        inputs += [np.ones(parameters, np.float32), np.zeros(parameters, np.float32)]
    zeros = np.zeros(shape, np.float32)
    check_node(op_type, inputs, dynamic=dynamic, oracle=[zeros], atol=0, **attributes)


def test_a_norm_that_is_spelled_out_is_zero_on_a_constant():
    model = parse("""(float[b,768] x) => (float[b,768] y)
        <int64[1] last = {-1}, float two = {2}, float epsilon = {1e-12}> {
        m = ReduceMean(x, last) c = Sub(x, m) q = Pow(c, two) v = ReduceMean(q, last)
        e = Add(v, epsilon) d = Sqrt(e) y = Div(c, d) }""")
    x = np.full((3, 768), 10000.1, np.float32)
    check_model(model, {"x": x}, oracle=[0 * x], atol=0)


@pytest.mark.parametrize("sides", ["13,15", "h,w"])
@pytest.mark.parametrize(
    "mean",
    [
        "m = GlobalAveragePool(x)",
        "t = ReduceSum(x, axes) m = Div(t, count)",
        "t = ReduceSum<keepdims=0>(x, axes) f = Div(t, count) m = Unsqueeze(f, axes)",
    ],
)
def test_a_norm_with_another_spelling_of_its_mean(mean, sides):
    model = parse(f"""(float[b,9,{sides}] x) => (float[b,9,{sides}] y)
        <int64[2] axes = {{2, 3}}, float count = {{195}}, float epsilon = {{1e-5}}> {{
        {mean} c = Sub(x, m) q = Mul(c, c) v = GlobalAveragePool(q)
        e = Add(v, epsilon) d = Sqrt(e) y = Div(c, d) }}""")
    x = np.full((2, 9, 13, 15), 10000.1, np.float32)
    check_model(model, {"x": x}, oracle=[0 * x], atol=0)
    check_model(model, {"x": noise(*x.shape) + 3})


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("tokens", [5, 300])
@pytest.mark.parametrize(
    "scores",
    [
        "s = MatMul(x, t)",
        "r = MatMul(x, t) d = Mul(r, one) s = Sub(d, one)",
        "r = MatMul(x, t) f = Flatten<axis=2>(r) n = Shape(r) s = Reshape(f, n)",
        "r = MatMul(x, t) c = Cast<to=1>(r) h = Softmax(c) l = Log(h) s = Cast<to=10>(l)",
    ],
)
def test_float16_attention_with_scores_past_its_range(scores, tokens):
    model = parse(f"""(float16[b,2,{tokens},64] x, float16 one) => (float16[b,2,{tokens},64] y) {{
        t = Transpose<perm=[0,1,3,2]>(x) {scores} p = Softmax(s) y = MatMul(p, x) }}""")
    x = np.float16(noise(1, 2, tokens, 64) * 50)
    wide = x.astype(float)
    expected = np.float16(softmax(wide @ wide.swapaxes(2, 3)) @ wide)
    check_model(model, {"x": x, "one": np.ones((), np.float16)}, oracle=[expected], rtol=1e-3)


def test_float16_squares_past_its_range():
    model = parse("""(float16[2,64] x) => (float16[2,64] y) <int64[1] last = {-1}> {
        q = Mul(x, x) v = ReduceMean(q, last) d = Sqrt(v) y = Div(x, d) }""")
    x = np.float16(noise(2, 64) * 1000)
    expected = np.float16(x / np.sqrt(np.mean(x.astype(float) ** 2, -1, keepdims=True)))
    check_model(model, {"x": x}, oracle=[expected], rtol=1e-3)


@pytest.mark.parametrize(
    ("step", "formula"),
    [
        ("t = Clip(q, zero)", lambda q: q),
        ("n = Neg(q) c = Clip(n, , zero) t = Neg(c)", lambda q: q),
        ("t, i = TopK(q, k)", lambda q: -np.sort(-q)),
    ],
)
def test_float16_values_past_its_range_pass_through(step, formula):
    model = parse(f"""(float16[2,64] x, float16 zero) => (float16[2,64] y) <int64[1] k = {{64}}> {{
        q = Mul(x, x) {step} y = Sqrt(t) }}""")
    x = np.float16(noise(2, 64) * 1000)
    expected = np.float16(np.sqrt(formula(x.astype(float) ** 2)))
    check_model(model, {"x": x, "zero": np.zeros((), np.float16)}, oracle=[expected], rtol=1e-3)


def test_a_float16_determinant_past_its_range():
    model = parse("(float16[2,2] x) => (float16 y) { d = Det(x) y = Sqrt(d) }")
    check_model(model, {"x": np.float16([[900, 0], [7, 400]])}, oracle=[np.array(600, np.float16)])


def test_a_cast_to_float16_rounds():
    model = parse(
        "(float[2] x) => (float[2] y) { h = Cast<to=10>(x) n = Neg(h) y = Cast<to=1>(n) }"
    )
    check_model(
        model, {"x": np.float32([2049, 1e5])}, oracle=[np.float32([-2048, -np.inf])], rtol=0
    )


def test_a_cast_to_float16_rounds_what_was_float16_before():
    model = parse("""(float16 a, float16 b) => (float16 z) {
        y = Add(a, b) w = Cast<to=1>(y) h = Cast<to=10>(w) z = Sub(h, a) }""")
    feeds = {"a": np.array(2048, np.float16), "b": np.array(1, np.float16)}
    check_model(model, feeds, oracle=[np.array(0, np.float16)])


def test_a_row_that_where_puts_into_a_float16_cache_is_rounded():
    model = parse("""(float16[2] a, float16[2] b, float16[3,2] past, bool[3,1] slot)
        => (float16[3,2] y) { row = Add(a, b) cache = Where(slot, row, past) y = Sub(cache, a) }""")
    a, slot = np.float16([2048, 1]), np.array([[False], [True], [False]])
    feeds = {"a": a, "b": np.float16([1, 1]), "past": np.tile(a, (3, 1)), "slot": slot}
    check_model(model, feeds, oracle=[np.float16([[0, 0], [0, 1], [0, 0]])])
