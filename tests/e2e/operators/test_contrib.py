"""The operators of ONNX Runtime's own domain, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness.oracle import ask, check_model, check_node, check_refused, node_model

MS = {"domain": "com.microsoft"}


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def several(count, *shape):
    return list(floats(count, *shape))


def ints(values):
    return np.array(values, np.int32)


def from_ort(op_type, inputs, **options):
    return ask("ort", *node_model(op_type, inputs, **MS, **options))


X, SKIP = several(2, 2, 3, 8)
GAMMA, BETA, BIAS = several(3, 8)
IDS = ints([[1, 4, 0], [2, 2, 3]])
TABLES = [floats(5, 8), floats(6, 8), floats(2, 8)]
CONV = [floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3)]
ROTARY = several(2, 12, 8)

FUSED = [
    ("Gelu", [X], {}),
    ("BiasGelu", [X, BIAS], {}),
    ("FastGelu", [X, BIAS], {}),
    ("QuickGelu", [X], {"alpha": 1.3}),
    (
        "FusedMatMul",
        [floats(4, 2, 3), floats(5, 2, 4)],
        {"transA": 1, "transB": 1, "transBatchA": 1, "transBatchB": 1, "alpha": 0.5},
    ),
    (
        "FusedGemm",
        [X[0], SKIP[0], floats(3)],
        {"transB": 1, "activation": "HardSigmoid", "activation_alpha": 0.1, "activation_beta": 0.4},
    ),
    (
        "FusedConv",
        CONV,
        {"activation": "Clip", "activation_params": [-1.0, 2.0], "strides": [2, 1]},
    ),
    ("FusedConv", [*CONV, floats(1, 3, 3, 3)], {"activation": "Relu"}),
    ("SkipLayerNormalization", [X, SKIP[0], GAMMA, BETA, BIAS], {"outputs": ["y", "", "", "sum"]}),
    (
        "SkipSimplifiedLayerNormalization",
        [X, SKIP, GAMMA, BIAS],
        {"outputs": ["y", "", "", "sum"], "epsilon": 0.1},
    ),
    ("SimplifiedLayerNormalization", [X, GAMMA], {"domain": "", "opset": 14, "outputs": 2}),
    ("LayerNormalization", [X, GAMMA, BETA], {"domain": "", "opset": 12}),
    (
        "EmbedLayerNormalization",
        [IDS, IDS % 2, *TABLES, GAMMA, BETA, ints([[1, 1, 0], [1, 0, 0]])],
        {"outputs": 3, "constants": [2, 3, 4, 5, 6]},
    ),
    (
        "EmbedLayerNormalization",
        [IDS, None, *TABLES[:2], None, GAMMA, BETA, None, IDS[:1]],
        {"outputs": 2, "constants": [2, 3, 5, 6]},
    ),
    ("RotaryEmbedding", [floats(2, 3, 32), np.array([4]), *ROTARY], {}),
    (
        "RotaryEmbedding",
        [floats(2, 2, 3, 24), IDS.astype(np.int64), *ROTARY],
        {"interleaved": 1, "rotary_embedding_dim": 16, "num_heads": 2},
    ),
]

PROJECTION = [X, floats(8, 24) / 2, floats(24)]
QKV = several(3, 2, 3, 8)
PAST = several(2, 2, 2, 2, 4)
PADDING = ints([[1, 1, 0], [0, 0, 0]])

# Each has two heads.
ATTENTION = [
    ("Attention", [*PROJECTION, ints([3, 1])], {"scale": 0.3}),
    ("Attention", [*PROJECTION, ints([3, 2, 1, 0])], {}),
    (
        "Attention",
        [*PROJECTION, ints(floats(2, 3, 3) > 0), None, floats(1, 2, 3, 3)],
        {"mask_filter_value": -3.0},
    ),
    (
        "Attention",
        [*PROJECTION, ints(floats(2, 5) > -1), np.stack(PAST)],
        {"unidirectional": 1, "outputs": 2},
    ),
    ("Attention", PROJECTION, {"qkv_hidden_sizes": [6, 6, 12]}),
    ("MultiHeadAttention", [*QKV, floats(24), PADDING], {"mask_filter_value": -50.0}),
    (
        "MultiHeadAttention",
        [*QKV, None, None, floats(2, 1, 3, 5), *PAST],
        {"unidirectional": 1, "outputs": 3},
    ),
    ("MultiHeadAttention", [X, *PAST, floats(24), ints([1, 2])], {}),
]


@pytest.mark.parametrize(("op_type", "inputs", "options"), FUSED)
def test_fused(op_type, inputs, options):
    check_node(op_type, inputs, dynamic=True, **(MS | options))


@pytest.mark.parametrize(("op_type", "inputs", "options"), ATTENTION)
def test_attention(op_type, inputs, options):
    check_node(op_type, inputs, dynamic=True, num_heads=2, **MS, **options)


def test_scores_of_multi_head_attention():
    inputs = [*QKV, None, ints([2, 3]), floats(1, 2, 3, 3)]
    model, feeds = node_model(
        "MultiHeadAttention", inputs, num_heads=2, outputs=["y", "", "", "qk"], **MS
    )
    model.graph.output[1].type.tensor_type.elem_type = TensorProto.FLOAT  # Nothing else tells it.
    check_model(model, feeds)


def grouped(length, ends, held, *, total=None, packed=False, more=()):
    """The inputs of a GroupQueryAttention with 4 and 2 heads of width 16."""
    tokens = floats(len(ends), length, 128)
    heads = [tokens, None, None] if packed else np.split(tokens, [64, 96], axis=2)
    past = several(2, len(ends), 2, held, 16) if held else [None, None]
    return [*heads, *past, ints(ends) - 1, ints(total or max(ends)), *more]


GROUPED = [
    (grouped(3, [3, 3], 0, packed=True, more=ROTARY), {"do_rotary": 1, "softcap": 1.5}),
    (grouped(1, [5, 3], 4, more=ROTARY), {"do_rotary": 1, "rotary_interleaved": 1}),
    (grouped(3, [5], 8), {"local_window_size": 2, "smooth_softmax": 1}),
    (
        grouped(2, [6], 4, more=[*ROTARY, np.array([[7, 2]]), floats(1, 1, 2, 6), floats(4)]),
        {"do_rotary": 1},
    ),
    (grouped(3, [3], 0, more=[*ROTARY, np.array([[4, 1, 7]])]), {"do_rotary": 1}),
    (
        grouped(3, [3], 0, more=[None, None, None, floats(1, 1, 3, 3)]),
        {"qk_output": 1, "softcap": 2.0, "outputs": 4},
    ),
    (grouped(3, [3], 0), {"causal": 0, "qk_output": 2, "outputs": 4}),
]


@pytest.mark.parametrize(("inputs", "options"), GROUPED)
@pytest.mark.parametrize("dynamic", [False, True])
def test_group_query_attention(inputs, options, dynamic):
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "dynamic": dynamic} | options
    check_node("GroupQueryAttention", inputs, **MS, **options)


def with_quantised_cache(length, end, held, bits=8, mode="PER_TENSOR"):
    random = np.random.default_rng(0)
    inputs = grouped(length, [end], 0, more=[*ROTARY, None, None, None])
    codes = random.integers(0, 256, (2, 1, 2, held, 2 * bits), np.uint8)
    inputs[3:5] = codes.view(np.int8) if bits == 8 else codes
    shape = (2, 1) if mode == "PER_TENSOR" else (2, 1, 2, 1, 16)
    inputs += list(random.uniform(1, 2, shape).astype(np.float32) / 2 ** (bits - 1))
    return inputs, {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}


@pytest.mark.parametrize(("length", "end", "held"), [(3, 3, 0), (1, 5, 4), (2, 6, 6)])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("mode", ["PER_TENSOR", "PER_CHANNEL"])
def test_quantised_cache(length, end, held, bits, mode):
    inputs, options = with_quantised_cache(length, end, held, bits, mode)
    options |= {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3}
    check_node("GroupQueryAttention", inputs, dynamic=length == 1, **MS, **options)


def test_cache_of_8_bit_floats():
    """ONNX Runtime has none for CPUs, so it attends to what the codes stand for."""
    f8, scale = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN), np.float32([0.25])
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    inputs = grouped(1, [5], 4, more=[None] * 5)
    codes = [(x / scale).astype(f8) for x in inputs[1:5]]
    rounded = [inputs[0], *(x.astype(np.float32) * scale for x in codes), *inputs[5:]]
    y, *caches = from_ort("GroupQueryAttention", rounded, **options)
    inputs[3:5] = codes[2:]
    options |= {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    expected = [y, *((cache / scale).astype(f8) for cache in caches)]
    check_node("GroupQueryAttention", [*inputs, scale, scale], oracle=expected, **MS, **options)


@pytest.mark.parametrize(
    ("change", "saying"),
    [({"kv_cache_bit_width": 4}, "kv_cache_bit_width"), ({"v_quant_type": "PER_CHANNEL"}, "scale")],
)
def test_bad_quantised_cache(change, saying):
    inputs, options = with_quantised_cache(1, 5, 4)
    options |= {"num_heads": 4, "kv_num_heads": 2} | change
    check_refused("GroupQueryAttention", inputs, saying=saying, **MS, **options)


@pytest.mark.parametrize(("length", "end"), [(1, 4), (3, 9), (7, 7)])
def test_cache_that_holds_only_a_window(length, end):
    options = {
        "num_heads": 4,
        "kv_num_heads": 2,
        "local_window_size": 3,
        "sliding_window_cache": 1,
        "outputs": 3,
    }
    inputs = grouped(length, [end], 4, more=[None, None, None, floats(1, 1, length, end)])
    y, *caches = from_ort("GroupQueryAttention", inputs, **options)
    for cache in caches:
        cache[:, :, 4 - end % 2 :] = 0  # The rows beyond the window are not specified.
    check_node("GroupQueryAttention", inputs, oracle=[y, *caches], **MS, **options)


def test_padded_queries_stay_out_of_the_cache():
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": ["y", "k", "v"]}
    inputs = grouped(3, [4, 6], 8, more=[*ROTARY, *[None] * 7, ints([1, 3])])
    model, feeds = node_model("GroupQueryAttention", inputs, **MS, **options)
    expected = ask("ort", model, feeds)[1:]
    del model.graph.output[0]  # Its padded rows are not specified, nor those past a cache's end.
    for cache in expected:
        cache[0, :, 4:] = cache[1, :, 6:] = 0
    check_model(model, feeds, oracle=expected)


# ONNX Runtime has the next ones only for GPUs. It computes what they stand for.


def test_bias_split_gelu():
    value, gate = np.split(X + BIAS, 2, axis=2)
    check_node("BiasSplitGelu", [X, BIAS], oracle=value * from_ort("Gelu", [gate])[0], **MS)


def test_packed_heads():
    expected = from_ort("MultiHeadAttention", QKV, num_heads=2)
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in QKV], axis=3)
    for inputs in ([packed], [QKV[0], packed[:, :, :, 1:]]):
        check_node("MultiHeadAttention", inputs, num_heads=2, oracle=expected, **MS)


def with_room(cache, room):
    return np.pad(cache, [(0, 0)] * (cache.ndim - 2) + [(0, room), (0, 0)])


def test_rotary_attention_in_a_cache_of_fixed_size():
    x, weights, bias = PROJECTION
    query, key, value = np.split(x @ weights + bias, 3, axis=2)
    turns = np.outer(np.arange(5), [1, 0.01]).astype(np.float32)
    rotation = [np.array([2]), np.cos(turns), np.sin(turns)]
    query, key = (from_ort("RotaryEmbedding", [part, *rotation])[0] for part in (query, key))
    y, *present = from_ort(
        "MultiHeadAttention", [query, key, value, None, None, None, *PAST], num_heads=2, outputs=3
    )
    check_node(
        "Attention",
        [*PROJECTION, None, with_room(np.stack(PAST), 4), None, ints(2)],
        num_heads=2,
        do_rotary=1,
        past_present_share_buffer=1,
        outputs=2,
        oracle=[y, with_room(np.stack(present), 1)],
        **MS,
    )


def test_beams_read_each_other():
    step = [x[:, :1] for x in QKV] + [None] * 3
    origins = ints([[[1, 0, 0, 0], [1, 1, 0, 0]]])
    followed = [np.take_along_axis(x, origins[0, :, None, :2, None], 0) for x in PAST]
    expected = from_ort("MultiHeadAttention", [*step, *followed], num_heads=2, outputs=3)[0]
    inputs = [*step, *(with_room(x, 2) for x in PAST), ints([2]), origins]
    check_node("MultiHeadAttention", inputs, num_heads=2, oracle=expected, **MS)


def test_normalized_queries_and_keys():
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    inputs = grouped(2, [2], 0)
    scales = several(2, 16)
    normalized = list(inputs)
    for index, scale in enumerate(scales):
        heads = inputs[index].reshape(1, 2, -1, 16)
        heads = heads / np.sqrt(np.mean(heads**2, axis=3, keepdims=True) + 0.5) * scale
        normalized[index] = heads.reshape(1, 2, -1)
    expected = from_ort("GroupQueryAttention", normalized, **options)
    inputs += [None] * 7 + scales
    check_node("GroupQueryAttention", inputs, qk_norm_epsilon=0.5, oracle=expected, **MS, **options)


GROUPS = {"num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("op_type", "inputs", "options", "saying"),
    [
        ("Attention", [*PROJECTION, ints([1, 1, 1])], {"num_heads": 2}, "a batch of 2"),
        ("Attention", PROJECTION, {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 10]}, "cannot cut"),
        (
            "MultiHeadAttention",
            [*QKV, None, None, None, *PAST, ints([1])],
            {"num_heads": 2},
            "cannot hold 1 and 3",
        ),
        ("GroupQueryAttention", grouped(1, [9], 4, total=5), GROUPS, "9 is past the end of 5"),
        ("GroupQueryAttention", grouped(1, [9], 4), GROUPS, "8 is past the end of 4"),
        ("EmbedLayerNormalization", [IDS + 1, IDS % 2, *TABLES, GAMMA, BETA], {}, "is 5"),
        ("FusedConv", CONV, {"activation": "Cube"}, "'Cube'"),
        ("SkipLayerNormalization", [X, SKIP, GAMMA[:7]], {}, "input 2"),
    ],
)
def test_bad_input(op_type, inputs, options, saying):
    check_refused(op_type, inputs, saying=saying, **MS, **options)
