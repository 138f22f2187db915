"""ONNX Runtime's operators on quantized tensors, and the QDQ spellings of contractions."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from harness.command import onnxc
from harness.oracle import ask, check_model, check_node, check_refused, make_model, node_model

F16, F32, I8, U8, I32 = np.float16, np.float32, np.int8, np.uint8, np.int32
I4, U4, F8 = ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn
CONTRIB = "com.microsoft"


def integers(least, end, shape, dtype):
    return np.asarray(np.random.default_rng(sum(shape) + end).integers(least, end, shape), dtype)


def codes(*shape, dtype=U8):
    return integers(0, 256, shape, U8).view(dtype)


def weights(*shape):
    """So small that ONNX Runtime's sums of pairs cannot saturate."""
    return integers(-60, 60, shape, I8)


def reals(*shape, dtype=F32):
    return np.asarray(np.random.default_rng(sum(shape)).normal(size=shape), dtype)


def scales(*shape, dtype=F32):
    return np.asarray(0.01 + np.abs(reals(*shape)) / 37, dtype)


def quantized(*shape, dtype=U8):
    return [codes(*shape, dtype=dtype), scales(len(shape))[0], dtype(90 + len(shape))]


def check(op, inputs, **options):
    check_node(op, inputs, domain=CONTRIB, **options)


# ---- Weights in blocks


def n_bits(rows=(2, 3), depth=96, bits=4, block=32, zeros=None, dtype=F32, columns=19):
    blocks = -(-depth // block)
    zero_points = {
        None: None,
        "packed": codes(columns, -(-blocks * bits // 8)),
        "floats": (reals(columns, blocks) + 7).astype(dtype),
    }[zeros]
    inputs = [
        reals(*rows, depth, dtype=dtype),
        codes(columns, blocks, block * bits // 8),
        scales(columns, blocks, dtype=dtype),
        zero_points,
        None,
        reals(columns, dtype=dtype),
    ]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block}


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"rows": (), "zeros": "packed"},
        {"rows": (1,), "depth": 70, "zeros": "floats", "block": 16},
        {"bits": 8, "zeros": "packed", "depth": 160, "block": 128},
        {"bits": 2, "zeros": "packed", "depth": 160},
        {"dtype": F16, "rows": (9,)},
    ],
)
def test_matmul_n_bits(case):
    inputs, attributes = n_bits(**case)
    tolerance = 4e-3 if case.get("dtype") is F16 else 1e-4
    options = {"constants": range(1, 6), "dynamic": True, "rtol": tolerance, "atol": tolerance}
    check("MatMulNBits", inputs, **options, **attributes)


@pytest.mark.parametrize(
    ("zeros", "groups"), [("packed", None), ("floats", integers(0, 3, (96,), I32))]
)
def test_matmul_n_bits_with_weights_as_inputs(zeros, groups):
    inputs, attributes = n_bits(zeros=zeros)
    inputs[4] = groups
    check("MatMulNBits", inputs, **attributes)


@pytest.mark.parametrize(("rows", "zeros"), [((1,), None), ((2, 35), "packed")])
def test_accuracy_level_4_rounds_the_rows_to_bytes_at_worst(rows, zeros):
    inputs, attributes = n_bits(rows=rows, zeros=zeros)
    [exact] = ask("ort", *node_model("MatMulNBits", inputs, domain=CONTRIB, **attributes))
    half_step = np.abs(inputs[0]).max() / 254
    bound = half_step * 8 * 32 * inputs[2].sum(axis=1).max()
    options = {"constants": range(1, 6), "dynamic": True, "oracle": exact, "atol": bound / 4}
    check("MatMulNBits", inputs, accuracy_level=4, **options, **attributes)


@pytest.mark.parametrize(
    ("case", "level", "rounds"),
    [({}, 4, True), ({"rows": ()}, 4, True), ({}, 0, False), ({"bits": 8}, 4, False)],
)
def test_only_accuracy_level_4_on_four_bits_takes_the_integer_kernel(case, level, rounds, tmp_path):
    inputs, attributes = n_bits(**case)
    options = {"domain": CONTRIB, "constants": range(1, 6), "accuracy_level": level}
    onnx.save(node_model("MatMulNBits", inputs, **options, **attributes)[0], tmp_path / "m.onnx")
    assert ("block-matmul" in onnxc("inspect", tmp_path / "m.onnx").stdout) == rounds


