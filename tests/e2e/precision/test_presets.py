"""The precisions that need no samples, against arithmetic."""

import json
import platform
import warnings

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import onnxc
from harness.command import onnxc as command
from harness.comparison import assert_same
from harness.small_models import by_onnx_runtime, dense, parse, random, save
from precision.precision_models import convolution, linear, relative_error, result_of

ON_X86 = platform.machine() == "x86_64"
EVALUATED = {"optimize": False, "target": "avx512-bf16"}


def weights_of(model):
    return [numpy_helper.to_array(each).astype(np.float64) for each in model.graph.initializer]


def in_bytes(w):
    scales = np.abs(w).max(0) / 127
    return np.rint(w / scales) * scales


def precisions_of(path, *flags):
    report = json.loads(command("inspect", path, "--json", *flags).stdout)
    return {each["layer"]: (each["precision"], each["why"]) for each in report["precisions"]}


def test_int8_rounds_each_row_and_each_column():
    model, feeds = linear()
    (w, b), x = weights_of(model), feeds["x"].astype(np.float64)
    scales = np.ptp(x, axis=-1, keepdims=True) / 255
    zero_points = np.rint(-x.min(-1, keepdims=True) / scales)
    rounded = (np.clip(np.rint(x / scales) + zero_points, 0, 255) - zero_points) * scales
    expected = np.float32(rounded @ in_bytes(w) + b)
    assert_same(result_of(model, feeds, precision="int8", **EVALUATED), expected, 1e-5, 1e-5)


def test_int8_weights_leave_the_activations():
    model, feeds = linear()
    w, b = weights_of(model)
    expected = np.float32(feeds["x"] @ in_bytes(w) + b)
    assert_same(result_of(model, feeds, precision="int8-weights"), expected, 1e-5, 1e-5)


def test_the_evaluator_rounds_to_bf16_too():
    model, feeds = linear()
    w, b = weights_of(model)
    x, w = (np.float32(a).astype(ml_dtypes.bfloat16).astype(np.float64) for a in (feeds["x"], w))
    expected = np.float32(x @ w + b)
    assert_same(result_of(model, feeds, precision="bf16", **EVALUATED), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("case", [linear, convolution, lambda: convolution(first="Neg")])
@pytest.mark.parametrize(("precision", "limit"), [("int8", 0.02), ("int7", 0.03)])
@pytest.mark.parametrize("magnitude", [1e-6, 1, 1e9])
def test_scales_follow_the_input(case, precision, limit, magnitude):
    model, feeds = case()
    feeds = {"x": feeds["x"] * np.float32(magnitude)}
    (expected,) = by_onnx_runtime(model, **feeds)
    found = result_of(model, feeds, precision=precision, **EVALUATED)
    assert relative_error(found, expected) < limit
    assert relative_error(found, expected) > 1e-4 or magnitude < 1  # There the bias is all.


@pytest.mark.parametrize("case", [linear, convolution])
@pytest.mark.parametrize("intruder", [1e20, np.inf, np.nan])
def test_one_item_of_a_batch_leaves_the_others_alone(case, intruder):
    model, feeds = case()
    program = onnxc.compile(model, precision="int8")
    spoilt = feeds["x"].copy()
    spoilt[0].flat[3] = intruder
    found = program(spoilt)
    assert np.array_equal(found[1], program(feeds["x"])[1])
    assert np.isfinite(found[0]).all() == np.isfinite(intruder)


def test_weights_that_are_not_finite_stay_floats():
    w = random(256, 96)
    w[5, 7] = np.inf
    model = parse("m (float[3, 256] x) => (float[3, 96] y) { y = MatMul(x, w) }", w=w)
    feeds = {"x": random(3, 256)}
    assert_same(result_of(model, feeds, precision="int8"), result_of(model, feeds), 0, 0)


def test_int4_weights_spare_the_last_layer(tmp_path):
    graph = """m (float[n, 256] x) => (float[n, 128] y) {
        [first] h = MatMul(x, v)  [last] y = MatMul(h, w)
    }"""
    model, feeds = parse(graph, v=random(256, 256), w=random(256, 128)), {"x": random(3, 256)}
    path = save(model, tmp_path / "m.onnx")
    chosen = precisions_of(path, "--precision=int4-weights")
    assert [each for each, _ in chosen.values()] == ["int4-weights", "int8-weights"]
    found = result_of(model, feeds, precision="int4-weights")
    assert 0.05 < relative_error(found, by_onnx_runtime(model, **feeds)[0]) < 0.1
    evaluated = result_of(model, feeds, precision="int4-weights", optimize=False)
    assert relative_error(found, evaluated) < 1e-5
    report = json.loads(command("inspect", path, "--json", "--precision=int4-weights").stdout)
    assert report["memory"]["weights_bytes"] < path.stat().st_size / 4


def test_bf16_spares_what_winograd_does_faster(tmp_path):
    graph = """m (float[1, 32, 24, 24] x) => (float[1, 32, 11, 11] y) {
        [large] a = Conv<pads = [1, 1, 1, 1]>(x, w)
        [strided] b = Conv<strides = [2, 2]>(a, w)
        [small] y = Conv<pads = [1, 1, 1, 1]>(b, w)
    }"""
    path = save(parse(graph, w=random(32, 32, 3, 3)), tmp_path / "m.onnx")
    assert precisions_of(path, "--precision=bf16", "--target=avx512-bf16") == {
        "large": ("f32", "Winograd's method is faster in f32"),
        "strided": ("bf16", None),
        "small": ("bf16", None),
    }


def test_inspect_says_why_layers_are_spared(tmp_path):
    graph = """m (float[1, 3, 8, 8] x) => (float[1, 64, 8, 8] y) {
        [stem] a = Conv(x, u)  [depthwise] b = Conv<group = 64>(a, v)  [pointwise] y = Conv(b, w)
    }"""
    weights = {"u": random(64, 3, 1, 1), "v": random(64, 1, 1, 1), "w": random(64, 64, 1, 1)}
    path = save(parse(graph, **weights), tmp_path / "m.onnx")
    for target, bytes_ in (("avx512-vnni", "int8"), ("avx2", "int7")):
        chosen = precisions_of(path, "--precision=int8", f"--target={target}")
        assert chosen.pop("pointwise") == (bytes_, None)
        assert all(each == "f32" and "too few channels" in why for each, why in chosen.values())
    assert "'stem', 'depthwise': it sums" in command("inspect", path, "--precision=int8").stdout


@pytest.mark.parametrize(("precision", "target"), [("bf16", "avx2"), ("int8", "neon")])
def test_a_target_that_cannot_gain_says_so(precision, target, tmp_path):
    path = save(linear()[0], tmp_path / "m.onnx")
    flags = [f"--precision={precision}", f"--target={target}", "-o", tmp_path / "m.oxc"]
    assert f"changes nothing: the target {target} has no" in command("compile", path, *flags).stderr
    with pytest.warns(RuntimeWarning, match="changes nothing"):
        onnxc.compile_to_file(path, tmp_path / "m.oxc", precision=precision, target=target)


@pytest.mark.skipif(not ON_X86, reason="it runs AVX2")
def test_the_warning_survives_the_cache():
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="no instruction for bfloat16"):
            onnxc.compile(linear()[0], precision="bf16", target="avx2")


def test_a_model_that_cannot_gain_says_so():
    with pytest.warns(RuntimeWarning, match="spares every layer, such as 'projection', since it"):
        onnxc.compile(dense(), precision="int8-weights", cache=False)
    with warnings.catch_warnings(action="error"):
        onnxc.compile(linear()[0], precision="int8-weights", cache=False)