def packed_models(side=512):
    inputs, attributes = n_bits(rows=(1,), depth=side, columns=side, zeros="packed")
    yield node_model("MatMulNBits", inputs, domain=CONTRIB, constants=range(1, 6), **attributes)
    table = {"w": integers(-8, 8, (side, side), I4), "s": scales(side // 32, side)}
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "s"], ["real"], axis=0, block_size=32),
        helper.make_node("MatMul", ["x", "real"], ["y"]),
    ]
    feeds = {"x": reals(3, side)}
    yield make_model(nodes, feeds, ["y"], constants=table), feeds
    inputs = [table["w"], np.array([3, 500]), scales(side, side // 32)]
    yield node_model(
        "GatherBlockQuantized", inputs, domain=CONTRIB, constants=[0, 2], block_size=32
    )


@pytest.mark.parametrize(("model", "feeds"), list(packed_models()))
def test_four_bit_weights_stay_packed(model, feeds, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    report = json.loads(onnxc("inspect", tmp_path / "model.onnx", "--json").stdout)
    assert report["memory"]["weights_bytes"] < 512 * 512
    assert not report["evaluated"]
    check_model(model, feeds, atol=1e-4)


def nibbles(*shape, dtype):
    return integers(0, 16, shape, U8).astype(I8).astype(dtype)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ([codes(7, 24), scales(7, 3), codes(7, 2)], {}),
        ([codes(7, 12), scales(7, 3)], {"bits": 2}),
        ([codes(7, 40), scales(7, 3, dtype=F16), codes(7, 3)], {"bits": 8, "rtol": 1e-3}),
        ([nibbles(7, 32, dtype=I4), scales(7, 2), nibbles(7, 2, dtype=I4)], {}),
        ([nibbles(7, 19, dtype=U4), scales(7, 2)], {}),
        ([nibbles(20, 6, dtype=U4), scales(2, 6), nibbles(2, 6, dtype=U4)], {"quantize_axis": 0}),
        ([nibbles(32, 7, dtype=I4), scales(2, 7)], {"quantize_axis": 0, "gather_axis": 1}),
        ([reals(7, 10, dtype=F8), scales(1, 1)], {"block_size": 0}),
    ],
)
def test_gather_block_quantized(table, options):
    inputs = [table[0], np.array([[6, 0, -2], [17, 3, -99]]), *table[1:]]
    constants = [0, *range(2, len(inputs))]
    options = {"block_size": 16, "constants": constants, "dynamic": True} | options
    check("GatherBlockQuantized", inputs, **options)


# ---- Operators on codes. Their results may round the other way.

OUT = [F32(0.03), U8(100)]
POOL = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
FILTERS = [weights(6, 4, 3, 3), scales(6), np.zeros(6, I8)]


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("QLinearAdd", [*quantized(2, 3, 19), *quantized(19), *OUT], {}),
        (
            "QLinearMul",
            [*quantized(3, 9, dtype=I8), codes(9, dtype=I8), F32(0.01), I8(0), F32(0.1), I8(-3)],
            {},
        ),
        ("QLinearSigmoid", [*quantized(40), F32(1 / 256), U8(0)], {}),
        ("QLinearLeakyRelu", [*quantized(40), *OUT], {"alpha": 0.3}),
        ("QLinearSoftmax", [*quantized(2, 3, 4), F32(1 / 256), U8(0)], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [*quantized(2, 3, 4), F32(1 / 256), U8(0)], {"axis": 1, "opset": 11}),
        ("QLinearWhere", [codes(5) > 99, *quantized(3, 5), *quantized(1), *OUT], {}),
        ("QLinearConcat", [*OUT, *quantized(2, 5), *quantized(2, 3)], {"axis": -1}),
        ("QLinearAveragePool", [*quantized(2, 3, 7, 6), *OUT], POOL),
        ("QLinearAveragePool", [*quantized(2, 7, 6, 3), *OUT], POOL | {"channels_last": 1}),
        ("QLinearGlobalAveragePool", [*quantized(2, 3, 4, 5), *OUT], {}),
        ("QLinearGlobalAveragePool", [*quantized(2, 4, 5, 3), *OUT], {"channels_last": 1}),
        ("QLinearConv", [*quantized(1, 5, 7, 4), *FILTERS, F32(1), U8(9)], {"channels_last": 1}),
        ("QGemm", [*quantized(9, 3), weights(9, 5), F32(0.01), I8(2), None, *OUT], {"transA": 1}),
        ("QuantizeLinear", [reals(2, 3), scales(3) / 999, codes(3).astype(np.int16)], {"axis": 1}),
    ],
)
def test_operators_that_give_codes(op, inputs, options):
    attributes = dict(options)
    softmax_opset = attributes.pop("opset", None)
    constants = [i for i, x in enumerate(inputs) if np.ndim(x) == 0]
    model, feeds = node_model(op, inputs, domain=CONTRIB, constants=constants, **attributes)
    if softmax_opset:
        model.graph.node[0].attribute.append(helper.make_attribute("opset", softmax_opset))
    # Floats may be compared with a tolerance.
    model.graph.node.append(helper.make_node("Cast", ["y0"], ["steps"], to=onnx.TensorProto.FLOAT))
    model.graph.output[0].name = "steps"
    check_model(model, feeds, rtol=0, atol=1 if op == "QLinearSoftmax" else 0)


def test_qlinear_reduce_mean():
    x = np.array([[[0, 255], [10, 20]], [[7, 7], [7, 11]]], U8)
    inputs = [x, F32(0.5), U8(8), F32(0.25), U8(3)]
    check("QLinearReduceMean", inputs, axes=[1, -1], keepdims=0, oracle=np.array([129, 3], U8))


@pytest.mark.parametrize(("scale", "expected"), [(0, [255, 0]), (-1, [6, 14]), (np.inf, [10, 10])])
def test_unusual_scales_follow_the_formula(scale, expected):
    x = [np.array([7, 3], U8), F32(1), U8(5)]
    check("QLinearAdd", [*x, *x, F32(scale), U8(10)], oracle=np.array(expected, U8))


# ---- Integer products that give floats


def attention_inputs(mask=None, past=None):
    parameters = [weights(8, 24), reals(24), F32(0.01), scales(24) / 9]
    return [codes(2, 3, 8), *parameters, mask, U8(120), weights(24) // 9, past]


def lstm_inputs(directions, *columns):
    def parameters(seed):
        shape = (directions, *columns)
        return [scales(*shape) / seed, np.zeros(shape, I8)]

    matrices = [weights(directions, 6, 20), weights(directions, 5, 20), reals(directions, 40)]
    states = [None, reals(directions, 2, 5), None, None]
    return [reals(4, 2, 6), *matrices, *states, *parameters(2), *parameters(3)]


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("DequantizeLinear", [codes(2, 3), scales(2), codes(2)], {"axis": 0}),
        (
            "QGemm",
            [*quantized(3, 9), weights(5, 9), scales(5), weights(5) // 9, codes(5).astype(I32)],
            {"transB": 1, "alpha": 0.5},
        ),
        ("DynamicQuantizeMatMul", [reals(2, 3, 70), weights(70, 19), scales(19)], {}),
        ("DynamicQuantizeMatMul", [reals(3, 9), codes(9, 5), F32(0.1), U8(99), reals(5)], {}),
        (
            "MatMulIntegerToFloat",
            [codes(2, 3, 9), weights(9, 5), F32(0.1), scales(5), U8(7), None, reals(5)],
            {},
        ),
        ("QAttention", attention_inputs(np.array([2, 3], I32)), {"num_heads": 2}),
        (
            "QAttention",
            attention_inputs(past=reals(2, 2, 2, 5, 4)),
            {"num_heads": 2, "unidirectional": 1, "outputs": 2},
        ),
        ("DynamicQuantizeLSTM", lstm_inputs(1), {"hidden_size": 5, "outputs": 3}),
        (
            "DynamicQuantizeLSTM",
            lstm_inputs(2, 20),
            {"hidden_size": 5, "direction": "bidirectional"},
        ),
    ],
)
def test_operators_that_give_floats(op, inputs, options):
    check(op, inputs, constants=range(1, len(inputs)), dynamic=True, atol=1e-4, **options)


# ---- QDQ


def extremes(shape, dtype):
    """The least and the greatest codes. The first row has only one of them."""
    limits = np.iinfo(dtype)
    values = np.where(codes(*shape) % 2, limits.min, limits.max).astype(dtype)
    values[0] = limits.max if dtype is U8 else limits.min
    return values


@pytest.mark.parametrize("op", ["Conv", "MatMul"])
@pytest.mark.parametrize(
    ("x_type", "x_zero", "w_type", "w_zeros"),
    [(U8, 3, I8, [0] * 5), (I8, -128, I8, [0] * 5), (U8, 255, U8, [0, 255, 128, 1, 77])],
)
def test_qdq_contractions_are_exact_on_extreme_codes(op, x_type, x_zero, w_type, w_zeros):
    x = extremes((2, 7, 4, 4), x_type)
    w = extremes((5, 7, 3, 3) if op == "Conv" else (5, 4), w_type)
    w_scales = (2.0 ** -np.arange(5)).astype(F32)
    left = x.astype(np.int64) - x_zero
    right = np.moveaxis(w.astype(np.int64), 0, -1) - w_zeros
    if op == "Conv":
        padded = np.pad(left, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
        real = np.einsum("nchwij,cijm,m->nmhw", windows, right, w_scales / 4)
    else:
        real, w = left @ right * (w_scales / 4), w.T
    constants = {"w": w, "ws": w_scales, "wz": np.array(w_zeros, w_type)}
    constants |= {"xs": F32(0.25), "xz": x_type(x_zero), "ys": F32(512), "yz": I8(-5)}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "xs", "xz"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "ws", "wz"], ["b"], axis=int(op == "MatMul")),
        helper.make_node(op, ["a", "b"], ["real"], **({"pads": [1] * 4} if op == "Conv" else {})),
        helper.make_node("QuantizeLinear", ["real", "ys", "yz"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, ["real", "y"], constants=constants)
    expected = [real.astype(F32), np.clip(np.rint(real / 512) - 5, -128, 127).astype(I8)]
    check_model(model, {"x": x}, oracle=expected, rtol=0, atol=0)


# ---- Bad input

N_BITS, SIZES = n_bits()
ROWS = [codes(7, 16), np.array([1]), scales(7, 2)]


@pytest.mark.parametrize(
    ("op", "inputs", "options", "saying"),
    [
        ("QLinearAdd", [codes(4), F32(1), I8(0), *quantized(4), *OUT], {}, ["i8[]", "u8[4]"]),
        ("QLinearAdd", [codes(4), F32(1), codes(3), *quantized(4), *OUT], {}, ["[3]", "u8[4]"]),
        ("QLinearSigmoid", [*quantized(4), F32(1), I8(0)], {}, ["i8[]", "must be u8"]),
        ("QLinearConcat", [*OUT, *quantized(4), codes(4)], {"axis": 0}, ["a zero point"]),
        ("DequantizeLinear", [codes(2, 3), scales(3), codes(1)], {}, ["u8[1]", "f32[3]"]),
        ("QGemm", [*quantized(3, 9), weights(9, 5), scales(5), weights(4)], {}, ["[4]", "i8[9,5]"]),
        ("MatMulNBits", [*N_BITS[:3], codes(19, 3)], SIZES, ["u8[19,3]", "[19,2]"]),
        ("MatMulNBits", N_BITS, SIZES | {"bits": 3}, ["bits"]),
        ("MatMulNBits", N_BITS, SIZES | {"N": 2**62}, []),
        ("MatMulNBits", N_BITS, SIZES | {"block_size": 2**62}, []),
        ("MatMulNBits", [*N_BITS[:4], np.full(96, 3, I32)], SIZES, ["index"]),
        ("GatherBlockQuantized", [*ROWS, codes(7, 2)], {"block_size": 16}, ["u8[7,2]", "[7,1]"]),
    ],
)
def test_bad_operands_are_refused(op, inputs, options, saying):
    check_refused(op, inputs, domain=CONTRIB, saying=["subject", *saying], **options)
